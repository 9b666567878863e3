"""TRAIL's traces, in which each span holds its children."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from otel_attribution._internal.errors import InputError, OnError
from otel_attribution.ingest.files.formats.span_list import read_event
from otel_attribution.otlp import fields
from otel_attribution.otlp.errors import convert_each
from otel_attribution.otlp.fields import Json, plain_attributes, text, time_ns
from otel_attribution.schemas.span import Resource, Scope, Span

_DURATION = re.compile(r"P(?:([\d.]+)D)?(?:T(?:([\d.]+)H)?(?:([\d.]+)M)?(?:([\d.]+)S)?)?")
_UNIT_SECONDS = (86_400, 3_600, 60, 1)
_OWN_KEYS = {"child_spans", "span_name"}


def matches(document: Json) -> bool:
    spans = document.get("spans")
    if "trace_id" not in document or not isinstance(spans, list):
        return False
    return not spans or any(isinstance(s, dict) and s.keys() & _OWN_KEYS for s in spans)


def read(document: Json, on_error: OnError) -> Iterator[Span]:
    convert = partial(_span, document["trace_id"], on_error)
    return convert_each(_flatten(document), convert, on_error)


def _flatten(document: Json) -> Iterator[Json]:
    stack: list[tuple[Json, Any]] = [(span, None) for span in reversed(document["spans"])]
    while stack:
        span, holder = stack.pop()
        yield {**span, "parent_span_id": span.get("parent_span_id") or holder}
        stack += [(child, span.get("span_id")) for child in reversed(span.get("child_spans") or ())]


def _span(trace_id: object, on_error: OnError, span: Json) -> Span:
    start = time_ns(span["timestamp"])
    service = {"service.name": text(span["service_name"])} if span.get("service_name") else {}
    return Span(
        trace_id=fields.trace_id(trace_id),
        span_id=fields.span_id(span.get("span_id")),
        parent_id=fields.parent_id(span["parent_span_id"]),
        name=text(span.get("span_name")),
        start_ns=start,
        end_ns=time_ns(start + _duration_ns(span.get("duration") or "P")),
        attributes=plain_attributes(span.get("span_attributes")),
        events=tuple(map(read_event, span.get("events") or ())),
        status=fields.status(span.get("status_code"), on_error),
        status_message=text(span.get("status_message")),
        kind=fields.kind(span.get("span_kind", "Internal"), on_error),
        resource=Resource(service | plain_attributes(span.get("resource_attributes"))),
        scope=Scope(text(span.get("scope_name")), text(span.get("scope_version"))),
        trace_state=text(span.get("trace_state")),
    )


def _duration_ns(duration: object) -> int:
    match = _DURATION.fullmatch(str(duration).strip())
    if not match:
        raise InputError(f"duration {str(duration)[:40]!r} is not ISO 8601, such as PT1.5S")
    parts = zip(match.groups("0"), _UNIT_SECONDS, strict=True)
    return int(sum(Decimal(amount) * seconds for amount, seconds in parts) * 10**9)
