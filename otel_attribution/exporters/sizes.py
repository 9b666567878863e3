"""How much memory an SDK span takes. Its OTLP encoding is at most twice that."""

from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

# The objects around the text, rounded up. A span's include the attributes that we will add.
SPAN_BYTES = 3000
_EVENT_BYTES = 600
_ENTRY_BYTES = 120
_LETTER_BYTES = 2  # Of a name or a key. Most take 1, and none more than 4.
_ITEM_BYTES = 40


def span_bytes(span: Any) -> int:
    """Runs on the app's thread, so it takes no lock, reads no text and avoids the properties."""
    try:
        attributes = span._attributes._dict
        if span._events._dq or span._links._dq or span._status._description:
            return _span_bytes(span)
    except AttributeError:  # The SDK's tracer did not make it.
        return _span_bytes(span)
    # The same sum for the commonest spans, with no further call.
    size, letters = SPAN_BYTES, len(span._name)
    for key, value in attributes.items():
        letters += len(key)
        if type(value) is str:
            size += value.__sizeof__()
        elif type(value) is not int:
            size += _values_bytes((value,))
    return size + letters * _LETTER_BYTES + len(attributes) * _ENTRY_BYTES


def _span_bytes(span: ReadableSpan) -> int:
    size = SPAN_BYTES + span._name.__sizeof__() + span._status._description.__sizeof__()
    size += _mapping_bytes(plain_attributes(span))
    for event in getattr(span._events, "_dq", span._events):
        size += _EVENT_BYTES + event.name.__sizeof__() + _mapping_bytes(plain_attributes(event))
    for link in getattr(span._links, "_dq", span._links):
        size += _EVENT_BYTES + _mapping_bytes(plain_attributes(link))
    return size


def plain_attributes(owner: Any) -> Mapping[str, Any]:
    """The dict inside the SDK's container, which would call Python for each key. Do not edit it."""
    attributes = owner._attributes
    return getattr(attributes, "_dict", attributes) or {}


def _mapping_bytes(mapping: Mapping[str, Any]) -> int:
    keys = len("".join(mapping)) * _LETTER_BYTES
    return keys + _values_bytes(mapping.values()) + len(mapping) * _ENTRY_BYTES


def _values_bytes(values: Iterable[Any]) -> int:
    size = 0
    for value in values:
        if isinstance(value, (str, int, float)):  # A union would be built anew for each value.
            size += value.__sizeof__()
        elif isinstance(value, (tuple, list)):
            size += _values_bytes(value) + (len(value) + 1) * _ITEM_BYTES
        elif isinstance(value, Mapping):
            size += _mapping_bytes(value) + _ENTRY_BYTES
        else:
            size += value.__sizeof__()
    return size
