"""Spans as plain JSON objects, as SDKs' console exporters and evaluation tools write them.

There is no standard for this, so each field is looked for under all of its known names.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from otel_attribution._internal.errors import InputError, OnError
from otel_attribution.ingest.files.formats import loose_fields as loose
from otel_attribution.ingest.values import first, parsed
from otel_attribution.otlp import fields
from otel_attribution.otlp.errors import convert_each
from otel_attribution.otlp.fields import Json, plain_attributes, text
from otel_attribution.otlp.from_json import attributes_from_json
from otel_attribution.schemas.span import Event, Link, Resource, Scope, Span

_LISTS = ("spans", "data", "traces", "trace")
_START = ("starttimeunixnano", "starttimens", "starttime", "start", "timestamp")
_END = ("endtimeunixnano", "endtimens", "endtime", "end")
_DURATION_UNITS_NS = {"durationnano": 1, "durationns": 1, "durationms": 10**6}
# Python's exporter prints a TraceState's repr: ['{key=a, value=b}'].
_STATE_ENTRY = re.compile(r"\{key=([^,=]+), value=([^,=]*)\}")


def matches(document: Json) -> bool:
    return any(map(_is_span, records(document)))


def read(document: Json, on_error: OnError) -> Iterator[Span]:
    # CloudWatch puts a span's log records in the same list.
    found = (record for record in records(document) if not _is_log_record(record))
    return convert_each(found, partial(read_span, on_error), on_error)


def records(document: Json) -> Iterator[Any]:
    """The document, or what its envelopes hold. An envelope's trace id serves for its spans."""
    stack: list[tuple[Any, Any]] = [(document, None)]
    while stack:
        item, trace_id = stack.pop()
        if not isinstance(item, dict):
            yield item
            continue
        own_id = first(item, "trace_id", "traceId")
        inner = next((item[key] for key in _LISTS if isinstance(item.get(key), list | dict)), None)
        if inner is None or _is_span(item):
            yield {"trace_id": trace_id, **item} if trace_id and not own_id else item
        else:
            members = inner if isinstance(inner, list) else [inner]
            stack += [(member, own_id or trace_id) for member in reversed(members)]


def _is_span(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    span = loose.by_plain_name(record)
    if "spanid" in _context(span):
        return True
    is_described = first(span, "name", "spanname", *_START) is not None
    has_id = "spanid" in span or "context.spanid" in span or {"id", "traceid"} <= span.keys()
    return has_id and is_described and not _is_log_record(record)


def _is_log_record(record: Any) -> bool:
    return isinstance(record, dict) and "body" in record and "name" not in record


def _context(span: Json) -> Json:
    return loose.by_plain_name(first(span, "context", "spancontext"))


def read_span(on_error: OnError, record: Json) -> Span:
    span = loose.by_plain_name(dict(record))
    ids = {**span, **_context(span)}
    parent = first(span, "parentspanid", "parentid", "parentspancontext", "parent")
    parent_context = loose.by_plain_name(parent)
    if isinstance(parent, dict):
        parent = parent_context.get("spanid")
    status = loose.by_plain_name(span.get("status"))
    code = first(status, "statuscode", "code") if status else first(span, "statuscode", "status")
    start, end = _times(span)
    return Span(
        trace_id=loose.trace_id(first(ids, "traceid", "context.traceid")),
        span_id=loose.span_id(first(ids, "spanid", "context.spanid", "id")),
        parent_id=loose.parent_id(parent),
        parent_is_remote=fields.boolean(parent_context.get("isremote")),
        name=text(first(span, "name", "spanname")),
        start_ns=start,
        end_ns=fields.end_ns(start, end),
        attributes=_attributes(first(span, "attributes", "spanattributes")),
        events=tuple(map(read_event, parsed(first(span, "events", "spanevents")) or ())),
        status=fields.status(code, on_error),
        status_message=text(first(status, "description", "message") or span.get("statusmessage")),
        kind=_kind(span, on_error),
        links=tuple(map(_link, span.get("links") or ())),
        resource=_resource(span),
        scope=_scope(span),
        trace_state=_trace_state(ids),
        dropped_attributes=fields.unsigned(span.get("droppedattributescount")),
    )


def _times(span: Json) -> tuple[int, int]:
    written = first(span, *_START)
    start = loose.time_ns(written)
    if (end := first(span, *_END)) is not None:
        return start, loose.time_ns(end)
    # A bare duration has the unit of the start.
    for key, unit in (_DURATION_UNITS_NS | {"duration": loose.unit_ns(written)}).items():
        if (duration := span.get(key)) is not None:
            return start, fields.time_ns(start + loose.scaled(duration, unit))
    return start, 0


def _kind(span: Json, on_error: OnError) -> int:
    kind = first(span, "kind", "spankind")
    # The SDKs number kinds from INTERNAL = 0, and OTLP from INTERNAL = 1.
    if text(kind).isdecimal() and "starttimeunixnano" not in span:
        kind = int(kind) + 1
    return fields.kind("INTERNAL" if kind is None else kind, on_error)


def _attributes(written: Any) -> dict[str, Any]:
    """From an object, its JSON, or OTLP's list of keys and typed values."""
    attributes = parsed(written) or {}
    if isinstance(attributes, list):
        return attributes_from_json(attributes)
    if not isinstance(attributes, dict):
        raise InputError("a span's attributes are not an object")
    return plain_attributes(attributes)


def _resource(span: Json) -> Resource:
    resource = first(span, "resource", "resourceattributes") or {}
    service = {"service.name": span["servicename"]} if span.get("servicename") else {}
    attributes = _attributes(resource.get("attributes", resource))
    return Resource(service | attributes, text(resource.get("schema_url")))


def _scope(span: Json) -> Scope:
    written = first(span, "scope", "instrumentationscope", "instrumentationlibrary")
    if isinstance(written, dict):
        return Scope(text(written.get("name")), text(written.get("version")))
    return Scope(text(written or span.get("scopename")), text(span.get("scopeversion")))


def read_event(record: Json) -> Event:
    event = loose.by_plain_name(dict(record))
    time = loose.time_ns(first(event, "timestamp", "timeunixnano", "time"))
    name = first(event, "name", "eventname")
    return Event(text(name), time, _attributes(event.get("attributes")))


def _link(record: Json) -> Link:
    link = loose.by_plain_name(dict(record))
    context = _context(link) or link
    trace = loose.hex_id(context.get("traceid"), fields.TRACE_ID_BYTES)
    span = loose.hex_id(context.get("spanid"), fields.SPAN_ID_BYTES)
    attributes = _attributes(link.get("attributes"))
    return Link(*fields.link_ids(trace, span), attributes, _trace_state(context))


def _trace_state(context: Json) -> str:
    return ",".join(map("=".join, _STATE_ENTRY.findall(text(context.get("tracestate")))))
