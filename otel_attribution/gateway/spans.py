"""A received span in the form that the pipeline takes, and back to its own bytes."""

from dataclasses import replace

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from otel_attribution.exporters.attributes import Values
from otel_attribution.gateway.wire import (
    WireResource,
    WireScope,
    WireSpan,
    ids_of,
    lone_request,
    with_values,
)
from otel_attribution.ingest.sdk import from_sdk
from otel_attribution.otlp import spans_from_proto, spans_to_proto
from otel_attribution.schemas.span import Attributes

# Whatever its flags say, a span that was sent to us is wanted.
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)


class ReceivedSpan(ReadableSpan):
    """What the analysis reads. The pipeline's copies keep `source` and `own_attributes`."""

    def __init__(self, source: WireSpan, *, only_ids: bool = False) -> None:
        (span,) = spans_from_proto(lone_request(ids_of(source.wire) if only_ids else source.wire))
        trace_id, parent = int(span.trace_id, 16), None
        if span.parent_id:
            parent = SpanContext(trace_id, int(span.parent_id, 16), span.parent_is_remote)
        code = StatusCode(span.status.value)
        super().__init__(
            span.name,
            SpanContext(trace_id, int(span.span_id, 16), False, _SAMPLED),
            parent,
            source.resource,
            span.attributes,
            [Event(event.name, event.attributes, event.time_ns) for event in span.events],
            kind=SpanKind(max(span.kind - 1, 0)),  # OTLP keeps 0 for "unspecified".
            status=Status(code, span.status_message if code is StatusCode.ERROR else None),
            start_time=span.start_ns,
            end_time=span.end_ns,
            instrumentation_scope=source.scope,
        )
        self.source = source
        self.own_attributes = span.attributes
        self._dropped_by_sender = span.dropped_attributes

    @property
    def dropped_attributes(self) -> int:
        return self._dropped_by_sender


def to_wire(span: ReadableSpan) -> WireSpan:
    """From a span that leaves the pipeline: a copy of a `ReceivedSpan`, or a late verdict."""
    source: WireSpan | None = getattr(span, "source", None)
    if source is None:
        return _late_verdict(span)
    own: Attributes = vars(span)["own_attributes"]
    attributes: Attributes = span.attributes or {}
    added: Values = {
        key: value
        for key, value in attributes.items()
        # Unlike !=, repr finds NaN equal to itself.
        if key.startswith("attribution.") and repr(value) != repr(own.get(key))
    }
    return replace(source, wire=with_values(source.wire, added))


def _late_verdict(span: ReadableSpan) -> WireSpan:
    resource, scope = span.resource, span.instrumentation_scope
    assert isinstance(resource, WireResource)
    assert isinstance(scope, WireScope)
    request = TracesData.FromString(spans_to_proto([from_sdk(span)]))
    wire = request.resource_spans[0].scope_spans[0].spans[0].SerializeToString()
    return WireSpan(wire, resource, scope)
