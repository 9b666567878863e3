"""How the pipeline reads a received span, and makes a late one beside it."""

from dataclasses import dataclass, replace

from opentelemetry.proto.trace.v1 import trace_pb2

from otel_attribution.exporters.attributes import Values
from otel_attribution.exporters.late_span import new_id_and_time
from otel_attribution.gateway.wire import Origin, WireSpan, split_request
from otel_attribution.otlp import spans_to_proto
from otel_attribution.otlp.from_proto import span_from_message
from otel_attribution.processors.assembly.host import SpanFormat
from otel_attribution.schemas.attributes import LATE_SPAN_NAME
from otel_attribution.schemas.span import Span


def _read(received: WireSpan) -> Span:
    message = trace_pb2.Span.FromString(received.wire)
    return span_from_message(received.origin.resource, received.origin.scope, message)


@dataclass(slots=True)
class _Stub:
    trace_id: str
    origin: Origin

    def __call__(self, parent_id: str, added: Values) -> WireSpan:
        span_id, now_ns = new_id_and_time()
        ids = self.trace_id, f"{span_id:016x}", parent_id
        span = Span(*ids, LATE_SPAN_NAME, now_ns, now_ns, added)
        span.flags = trace_pb2.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
        (encoded,) = split_request(spans_to_proto([span]))
        return replace(encoded, origin=self.origin)


WIRE_FORMAT = SpanFormat(
    ids=lambda span: (span.trace_id, span.span_id, span.parent_id, span.is_root),
    read=_read,
    stub=lambda span: _Stub(span.trace_id, span.origin),
    has_error=lambda span: span.has_error,
    is_feedback=lambda span: span.is_feedback,
)
