"""What the Python SDK's ConsoleSpanExporter prints: one object a span."""

import re
from collections.abc import Iterator
from functools import partial

from otel_attribution._internal.errors import OnError
from otel_attribution.otlp import fields
from otel_attribution.otlp.errors import convert_each
from otel_attribution.otlp.fields import Json, plain_attributes, text, time_ns
from otel_attribution.schemas.span import Event, Link, Resource, Span

# The exporter prints a TraceState's repr: ['{key=a, value=b}'].
_STATE_ENTRY = re.compile(r"\{key=([^,=]+), value=([^,=]*)\}")


def matches(document: Json) -> bool:
    context = document.get("context")
    return isinstance(context, dict) and "span_id" in context


def read(document: Json, on_error: OnError) -> Iterator[Span]:
    return convert_each([document], partial(_span, on_error), on_error)


def _span(on_error: OnError, span: Json) -> Span:
    context, status = span["context"], span.get("status") or {}
    resource = span.get("resource") or {}
    start = time_ns(span.get("start_time"))
    return Span(
        trace_id=fields.trace_id(context.get("trace_id")),
        span_id=fields.span_id(context["span_id"]),
        parent_id=fields.parent_id(span.get("parent_id")),
        name=text(span.get("name")),
        start_ns=start,
        end_ns=fields.end_ns(start, time_ns(span.get("end_time"))),
        attributes=plain_attributes(span.get("attributes")),
        events=tuple(map(read_event, span.get("events") or ())),
        # Phoenix exports this shape with the status laid flat.
        status=fields.status(status.get("status_code", span.get("status_code")), on_error),
        status_message=text(status.get("description", span.get("status_message"))),
        kind=fields.kind(span.get("kind", "INTERNAL"), on_error),
        links=tuple(map(_link, span.get("links") or ())),
        resource=Resource(
            plain_attributes(resource.get("attributes", resource)), text(resource.get("schema_url"))
        ),
        trace_state=_trace_state(context),
    )


def read_event(event: Json) -> Event:
    event = {key.lower(): value for key, value in event.items()}  # TRAIL may capitalise them.
    attributes = plain_attributes(event.get("attributes"))
    return Event(text(event.get("name")), time_ns(event.get("timestamp")), attributes)


def _link(link: Json) -> Link:
    context = link["context"]
    ids = fields.link_ids(context.get("trace_id"), context.get("span_id"))
    return Link(*ids, plain_attributes(link.get("attributes")), _trace_state(context))


def _trace_state(context: Json) -> str:
    return ",".join(map("=".join, _STATE_ENTRY.findall(text(context.get("trace_state")))))
