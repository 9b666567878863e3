"""Each turn of a conversation repeats the turns before it. Their messages are read once."""

from collections import OrderedDict
from contextlib import suppress
from typing import Any

from otel_attribution.ingest.dialects.messages import Message, read_message
from otel_attribution.ingest.failures import returned_error
from otel_attribution.schemas.span import Attributes

# Together they keep at most 4 million characters, outside `max_memory_bytes`.
_CONVERSATIONS = 64
_MAX_CHARACTERS = 2**16

# By the text of the first message. It takes no lock, so it is safe across a fork.
_latest: OrderedDict[tuple[str, ...], tuple[list[Any], list[Message]]] = OrderedDict()


def read_repeated(raws: list[Any], attributes: Attributes) -> list[Message]:
    """Messages that must not be changed. A result that reports an error is marked as failed.

    Only a message that equals one read before is reused, so the cache changes no result.
    """
    messages = [_read(raws[0])]
    key = tuple(messages[0].texts)
    known_raws, known = _latest.pop(key, ([], []))
    for index, raw in enumerate(raws[1:], 1):
        is_known = index < len(known) and raw == known_raws[index]
        messages.append(known[index] if is_known else _read(raw))
    if _is_small(messages, attributes):
        _latest[key] = raws, messages
        if len(_latest) > _CONVERSATIONS:
            with suppress(KeyError):  # Other threads may have emptied it.
                _latest.popitem(last=False)
    return messages


def _read(raw: Any) -> Message:
    message = read_message(raw)
    if message.results:
        message.sources = [
            source._replace(failed=True) if returned_error(text) else source
            for text, source in zip(message.results, message.sources, strict=False)
        ]
    return message


def _is_small(messages: list[Message], attributes: Attributes) -> bool:
    """The span's strings bound the size of the messages, if they are where those came from."""
    in_strings = sum([len(value) for value in attributes.values() if type(value) is str])
    read = sum([len(text) for each in messages for text in (*each.texts, *each.results)])
    return read <= in_strings <= _MAX_CHARACTERS and not any(each.partial for each in messages)
