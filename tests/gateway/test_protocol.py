"""The answers that the OTLP specification asks for."""

import gzip
import json

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_attribution.otlp import spans_to_json, spans_to_proto
from tests.gateway.conftest import MAX_REQUEST_BYTES
from tests.gateway.harness import PROTOBUF, export, run_of

JSON = {"Content-Type": "application/json"}
GZIP = {"Content-Encoding": "gzip"}
TOO_MUCH = bytes(MAX_REQUEST_BYTES + 1)
LOGS = ExportLogsServiceRequest(
    resource_logs=[{"scope_logs": [{"log_records": [{"severity_text": "INFO"}]}]}]
).SerializeToString()


@pytest.mark.parametrize(
    ("body", "headers", "status", "advice"),
    [
        pytest.param(b"\xff\xff\xff", {}, 400, "protobuf", id="not protobuf"),
        pytest.param(b"{", JSON, 400, "JSON", id="not JSON"),
        pytest.param(b"[1]", JSON, 400, "wrong type", id="JSON of another shape"),
        pytest.param(b"[" * 100_000, JSON, 400, "nested", id="deep JSON"),
        pytest.param(b'{"resourceLogs": []}', JSON, 400, "logs", id="logs as traces"),
        pytest.param(b"plain", GZIP, 400, "gzip", id="not gzip"),
        pytest.param(gzip.compress(b"x" * 99)[:-6], GZIP, 400, "gzip", id="cut gzip"),
        pytest.param(b"x\x9c", {"Content-Encoding": "deflate"}, 400, "deflate", id="cut deflate"),
        pytest.param(TOO_MUCH, {}, 413, "--max-request-bytes", id="too large"),
        pytest.param(gzip.compress(TOO_MUCH), GZIP, 413, "smaller", id="too large unpacked"),
        pytest.param(b"", {"Content-Encoding": "br"}, 415, "gzip", id="other compression"),
        pytest.param(b"", {"Content-Type": "text/plain"}, 415, "Content-Type", id="other type"),
    ],
)
def test_a_bad_request_is_refused_for_good_with_a_status(gateway, body, headers, status, advice):
    reply = gateway.post(body, headers=headers)
    is_protobuf = "Content-Type" not in headers
    assert reply.status_code == status
    assert reply.headers["Content-Type"] == (PROTOBUF if is_protobuf else "application/json")
    message = Status.FromString(reply.content).message if is_protobuf else reply.json()["message"]
    assert advice in message
    assert "Retry-After" not in reply.headers


def test_the_size_limit_holds_without_a_content_length(gateway):
    assert gateway.post(iter([TOO_MUCH[:1000], TOO_MUCH[1000:]])).status_code == 413


@pytest.mark.parametrize(("body", "headers"), [(b"", {}), (b"{}", JSON), (b"", JSON)])
def test_an_empty_request_succeeds(gateway, body, headers):
    assert gateway.post(body, headers=headers).status_code == 200


def test_one_bad_span_refuses_its_whole_request(gateway, backend):
    spans, later = run_of(), run_of()
    proto, document = TracesData.FromString(spans_to_proto(spans)), spans_to_json(spans)
    proto.resource_spans[0].scope_spans[0].spans[2].span_id = b""
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][2]["traceId"] = "?"
    assert gateway.post(proto.SerializeToString()).status_code == 400
    assert gateway.post(json.dumps(document), headers=JSON).status_code == 400
    gateway.send(later)
    backend.of(later)
    assert spans[0].trace_id not in {span.trace_id for span in backend.spans}


@pytest.mark.parametrize(
    ("field", "status"),
    [
        ({"kind": "SPAN_KIND_SERVR"}, 400),
        ({"status": {"code": "STATUS_CODE_EROR"}}, 400),
        ({"kind": "SPAN_KIND_SERVER", "status": {"code": "STATUS_CODE_ERROR"}}, 200),
        ({"kind": 99, "fieldFromTheFuture": "NEW_WORD"}, 200),
    ],
)
def test_a_misspelled_enum_is_bad_data(gateway, field, status):
    document = spans_to_json(run_of())
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][2] |= field
    reply = gateway.post(json.dumps(document), headers=JSON)
    assert reply.status_code == status
    if not reply.ok:
        assert reply.json()["message"].endswith("; OTLP/JSON takes an enum's number")
        assert "counts as" not in reply.text


def test_other_routes_say_where_to_post(gateway):
    lost, wrong = gateway.post(b"", "/"), gateway.request("GET", "/v1/traces")
    assert (lost.status_code, wrong.status_code, wrong.headers["Allow"]) == (404, 405, "POST")
    assert "/v1/traces" in Status.FromString(lost.content).message


@pytest.mark.parametrize(
    ("body", "compression", "code"),
    [
        pytest.param(b"\xff\xff\xff", None, "INVALID_ARGUMENT", id="not protobuf"),
        pytest.param(TOO_MUCH, None, "RESOURCE_EXHAUSTED", id="too large"),
        pytest.param(
            TOO_MUCH, grpc.Compression.Gzip, "RESOURCE_EXHAUSTED", id="too large unpacked"
        ),
    ],
)
def test_a_bad_grpc_request_is_refused_for_good(gateway, body, compression, code):
    refusal = export(gateway, body, compression=compression)
    assert refusal.code().name == code
    assert "grpc-status-details-bin" not in dict(refusal.trailing_metadata())


def test_an_empty_grpc_request_succeeds(gateway):
    assert export(gateway, b"") == b""


@pytest.mark.parametrize("signal", ["logs", "metrics"])
@pytest.mark.parametrize("content_type", [PROTOBUF, "application/json"])
def test_logs_and_metrics_pass_through_untouched(gateway, backend, signal, content_type):
    body = LOGS if content_type == PROTOBUF else b'{ "odd":  "spacing" }'
    headers = GZIP | {"Content-Type": content_type}
    reply = gateway.post(gzip.compress(body), f"/v1/{signal}", headers)
    assert (reply.status_code, reply.headers["Content-Type"]) == (200, content_type)
    (post,) = backend.at(f"/v1/{signal}")
    assert (post.body, post.headers["Content-Type"]) == (body, content_type)


def test_the_sender_of_logs_hears_of_a_partial_success(gateway, backend):
    partial = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1})
    backend.script = lambda post: (200, {}, partial.SerializeToString())
    assert gateway.post(LOGS, "/v1/logs").content == partial.SerializeToString()
    assert export(gateway, LOGS, "logs.v1.Logs") == partial.SerializeToString()


@pytest.mark.parametrize(
    ("answer", "status", "code"),
    [(429, 429, "UNAVAILABLE"), (None, 503, "UNAVAILABLE"), (404, 404, "UNIMPLEMENTED")],
)
def test_the_sender_of_logs_hears_of_a_failure(gateway, backend, answer, status, code):
    backend.script = lambda post: (answer, {"Retry-After": "7"}, b"")
    reply = gateway.post(LOGS, "/v1/logs")
    assert reply.status_code == status
    assert reply.headers.get("Retry-After") == ("7" if answer == 429 else None)
    assert export(gateway, LOGS, "logs.v1.Logs").code().name == code
