"""Copies of SDK spans, with our attributes added and whatever would fail a batch repaired."""

import os
import time
from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import SpanContext, Status, TraceFlags

from otel_attribution.exporters.attributes import Values
from otel_attribution.exporters.span_size import plain_attributes
from otel_attribution.schemas.attributes import LATE_SPAN_NAME

_MAX_TIME_NS = 2**64 - 1
_PROPERTIES = """name context parent resource attributes events links kind status start_time
    end_time instrumentation_scope""".split()


class _Copy(ReadableSpan):
    """Takes over the original's fields, because the constructor would zero its dropped counts."""

    def __init__(self, original: ReadableSpan) -> None:
        if type(original) is ReadableSpan:
            vars(self).update(vars(original))
        else:  # It may wrap another span, or override a property to mask a secret.
            super().__init__("", resource=original.resource)
            vars(self).update(vars(original))
            vars(self).update((f"_{name}", getattr(original, name)) for name in _PROPERTIES)
        self._dropped = original.dropped_attributes, original.dropped_events, original.dropped_links

    @property
    def dropped_attributes(self) -> int:
        return self._dropped[0]

    @property
    def dropped_events(self) -> int:
        return self._dropped[1]

    @property
    def dropped_links(self) -> int:
        return self._dropped[2]


class _EventCopy(Event):
    def __init__(self, original: Event) -> None:
        attributes = _repaired(plain_attributes(original))
        super().__init__(_text(original.name), attributes, _time(original.timestamp))
        self._dropped = original.dropped_attributes

    @property
    def dropped_attributes(self) -> int:
        return self._dropped


def with_attributes(span: ReadableSpan, added: Values) -> ReadableSpan:
    """A copy that carries `added`, even past the attribute limit. Others share the original."""
    copy = _Copy(span)
    copy._attributes = _repaired(plain_attributes(copy)) | added
    copy._name = _text(copy._name)
    copy._start_time, copy._end_time = _time(copy._start_time), _time(copy._end_time)
    copy._events = tuple(map(_EventCopy, copy.events)) if copy._events else ()
    if description := span.status.description:
        copy._status = Status(span.status.status_code, _text(description))
    return copy


def stub_of(span: ReadableSpan) -> ReadableSpan:
    """As little of a span as `late_span` needs."""
    return ReadableSpan(
        "",
        span.context,
        resource=span.resource,
        instrumentation_scope=span.instrumentation_scope,
        end_time=span.end_time,
    )


def late_span(stub: ReadableSpan, parent_id: str, added: Values) -> ReadableSpan:
    """A new span under `parent_id`, in the trace of `stub`, that carries a verdict."""

    def context(span_id: int) -> SpanContext:
        sampled = TraceFlags(stub.context.trace_flags)
        return SpanContext(stub.context.trace_id, span_id, False, sampled, stub.context.trace_state)

    # Now, not at the blamed span: Tempo leaves spans older than 30 s out of its metrics.
    now_ns = time.time_ns()
    return ReadableSpan(
        LATE_SPAN_NAME,
        # Not from `random`, whose sequence the app may have seeded.
        context(int.from_bytes(os.urandom(8)) or 1),
        parent=context(int(parent_id, 16)),
        resource=stub.resource,
        instrumentation_scope=stub.instrumentation_scope,
        attributes=added,
        start_time=now_ns,
        end_time=now_ns,
    )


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
    text = value if isinstance(value, str) else str(value)
    try:
        text.encode()
    except UnicodeEncodeError:  # A lone surrogate.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def _time(time_ns: float | None) -> int:
    if type(time_ns) is int and 0 <= time_ns <= _MAX_TIME_NS:
        return time_ns
    return min(max(int(time_ns or 0), 0), _MAX_TIME_NS)
