"""Spans that the SDK's tracer did not make, as another processor in front of ours may pass on."""

from types import SimpleNamespace

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

from otel_attribution.ingest.sdk import from_sdk
from otel_attribution.schemas import attributes as names

CONTEXT = SpanContext(1, 2, False, TraceFlags(TraceFlags.SAMPLED))
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup"}


def made(kind=ReadableSpan, context=CONTEXT, **fields):
    attributes = TOOL | {"gen_ai.tool.call.result": "secret"}
    return kind("secret", context, attributes=attributes, start_time=1, end_time=2, **fields)


class Masked(ReadableSpan):
    name = "masked"
    attributes = TOOL


class Proxy:
    def __init__(self, span):
        self.span = span

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.span, name)


def alike(context):
    fields = "trace_id span_id is_remote trace_flags trace_state is_valid".split()
    return SimpleNamespace(**{name: getattr(context, name) for name in fields})


@pytest.mark.parametrize(
    "span",
    [made(), made(Masked), Proxy(made()), made(context=alike(CONTEXT))],
    ids=["plain", "subclass", "proxy", "context of another type"],
)
def test_span_is_scored_and_can_be_encoded(make_app, backend, span):
    processor = make_app().processor
    processor.on_end(span)
    assert processor.force_flush()
    (exported,) = backend.spans
    assert names.SCORE in exported.attributes
    assert b"lookup" in encode_spans([exported]).SerializeToString()


def test_what_a_subclass_masks_is_neither_read_nor_exported(make_app, backend):
    processor = make_app().processor
    processor.on_end(made(Masked))
    assert processor.force_flush()
    assert b"secret" not in encode_spans([backend.named("masked")]).SerializeToString()
    assert "secret" not in repr(from_sdk(made(Masked)))


def test_span_with_an_unreadable_parent_costs_no_other_its_score(make_app, backend):
    app = make_app()
    backend.export = lambda spans: backend.spans.extend(spans)  # It encodes nothing.
    with app.agent():
        app.tool()
        app.processor.on_end(made(parent=NonRecordingSpan(CONTEXT)))
    assert app.processor.force_flush()
    assert backend.named("secret").attributes[names.TRACE_STATUS] == "skipped"
    assert names.SCORE in backend.named("tool").attributes
