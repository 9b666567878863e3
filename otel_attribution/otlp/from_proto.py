"""Read OTLP protobuf."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_attribution._internal.errors import InputError, OnError, raise_error
from otel_attribution.otlp import fields
from otel_attribution.otlp.errors import convert_each
from otel_attribution.schemas.span import Event, Link, Resource, Scope, Span


def spans_from_proto(request: bytes, on_error: OnError = raise_error) -> list[Span]:
    """The spans of one serialised export request. Errors are as in `spans_from_json`."""
    try:
        # On the wire, TracesData and ExportTraceServiceRequest are the same message.
        batches = trace_pb2.TracesData.FromString(request).resource_spans
    except DecodeError:
        raise InputError("not a valid OTLP protobuf trace request") from None
    spans: list[Span] = []
    for batch in batches:
        resource = Resource(
            _attributes(batch.resource.attributes),
            batch.schema_url,
            batch.resource.dropped_attributes_count,
        )
        for group in batch.scope_spans:
            scope = Scope(
                group.scope.name,
                group.scope.version,
                _attributes(group.scope.attributes),
                group.schema_url,
                group.scope.dropped_attributes_count,
            )
            spans += convert_each(
                group.spans, partial(span_from_message, resource, scope), on_error
            )
    return spans


def span_from_message(resource: Resource, scope: Scope, span: trace_pb2.Span) -> Span:
    return Span(
        trace_id=fields.trace_id(span.trace_id),
        span_id=fields.span_id(span.span_id),
        parent_id=fields.parent_id(span.parent_span_id),
        name=span.name,
        start_ns=span.start_time_unix_nano,
        end_ns=fields.end_ns(span.start_time_unix_nano, span.end_time_unix_nano),
        attributes=_attributes(span.attributes),
        events=tuple(map(_event, span.events)),
        status=fields.status(span.status.code),
        status_message=span.status.message,
        parent_is_remote=span.flags & fields.REMOTE_PARENT == fields.REMOTE_PARENT,
        kind=fields.kind(span.kind),
        links=tuple(map(_link, span.links)),
        resource=resource,
        scope=scope,
        trace_state=span.trace_state,
        flags=span.flags,
        dropped_attributes=span.dropped_attributes_count,
        dropped_events=span.dropped_events_count,
        dropped_links=span.dropped_links_count,
    )


def _event(event: trace_pb2.Span.Event) -> Event:
    attributes = _attributes(event.attributes)
    return Event(event.name, event.time_unix_nano, attributes, event.dropped_attributes_count)


def _link(link: trace_pb2.Span.Link) -> Link:
    return Link(
        *fields.link_ids(link.trace_id, link.span_id),
        attributes=_attributes(link.attributes),
        trace_state=link.trace_state,
        flags=link.flags,
        dropped_attributes=link.dropped_attributes_count,
    )


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    # protobuf's own limit on nesting bounds this recursion.
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None
