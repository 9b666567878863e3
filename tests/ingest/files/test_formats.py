import copy
import io
import json
import random

import pytest
from opentelemetry import trace
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from otel_attribution._internal.errors import AttributionError
from otel_attribution.ingest.files.formats import spans_in
from otel_attribution.otlp import spans_from_proto, spans_to_json, spans_to_proto
from otel_attribution.schemas.span import Event, Link, Scope, Status
from tests.support.trace_files import crashed_run, read, write


def tag(key, kind, value):
    return {"key": key, "type": kind, "value": value}


JAEGER_TRACE = {
    "traceID": "a1b2",
    "processes": {"p1": {"serviceName": "shop", "tags": [tag("host.name", "string", "web-1")]}},
    "spans": [
        {
            "traceID": "a1b2",
            "spanID": "2",
            "operationName": "execute_tool track",
            "references": [
                {"refType": "FOLLOWS_FROM", "traceID": "a1b2", "spanID": "9"},
                {"refType": "CHILD_OF", "traceID": "a1b2", "spanID": "1"},
            ],
            "startTime": 1750000000000001,
            "duration": "250",
            "processID": "p1",
            "tags": [
                tag("retries", "int64", "3"),
                tag("ratio", "float64", 1),
                tag("digest", "binary", "AAE="),
                tag("error", "bool", True),
                tag("otel.status_description", "string", "carrier is down"),
                tag("otel.scope.name", "string", "tools"),
                tag("span.kind", "string", "client"),
            ],
            "logs": [
                {
                    "timestamp": 1750000000000002,
                    "fields": [tag("event", "string", "exception"), tag("code", "int64", 503)],
                }
            ],
        }
    ],
}
TRAIL_TRACE = {
    "trace_id": "ab" * 16,
    "spans": [
        {
            "span_id": "01" * 8,
            "parent_span_id": None,
            "span_name": "main",
            "service_name": "gaia",
            "timestamp": "2025-06-15T17:06:40.000000123+02:00",
            "duration": "PT1M2.000001S",
            "span_attributes": {},
            "status_code": "Unset",
            "child_spans": [
                {
                    "span_id": "02" * 8,
                    "span_name": "LiteLLMModel.__call__",
                    "timestamp": "2025-06-15T15:06:41Z",
                    "duration": "PT0.5S",
                    "span_attributes": {"llm.token_count.prompt": "461"},
                    "status_code": "Error",
                    "status_message": "rate limit",
                    "events": [{"Name": "exception", "Timestamp": "2025-06-15T15:06:41"}],
                    "child_spans": [],
                }
            ],
        }
    ],
}
START_NS = 1_750_000_000 * 10**9


def console_output():
    out = io.StringIO()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("request", kind=trace.SpanKind.SERVER) as outer:
        links = [trace.Link(outer.get_span_context(), {"why": "retry"})]
        with tracer.start_as_current_span("tool", attributes={"ids": [1, 2]}, links=links) as inner:
            inner.add_event("note", {"n": 1})
            inner.set_status(trace.StatusCode.ERROR, "down")
    return out.getvalue(), inner, outer


@pytest.mark.parametrize("document", [{"data": [JAEGER_TRACE]}, JAEGER_TRACE])
def test_jaeger_tags_go_back_to_the_fields_that_they_came_from(tmp_path, document):
    (span,), warnings = read(write(tmp_path / "t", document))
    trace_id = "a1b2".zfill(32)
    assert (span.trace_id, span.parent_id) == (trace_id, "1".zfill(16))
    assert span.links == (Link(trace_id, "9".zfill(16)),)
    assert (span.start_ns, span.end_ns) == (START_NS + 1000, START_NS + 251_000)
    assert (span.status, span.status_message, span.kind) == (Status.ERROR, "carrier is down", 3)
    assert repr(span.attributes) == repr({"retries": 3, "ratio": 1.0, "digest": b"\0\1"})
    assert span.events == (Event("exception", START_NS + 2000, {"code": 503}),)
    assert span.resource.attributes == {"service.name": "shop", "host.name": "web-1"}
    assert (span.scope, warnings) == (Scope("tools"), [])


def test_trail_spans_are_unnested(tmp_path):
    (top, call), _ = read(write(tmp_path / "t", TRAIL_TRACE))
    assert (top.start_ns, top.end_ns - top.start_ns) == (START_NS + 123, 62_000_001_000)
    assert (top.parent_id, top.resource.attributes) == (None, {"service.name": "gaia"})
    assert (call.trace_id, call.parent_id) == ("ab" * 16, top.span_id)
    assert (call.status, call.status_message) == (Status.ERROR, "rate limit")
    assert call.attributes == {"llm.token_count.prompt": "461"}
    assert call.events == (Event("exception", START_NS + 10**9),)


def test_reads_what_the_console_exporter_prints(tmp_path):
    text, live, live_outer = console_output()
    (inner, outer), warnings = read(write(tmp_path / "t", text))
    assert (inner.span_id, inner.parent_id) == (f"{live.context.span_id:016x}", outer.span_id)
    assert (outer.trace_id, outer.kind) == (f"{live_outer.context.trace_id:032x}", 2)
    assert inner.start_ns == pytest.approx(live.start_time, abs=2000, rel=0)
    assert (inner.status, inner.status_message) == (Status.ERROR, "down")
    assert (inner.attributes, inner.events[0].attributes) == ({"ids": [1, 2]}, {"n": 1})
    assert inner.links == (Link(outer.trace_id, outer.span_id, {"why": "retry"}),)
    assert (inner.resource.attributes["telemetry.sdk.language"], warnings) == ("python", [])


def test_an_apps_own_prints_between_console_spans_are_passed_over(tmp_path):
    text = "Starting\n" + console_output()[0].replace("}\n{", "}\n[INFO] {half\n{") + "Done\n"
    spans, warnings = read(write(tmp_path / "t", text))
    assert [span.name for span in spans] == ["tool", "request"]
    assert "line 1: not JSON" in warnings[0]


def test_protobuf_logs_and_metrics_are_named(tmp_path):
    logs, metrics = LogsData(), MetricsData()
    logs.resource_logs.add().scope_logs.add().log_records.add(time_unix_nano=5, severity_text="x")
    metric = metrics.resource_metrics.add().scope_metrics.add().metrics.add(name="requests")
    metric.sum.data_points.add(as_int=3)
    for signal, message in {"logs": logs, "metrics": metrics}.items():
        with pytest.raises(AttributionError, match=f"OTLP {signal} export"):
            read(write(tmp_path / "t", message.SerializeToString()))


def slots(value):
    """Every (container, key) in a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


CALL = {"id": "c", "function": {"name": "track", "arguments": "{}"}}
CHAT = [
    {"role": "user", "content": [{"type": "text", "text": "Hello"}]},
    {"role": "assistant", "name": "bot", "tool_calls": [CALL], "usage": {"input_tokens": 1}},
    {"role": "tool", "tool_call_id": "c", "content": "ok"},
]
SAMPLES = {
    "OTLP": spans_to_json(crashed_run()),
    "Jaeger": {"data": [JAEGER_TRACE]},
    "TRAIL": TRAIL_TRACE,
    "console": json.JSONDecoder().raw_decode(console_output()[0])[0],
    "chat": {"messages": CHAT},
}
WRONG = [None, "", "x", "\ud800", -1, 2**70, 1.5, float("nan"), float("inf"), True, [], [[1]], {}]


@pytest.mark.parametrize("name", SAMPLES)
def test_any_field_of_the_wrong_type_gives_a_warning_or_spans_that_can_be_written(name):
    chance = random.Random(name)
    for _ in range(400):
        document = copy.deepcopy(SAMPLES[name])
        holder, key = chance.choice(list(slots(document)))
        holder[key] = chance.choice(WRONG)
        spans = spans_in(document, lambda _: None)
        json.dumps(spans_to_json(spans), allow_nan=False, ensure_ascii=False).encode()
        assert len(spans_from_proto(spans_to_proto(spans))) == len(spans)
