"""How much an SDK span takes in memory, and in OTLP, where it is at most twice that."""

from collections.abc import Mapping, Sequence
from typing import Any

from otel_attribution._internal.sdk import contents_of, events_and_links, plain_attributes

# The objects around the text, rounded up. A span's include the attributes that we will add.
SPAN_BYTES = 3000
_EVENT_BYTES = 600
_ENTRY_BYTES = 120
_LETTER_BYTES = 2  # Of a key. Most take 1, and none more than 4.
_ITEM_BYTES = 32
# On the wire: a span's, event's or link's ids and times, and the tags and lengths around a value.
_WIRE_RECORD_BYTES = 200
_WIRE_VALUE_BYTES = 16


def span_bytes(span: Any) -> int:
    """Runs on the app's thread, so it takes no lock, reads no text and avoids the properties."""
    try:
        attributes, events, links, name, description = contents_of(span)
    except AttributeError:  # The SDK's tracer did not make it.
        attributes, events, links = span.attributes or {}, span.events, span.links
        name, description = span.name, span.status.description
    size: int = SPAN_BYTES + name.__sizeof__()
    letters = 0
    for key, value in attributes.items():  # Spelled out, to save a call.
        letters += len(key)
        if type(value) is str:
            size += value.__sizeof__()
        elif type(value) is not int:
            size += _value_bytes(value)
    size += letters * _LETTER_BYTES + len(attributes) * _ENTRY_BYTES
    if description:
        size += description.__sizeof__()
    if events or links:
        for event in events:
            size += _EVENT_BYTES + event.name.__sizeof__() + _mapping_bytes(plain_attributes(event))
        for link in links:
            size += _EVENT_BYTES + _mapping_bytes(plain_attributes(link))
    return size


def encoded_bytes(span: Any, added: Mapping[str, Any]) -> int:
    """A little more than its protobuf encoding. It reads all text that is not ASCII."""
    events, links = events_and_links(span)
    texts = [span.name, span.status.description, *[event.name for event in events]]
    tables = [added, *[plain_attributes(each) for each in (span, *events, *links)]]
    return _WIRE_RECORD_BYTES * (1 + len(events) + len(links)) + _wire_bytes(texts + tables)


def _wire_bytes(values: Sequence[Any]) -> int:
    size = _WIRE_VALUE_BYTES * len(values)
    for value in values:
        if isinstance(value, str):
            size += len(value if value.isascii() else value.encode(errors="surrogatepass"))
        elif value is None or isinstance(value, (int, float)):
            pass  # Asked before `Mapping`, which is slow to say no.
        elif isinstance(value, bytes):
            size += len(value)
        elif isinstance(value, (tuple, list)):
            size += _wire_bytes(value)
        elif isinstance(value, (dict, Mapping)):
            size += _wire_bytes((*value, *value.values()))
    return size


def _mapping_bytes(mapping: Mapping[str, Any]) -> int:
    size = len(mapping) * _ENTRY_BYTES
    for key, value in mapping.items():
        size += len(key) * _LETTER_BYTES
        size += value.__sizeof__() if type(value) is str else _value_bytes(value)
    return size


def _value_bytes(value: Any) -> int:
    size: int = value.__sizeof__()
    if isinstance(value, (tuple, list)):  # A union would be built anew for each value.
        for item in value:
            size += _ITEM_BYTES + (item.__sizeof__() if type(item) is str else _value_bytes(item))
    elif type(value) is not float and isinstance(value, Mapping):
        size += _mapping_bytes(value)
    return size
