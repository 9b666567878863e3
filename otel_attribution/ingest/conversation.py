"""What one span says of its conversation: the id, and the earlier turns, in bounded space."""

import re
import string
from collections.abc import Iterable
from typing import Any

from otel_attribution._internal.gil import pause
from otel_attribution._internal.unicode import repair_surrogates
from otel_attribution.ingest.dialects.messages import (
    EarlierMessages,
    Message,
    ResultSource,
)
from otel_attribution.ingest.history_cache import read_repeated
from otel_attribution.ingest.text import ELISION, clip
from otel_attribution.ingest.values import as_name, as_text, unquoted
from otel_attribution.schemas.span import Attributes
from otel_attribution.schemas.steps import TEXT_LIMIT, History, PastMessage

# The first that a span has wins. A session may hold several conversations.
_ID_KEYS = (
    "gen_ai.conversation.id",
    "session.id",
    "langfuse.session.id",
    "traceloop.association.properties.session_id",
    "traceloop.association.properties.thread_id",
    "ai.telemetry.metadata.sessionId",
    "ai.settings.context.sessionId",
    "spring.ai.chat.client.conversation.id",
    "scope.agentic.session",  # Monocle.
)
_ID_LIMIT = 200
# OpenAI's Responses API can keep the history, so that a request holds only the new messages.
_STORED_ID_KEYS = ("gen_ai.request.previous_response.id", "gen_ai.request.previous_response_id")
_STORED_PARAMETER = re.compile(r'"(?:previous_response_id|conversation)": ?["{]')

_FIRST_MESSAGES, _LAST_MESSAGES = 50, 250  # Any between them are not read.
# In characters.
_RECENT_LIMIT = 32_000  # Of the newest messages, which are kept up to `TEXT_LIMIT` each.
_OLD_MESSAGE_LIMIT = 200
_SCANNED_LIMIT = 400_000  # Of clipped text, whose distinct words are kept.
_WORDS_LIMIT = 32_000
_GREETING_LIMIT = 200
_VALUE = re.compile(r"[\d@_/]")
_WORD_CHARACTERS = string.ascii_letters + string.digits + "_-+/=.@"
_FIRST_TURN = History()


def conversation_id(attributes: Attributes) -> str | None:
    for key in _ID_KEYS:
        if key in attributes and (text := as_text(unquoted(attributes[key]))):
            return clip(text, _ID_LIMIT)
    return None


def read_history(earlier: EarlierMessages, attributes: Attributes) -> History:
    positions: Iterable[int] = earlier.positions
    complete = earlier.complete and not _is_stored_by_provider(attributes)
    if not positions:
        return _FIRST_TURN if complete else History(complete=False)
    if len(earlier.positions) > _FIRST_MESSAGES + _LAST_MESSAGES:
        positions = [*earlier.positions[:_FIRST_MESSAGES], *earlier.positions[-_LAST_MESSAGES:]]
        complete = False
    messages = read_repeated(list(map(earlier.message_at, positions)), attributes)
    pause()
    complete &= _opens_conversation(messages[0]) and not any(m.partial for m in messages)
    past = _paired(messages)
    if len(past) > _FIRST_MESSAGES + _LAST_MESSAGES:  # One message may hold many calls.
        del past[_FIRST_MESSAGES:-_LAST_MESSAGES]
        complete = False
    kept, clipped = _clipped(past)
    words, has_every_word = _distinct_words(clipped)
    return History(kept, words, complete and has_every_word)


def _is_stored_by_provider(attributes: Attributes) -> bool:
    parameters = attributes.get("llm.invocation_parameters")
    return any(map(attributes.get, _STORED_ID_KEYS)) or (
        isinstance(parameters, str) and _STORED_PARAMETER.search(parameters) is not None
    )


def _opens_conversation(message: Message) -> bool:
    """If not, the app sends only its latest messages."""
    if message.calls or message.results:
        return False
    text = "".join(message.texts)
    return message.role == "user" or (len(text) <= _GREETING_LIMIT and not _VALUE.search(text))


def _paired(messages: list[Message]) -> list[PastMessage]:
    """Join each call to its result: by id, else by name, else in order."""
    past: list[PastMessage] = []
    waiting: dict[int, Any] = {}  # The id of each unanswered call, by its place in `past`.
    for message in messages:
        for text, source in zip(message.results, message.sources, strict=False):
            place, failed = _answered(waiting, past, source), source.failed
            if place is None:
                past.append(PastMessage("tool", text, as_name(source.tool), None, failed))
            else:
                del waiting[place]
                past[place] = PastMessage(
                    "tool", text, past[place].tool, past[place].arguments, failed
                )
        if message.texts:
            text = "\n".join(message.texts)
            # A system message in mid-conversation, such as a summary, is given like a reply.
            past.append(PastMessage("user" if message.role == "user" else "assistant", text))
        if message.calls:
            waiting = {}
        for call, call_id in zip(message.calls[:_LAST_MESSAGES], message.call_ids, strict=False):
            waiting[len(past)] = call_id
            past.append(PastMessage("tool", None, as_name(call.name) or "tool", call.arguments))
    return past


def _answered(waiting: dict[int, Any], past: list[PastMessage], source: ResultSource) -> int | None:
    if len(waiting) < 2:
        return next(iter(waiting), None)
    call_id, tool = source.call_id, source.tool
    return max(
        waiting, key=lambda i: (bool(call_id) and waiting[i] == call_id, past[i].tool == tool)
    )


def _clipped(past: list[PastMessage]) -> tuple[tuple[PastMessage, ...], list[str]]:
    """The messages within their limits, and the whole of each text that was clipped."""
    room, kept, clipped = _RECENT_LIMIT, [], []
    opening = next((message for message in past if message.role == "user"), None)
    for message in reversed(past):
        limit = TEXT_LIMIT if room > 0 or message is opening else _OLD_MESSAGE_LIMIT
        text, arguments = message.text or "", message.arguments or ""
        size = len(text) + len(arguments)
        is_valid = repair_surrogates(text) is text and repair_surrogates(arguments) is arguments
        if size > limit or not is_valid:
            clipped += [each for each in (text, arguments) if len(each) > limit]
            message = message._replace(
                text=message.text and _clip_words(text, limit),
                arguments=message.arguments and _clip_words(arguments, limit),
            )
        room -= min(size, 2 * limit)
        kept.append(message)
    return tuple(reversed(kept)), clipped


def _clip_words(text: str, limit: int) -> str:
    """Half an id would read as another, and half a secret would not be redacted."""
    if len(text) <= limit:
        return repair_surrogates(text)
    head, _, tail = clip(text, limit).partition(ELISION)
    return head.rstrip(_WORD_CHARACTERS) + ELISION + tail.lstrip(_WORD_CHARACTERS)


def _distinct_words(texts: list[str]) -> tuple[str, bool]:
    """As many as fit, values and ids first; and whether that is all of them."""
    words: dict[str, None] = {}
    room = _SCANNED_LIMIT
    for text in sorted(texts, key=len):  # One huge result must not crowd out the rest.
        if room > 0:
            words |= dict.fromkeys(text[:room].replace('"', " ").split())
            pause()
        room -= len(text)
    joined = " ".join(words)
    if len(joined) <= _WORDS_LIMIT:
        return repair_surrogates(joined), room >= 0
    values = " ".join(filter(_VALUE.search, words))
    return repair_surrogates(values[:_WORDS_LIMIT]), False
