from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from otel_attribution.ingest.sdk import from_sdk
from otel_attribution.otlp import spans_from_proto

REMOTE = SpanContext(1, 2, is_remote=True, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def start(**options):
    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=1), shutdown_on_exit=False)
    return provider.get_tracer("app", "1.0").start_span("work", **options)


def test_live_span_equals_its_export():
    context = set_span_in_context(NonRecordingSpan(REMOTE))
    span = start(context=context, kind=SpanKind.SERVER, links=[Link(REMOTE, {"why": "retry"})])
    span.set_attributes({"kept": 1, "over the limit": 2})
    span.add_event("note", {"text": "hi"})
    span.set_status(StatusCode.ERROR, "broken")
    span.end()
    (exported,) = spans_from_proto(encode_spans([span]).SerializeToString())
    assert from_sdk(span) == exported
    assert (exported.parent_is_remote, exported.dropped_attributes) == (True, 1)


def test_open_span_is_a_snapshot():
    span = start()
    snapshot = from_sdk(span)
    span.set_attribute("later", 1)
    assert (snapshot.end_ns, snapshot.attributes) == (None, {})


def test_snapshot_takes_no_lock_that_a_forked_child_could_inherit():
    span = start(links=[Link(REMOTE)])
    span.add_event("note")
    span._lock = span._events._lock = span._links._lock = span._attributes._lock = None
    snapshot = from_sdk(span)
    assert (len(snapshot.events), len(snapshot.links)) == (1, 1)
