"""Write OTLP protobuf. Messages are filled in place, because nesting constructors copies them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_attribution._internal.unicode import repair_surrogates
from otel_attribution.otlp.layout import INT64, by_resource_and_scope, span_flags
from otel_attribution.schemas.span import Attributes, Event, Link, Resource, Scope, Span


def spans_to_proto(spans: Iterable[Span]) -> bytes:
    """One serialised export request. Two of them joined end to end are also one request."""
    request = TracesData()
    for resource, scopes in by_resource_and_scope(spans):
        batch = request.resource_spans.add(schema_url=repair_surrogates(resource.schema_url))
        _fill_attributes(batch.resource, resource)
        for scope, members in scopes:
            group = batch.scope_spans.add(schema_url=repair_surrogates(scope.schema_url))
            group.scope.name = repair_surrogates(scope.name)
            group.scope.version = repair_surrogates(scope.version)
            _fill_attributes(group.scope, scope)
            for span in members:
                _add_span(group.spans, span)
    return request.SerializeToString()


def _add_span(spans: Any, span: Span) -> None:
    message = spans.add(
        trace_id=bytes.fromhex(span.trace_id),
        span_id=bytes.fromhex(span.span_id),
        parent_span_id=bytes.fromhex(span.parent_id or ""),
        name=repair_surrogates(span.name),
        kind=span.kind,
        start_time_unix_nano=span.start_ns,
        end_time_unix_nano=span.end_ns or 0,
        trace_state=repair_surrogates(span.trace_state),
        flags=span_flags(span),
        dropped_events_count=span.dropped_events,
        dropped_links_count=span.dropped_links,
    )
    message.status.code = int(span.status)
    message.status.message = repair_surrogates(span.status_message)
    _fill_attributes(message, span)
    for event in span.events:
        added = message.events.add(name=repair_surrogates(event.name), time_unix_nano=event.time_ns)
        _fill_attributes(added, event)
    for link in span.links:
        added = message.links.add(
            trace_id=bytes.fromhex(link.trace_id),
            span_id=bytes.fromhex(link.span_id),
            trace_state=repair_surrogates(link.trace_state),
            flags=link.flags,
        )
        _fill_attributes(added, link)


def _fill_attributes(message: Any, owner: Resource | Scope | Span | Event | Link) -> None:
    fill_pairs(message.attributes, owner.attributes)
    message.dropped_attributes_count = owner.dropped_attributes


def fill_pairs(pairs: Any, attributes: Attributes) -> None:
    for key, value in attributes.items():
        _fill_value(pairs.add(key=repair_surrogates(str(key))).value, value)


def _fill_value(target: AnyValue, value: object) -> None:
    match value:
        case str():
            target.string_value = repair_surrogates(value)
        case bool():
            target.bool_value = value
        case int() if int(value) in INT64:
            target.int_value = value
        case float():
            target.double_value = value
        case bytes():
            target.bytes_value = value
        case Mapping():
            target.kvlist_value.SetInParent()
            fill_pairs(target.kvlist_value.values, value)
        case Sequence():
            target.array_value.SetInParent()
            for item in value:
                _fill_value(target.array_value.values.add(), item)
        case None:
            target.SetInParent()
        case _:
            target.string_value = repair_surrogates(str(value))
