"""A download from Jaeger's UI or query API. Jaeger keeps OTLP's other fields in tags."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from otel_attribution._internal.errors import OnError
from otel_attribution.otlp import fields
from otel_attribution.otlp.errors import convert_each
from otel_attribution.otlp.fields import Json, text
from otel_attribution.schemas.span import Event, Link, Resource, Scope, Span, Status

_TYPES: dict[str, Callable[[Any], Any]] = {
    "string": text,
    "bool": fields.boolean,
    "int64": fields.integer,
    "float64": float,
    "binary": fields.from_base64,
}


def matches(document: Json) -> bool:
    data = document.get("data")
    first = data[0] if isinstance(data, list) and data else document
    return (
        isinstance(first, dict) and "spans" in first and bool({"traceID", "processes"} & {*first})
    )


def read(document: Json, on_error: OnError) -> Iterator[Span]:
    for trace in document.get("data") or [document]:
        resources = {key: _resource(p) for key, p in (trace.get("processes") or {}).items()}
        convert = partial(_span, resources, on_error)
        yield from convert_each(trace["spans"] or (), convert, on_error)


def _resource(process: Json) -> Resource:
    name = {"service.name": text(process["serviceName"])} if "serviceName" in process else {}
    return Resource(name | _tags(process.get("tags")))


def _span(resources: dict[str, Resource], on_error: OnError, span: Json) -> Span:
    trace_id = fields.trace_id(span.get("traceID"))
    tags = _tags(span.get("tags"))
    parent_id, links = _references(span, trace_id)
    start = _nanoseconds(span.get("startTime"))
    status = fields.status(tags.pop("otel.status_code", None), on_error)
    if str(tags.get("error")).lower() == "true":
        del tags["error"]
        status = Status.ERROR
    return Span(
        trace_id=trace_id,
        span_id=fields.span_id(span.get("spanID")),
        parent_id=parent_id,
        name=text(span.get("operationName")),
        start_ns=start,
        end_ns=fields.time_ns(start + _nanoseconds(span.get("duration"))),
        events=tuple(map(_event, span.get("logs") or ())),
        status=status,
        status_message=text(tags.pop("otel.status_description", None)),
        kind=fields.kind(tags.pop("span.kind", "internal"), on_error),
        links=links,
        resource=resources.get(text(span.get("processID"))) or _resource(span.get("process") or {}),
        scope=Scope(_scope_tag(tags, "name"), _scope_tag(tags, "version")),
        trace_state=text(tags.pop("w3c.tracestate", None)),
        flags=fields.unsigned(span.get("flags")) & 1,  # Only "sampled" means the same in OTLP.
        dropped_attributes=fields.unsigned(tags.pop("otel.dropped_attributes_count", 0)),
        dropped_events=fields.unsigned(tags.pop("otel.dropped_events_count", 0)),
        dropped_links=fields.unsigned(tags.pop("otel.dropped_links_count", 0)),
        attributes=tags,
    )


def _references(span: Json, trace_id: str) -> tuple[str | None, tuple[Link, ...]]:
    """As in Jaeger, the parent is the first CHILD_OF in the trace, else the first FOLLOWS_FROM."""
    references = sorted(span.get("references") or (), key=lambda r: r.get("refType") != "CHILD_OF")
    links = [Link(*fields.link_ids(r.get("traceID", trace_id), r["spanID"])) for r in references]
    for index, link in enumerate(links):
        if link.trace_id == trace_id:
            return fields.parent_id(links.pop(index).span_id), tuple(links)
    return fields.parent_id(span.get("parentSpanID")), tuple(links)


def _scope_tag(tags: dict[str, Any], field: str) -> str:
    older = tags.pop(f"otel.library.{field}", None)
    return text(tags.pop(f"otel.scope.{field}", older))


def _event(log: Json) -> Event:
    attributes = _tags(log.get("fields"))
    return Event(
        text(attributes.pop("event", None)), _nanoseconds(log.get("timestamp")), attributes
    )


def _nanoseconds(microseconds: Any) -> int:
    return fields.time_ns(fields.unsigned(microseconds, 64) * 1000)


def _tags(tags: Any) -> dict[str, Any]:
    return fields.plain_attributes({text(tag["key"]): _value(tag) for tag in tags or ()})


def _value(tag: Json) -> Any:
    value, convert = tag.get("value"), _TYPES.get(text(tag.get("type")).lower())
    return convert(value) if convert and value is not None else value
