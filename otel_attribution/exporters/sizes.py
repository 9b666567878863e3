"""How much memory an SDK span takes. Its OTLP encoding is at most twice that."""

from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

# The objects around the text, rounded up. A span's include the attributes that we will add.
SPAN_BYTES = 3000
_EVENT_BYTES = 600
_ENTRY_BYTES = 120
_NUMBER_BYTES = 32
_ITEM_BYTES = 40


def span_bytes(span: ReadableSpan) -> int:
    """Runs on the app's thread, so it takes no lock, reads no text and avoids the properties."""
    size = SPAN_BYTES + span._name.__sizeof__() + span._status._description.__sizeof__()
    size += _attribute_bytes(span)
    for event in getattr(span._events, "_dq", span._events):
        size += _EVENT_BYTES + event.name.__sizeof__() + _attribute_bytes(event)
    for link in getattr(span._links, "_dq", span._links):
        size += _EVENT_BYTES + _attribute_bytes(link)
    return size


def plain_attributes(owner: Any) -> Mapping[str, Any]:
    """The dict inside the SDK's container, which would call Python for each key. Do not edit it."""
    attributes = owner._attributes
    return getattr(attributes, "_dict", attributes) or {}


def _attribute_bytes(owner: Any) -> int:
    """`_mapping_bytes` of `plain_attributes`, with no further call for the commonest values."""
    attributes = getattr(owner._attributes, "_dict", owner._attributes) or {}
    size = len("".join(attributes)) + len(attributes) * _ENTRY_BYTES
    for value in attributes.values():
        if type(value) is str:
            size += value.__sizeof__()
        else:
            size += _NUMBER_BYTES if type(value) is int else _values_bytes((value,))
    return size


def _mapping_bytes(mapping: Mapping[str, Any]) -> int:
    return len("".join(mapping)) + _values_bytes(mapping.values()) + len(mapping) * _ENTRY_BYTES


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
