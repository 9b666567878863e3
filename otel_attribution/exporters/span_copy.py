"""Copies of SDK spans, with our attributes added and whatever would fail a batch repaired."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Status

from otel_attribution._internal.sdk import (
    PackedSpan,
    SpanCopy,
    events_and_links,
    fields_of,
    plain_attributes,
    unpack,
)
from otel_attribution._internal.unicode import repair_surrogates
from otel_attribution.exporters.attributes import Values

_MAX_TIME_NS = 2**64 - 1


class _EventCopy(Event):
    dropped_attributes = 0

    def __init__(self, original: Event) -> None:
        attributes = _repaired(plain_attributes(original))
        super().__init__(_text(original.name), attributes, _time(original.timestamp))
        self.dropped_attributes = original.dropped_attributes


def with_attributes(span: ReadableSpan | PackedSpan, added: Values) -> ReadableSpan:
    """A copy that carries `added`, even past the attribute limit. Others share the original."""
    copy: SpanCopy = unpack(span) if isinstance(span, PackedSpan) else SpanCopy(span)
    name, start_ns, end_ns, status = fields_of(copy)[:4]
    events = tuple(map(_EventCopy, events_and_links(copy)[0]))
    copy.replace(attributes=_repaired(plain_attributes(copy)) | added, events=events)
    if _text(name) is not name or _time(start_ns) is not start_ns or _time(end_ns) is not end_ns:
        copy.replace(name=_text(name), start_time=_time(start_ns), end_time=_time(end_ns))
    if description := status.description:
        copy.replace(status=Status(status.status_code, _text(description)))
    return copy


def _repaired(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key if key.isascii() else _text(key): (
            value if type(value) is str and value.isascii() else _value(value)
        )
        for key, value in attributes.items()
    }


def _value(value: Any) -> Any:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, tuple):
        return tuple(map(_value, value))
    if isinstance(value, dict):
        return _repaired(value)
    return value


def _text(value: object) -> str:
    return repair_surrogates(value if isinstance(value, str) else str(value))


def _time(time_ns: float | None) -> int:
    if type(time_ns) is int and 0 <= time_ns <= _MAX_TIME_NS:
        return time_ns
    return min(max(int(time_ns or 0), 0), _MAX_TIME_NS)
