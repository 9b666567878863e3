"""How much memory an SDK span takes. Its OTLP encoding is at most twice that."""

from collections.abc import Collection, Mapping
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

# The objects around the text, rounded up. A span's include the attributes that we will add.
SPAN_BYTES = 3000
_EVENT_BYTES = 600
_ENTRY_BYTES = 64


def span_bytes(span: ReadableSpan) -> int:
    """Runs on the app's thread, so it takes no lock and reads no text."""
    size = SPAN_BYTES + span.name.__sizeof__() + span.status.description.__sizeof__()
    size += _mapping_bytes(plain_attributes(span))
    # The public properties copy the SDK's lists under a lock.
    for event in tuple(getattr(span._events, "_dq", span._events)):
        size += _EVENT_BYTES + event.name.__sizeof__() + _mapping_bytes(plain_attributes(event))
    for link in tuple(getattr(span._links, "_dq", span._links)):
        size += _EVENT_BYTES + _mapping_bytes(plain_attributes(link))
    return size


def plain_attributes(owner: Any) -> Mapping[str, Any]:
    """The dict inside the SDK's container, which would call Python for each key. Do not edit it."""
    attributes = owner._attributes
    return getattr(attributes, "_dict", attributes) or {}


def _mapping_bytes(mapping: Mapping[Any, Any]) -> int:
    return _values_bytes(mapping.keys()) + _values_bytes(mapping.values())


def _values_bytes(values: Collection[Any]) -> int:
    size = 0
    for value in values:
        if isinstance(value, str | bytes):
            size += value.__sizeof__()
        elif isinstance(value, tuple | list):
            size += _ENTRY_BYTES + _values_bytes(value)
        elif isinstance(value, int | float) or not isinstance(value, Mapping):
            size += _ENTRY_BYTES
        else:
            size += 3 * _ENTRY_BYTES + _mapping_bytes(value)
    return size + len(values) * _ENTRY_BYTES // 4
