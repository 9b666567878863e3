"""Through the real exporters, to receivers on loopback."""

import socket
import time
from collections import Counter

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import extract
from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.trace import SpanKind, StatusCode

from otel_attribution import record_outcome
from otel_attribution.schemas import attributes as names
from tests.processors.harness import tool_attributes
from tests.support.receiver import GrpcReceiver, HttpReceiver

SURROGATE = "cut \ud83d"


@pytest.fixture(params=[HttpReceiver, GrpcReceiver], ids=["http", "grpc"])
def receiver(request):
    with request.param() as receiver:
        yield receiver


@pytest.fixture
def grpc():
    with GrpcReceiver() as receiver:
        yield receiver


def by_name(spans):
    assert max(Counter(span.span_id for span in spans).values()) == 1
    return {span.name: span for span in spans}


def test_live_trace_arrives_unprompted_each_span_once_with_its_score(make_app, receiver):
    app = make_app(receiver.exporter())
    app.run(tools=3)
    receiver.wait_for(4)
    assert app.processor.shutdown()
    spans = by_name(receiver.spans)
    assert len(spans) == 4
    assert all(0 <= span.attributes[names.SCORE] <= 1 for span in spans.values())
    assert spans["agent"].attributes[names.TRACE_STATUS] == "complete"
    assert spans["agent.0"].attributes["gen_ai.tool.name"] == "agent.0"


def test_two_runs_under_an_http_span_with_a_remote_parent_get_a_verdict_each(make_app, receiver):
    app = make_app(receiver.exporter())
    caller = extract({"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"})
    with app.span("POST /chat", context=caller, kind=SpanKind.SERVER):
        app.run("good")
        with app.agent("bad"):
            app.tool("charge", error="TimeoutError: no reply")
            record_outcome(False)
    assert app.processor.force_flush()
    spans = by_name(receiver.spans)
    good, bad, root = (spans[name].attributes for name in ("good", "bad", "POST /chat"))
    assert [each[names.TRACE_ANOMALOUS] for each in (good, bad, root)] == [False, True, True]
    assert bad[names.ROOT_CAUSE_SPAN_ID] in (spans["charge"].span_id, spans["bad"].span_id)
    assert root[names.ROOT_CAUSE_SPAN_ID] == bad[names.ROOT_CAUSE_SPAN_ID]
    assert (spans["POST /chat"].parent_id, root[names.TRACE_STATUS]) == ("b" * 16, "complete")


def test_five_thousand_spans_of_9_kb_fit_grpcs_limit(make_pipeline_app, backend, grpc):
    backend.export = grpc.exporter().export
    app = make_pipeline_app(settings={"max_hold_seconds": 600})
    with app.agent():
        for number in range(4999):
            # Latin-1 text is the worst case: it doubles in size when it is encoded.
            app.tool("tool", {"note": f"{number}" + ("é" * 4500 if number % 2 else "x" * 9000)})
    assert app.processor.force_flush(120_000)
    assert len({span.span_id for span in grpc.spans}) == len(grpc.spans) == 5000
    assert all(names.SCORE in span.attributes for span in grpc.spans)


def test_span_over_grpcs_limit_fails_alone_and_is_counted(make_app, grpc, meters):
    app = make_app(grpc.exporter(timeout=5))
    with app.agent():
        app.tool("before")
        app.tool("huge", {"gen_ai.tool.call.result": "x" * 5_000_000})
        app.tool("after")
    assert not app.processor.force_flush()
    assert set(by_name(grpc.spans)) == {"agent", "before", "after"}
    assert meters.totals("spans", "outcome") == {"scored": 3, "dropped": 1}


def test_lone_surrogates_cost_no_span_and_no_attribute(make_app, receiver):
    app = make_app(receiver.exporter())
    attributes = tool_attributes(SURROGATE) | {"list": ["a", SURROGATE], SURROGATE: 1}
    with app.agent(), app.span(SURROGATE, attributes) as span:
        span.add_event(SURROGATE, {"text": SURROGATE})
        span.set_status(StatusCode.ERROR, SURROGATE)
        record_outcome(False, label=SURROGATE)
    assert app.processor.force_flush()
    repaired = "cut \ufffd"
    span = by_name(receiver.spans)[repaired]
    assert (span.attributes["list"], span.attributes[repaired]) == (["a", repaired], 1)
    assert span.proto.status.message == span.proto.events[0].name == repaired
    assert names.SCORE in span.attributes


def test_odd_names_and_times_are_repaired(make_app, receiver):
    app = make_app(receiver.exporter())
    app.tracer.start_span(404, start_time=1.7e18).end(end_time=1.8e18)
    assert app.processor.force_flush()
    assert [span.name for span in receiver.spans] == ["404"]


def test_span_that_cannot_be_encoded_spares_its_batch(make_app, receiver, meters):
    app = make_app(receiver.exporter())
    with app.agent():
        app.provider.get_tracer(SURROGATE).start_span("bad", attributes=tool_attributes("t")).end()
        app.tool()
    assert not app.processor.force_flush()
    assert set(by_name(receiver.spans)) == {"agent", "tool"}
    assert meters.totals("spans", "reason")["unencodable"] == 1


def test_span_at_its_limits_keeps_its_dropped_counts_and_gets_a_score(make_app, receiver):
    limits = SpanLimits(max_span_attributes=4, max_events=1, max_links=1, max_event_attributes=1)
    app = make_app(receiver.exporter(), provider={"span_limits": limits})
    with app.agent() as run_root, app.span("full", {"a": 1, "b": 2} | tool_attributes("t")) as span:
        span.set_attributes({"c": 3, "d": 4})  # Old SDKs evict "a" and "b"; new ones refuse these.
        for _ in range(2):
            span.add_event("event", {"x": 1, "y": 2})
            span.add_link(run_root.get_span_context())
    assert app.processor.force_flush()
    full = by_name(receiver.spans)["full"]
    assert full.proto.dropped_attributes_count == 2
    assert (full.proto.dropped_events_count, full.proto.dropped_links_count) == (1, 1)
    assert full.proto.events[0].dropped_attributes_count == 1
    assert names.SCORE in full.attributes


def test_backend_that_refuses_and_then_recovers(make_app, receiver):
    app = make_app(receiver.exporter())
    receiver.refusing = True
    app.run("lost")
    assert not app.processor.force_flush()
    receiver.refusing = False
    app.run("kept", tools=0)
    assert app.processor.force_flush()
    assert [span.name for span in receiver.spans] == ["kept"]


def test_backend_that_never_answers_holds_up_neither_flush_nor_shutdown(make_app, meters):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}/v1/traces"
        app = make_app(OTLPSpanExporter(endpoint=endpoint, timeout=120))
        app.run()
        began = time.monotonic()
        assert [app.processor.force_flush(300), app.processor.shutdown(100)] == [False, False]
        assert time.monotonic() - began < 3  # 0.4 s of timeouts, and slack for a busy machine.
    assert meters.totals("spans", "reason") == {"shutdown": 3}


def test_backend_that_is_down(make_app, meters):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # Ours, and not listening.
        endpoint = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1/traces"
        app = make_app(OTLPSpanExporter(endpoint=endpoint, timeout=0.3))
        app.run()
        assert not app.processor.shutdown()
    assert meters.totals("spans", "reason") == {"export_failed": 3}


def test_spans_that_are_large_by_their_keys_and_names_are_batched_by_size_too(make_app, grpc):
    app = make_app(grpc.exporter(timeout=5))
    for number in range(12):
        app.tool(f"{number}", {"k" * 500_000: 1})
        app.tool("😀" * 150_000)
    assert app.processor.force_flush()
    assert len(grpc.spans) == 24
