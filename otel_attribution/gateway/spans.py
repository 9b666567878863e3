"""How the pipeline reads a received span, and makes a late one beside it."""

from functools import partial

from opentelemetry.proto.trace.v1 import trace_pb2

from otel_attribution.exporters.attributes import Values
from otel_attribution.exporters.late_span import new_id_and_time
from otel_attribution.gateway.wire import Origin, WireSpan, lone_request
from otel_attribution.otlp import spans_from_proto
from otel_attribution.processors.assembly.host import SpanFormat
from otel_attribution.schemas.attributes import LATE_SPAN_NAME
from otel_attribution.schemas.span import Span


def _read(received: WireSpan) -> Span:
    (span,) = spans_from_proto(lone_request(received.wire))
    span.resource, span.scope = received.origin.resource, received.origin.scope
    return span


def _late_span(trace_id: str, origin: Origin, parent_id: str, added: Values) -> WireSpan:
    span_id, now_ns = new_id_and_time()
    span = trace_pb2.Span(
        trace_id=bytes.fromhex(trace_id),
        span_id=span_id.to_bytes(8),
        parent_span_id=bytes.fromhex(parent_id),
        name=LATE_SPAN_NAME,
        kind=trace_pb2.Span.SPAN_KIND_INTERNAL,
        flags=trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK,
        start_time_unix_nano=now_ns,
        end_time_unix_nano=now_ns,
        status=trace_pb2.Status(),
    )
    return WireSpan.of(span, origin, 0).with_values(added)


WIRE_FORMAT = SpanFormat(
    ids=lambda span: (span.trace_id, span.span_id, span.parent_id, span.is_root),
    read=_read,
    stub=lambda span: partial(_late_span, span.trace_id, span.origin),
)
