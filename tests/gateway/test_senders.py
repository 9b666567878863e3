"""The SDK's own exporters as senders."""

import ssl
import zlib
from collections import Counter

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.propagate import extract, inject
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind

from otel_attribution import analyze
from otel_attribution.demo.pipeline import BUNDLE
from otel_attribution.demo.script import FAULTS, HEALTHY
from otel_attribution.exporters.otlp_file import write_spans
from otel_attribution.schemas import attributes as names
from tests.gateway.harness import Backend, Gateway, demo_spans, export, run_of, span_ids

AGENT = {"gen_ai.operation.name": "invoke_agent"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "charge_card"}


def service(name, exporter):
    provider = TracerProvider(resource=Resource({"service.name": name}), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def fail_across(front, back):
    """An agent in one service asks an agent in another, whose tool fails them both."""
    caller, callee, carrier = front.get_tracer("app"), back.get_tracer("app"), {}
    with (
        caller.start_as_current_span("desk", attributes=AGENT | {"gen_ai.agent.name": "desk"}),
        caller.start_as_current_span("POST", kind=SpanKind.CLIENT),
    ):
        inject(carrier)
        with (
            callee.start_as_current_span("POST /pay", extract(carrier), SpanKind.SERVER),
            callee.start_as_current_span("pay", attributes=AGENT | {"gen_ai.agent.name": "pay"}),
            callee.start_as_current_span("charge_card", attributes=TOOL),
        ):
            raise TimeoutError("the bank did not answer")


def assert_joined(gateway, backend, http_exporter, grpc_exporter):
    front, back = service("front", http_exporter), service("back", grpc_exporter)
    with pytest.raises(TimeoutError):
        fail_across(front, back)
    back.shutdown()
    front.shutdown()
    gateway.drain()
    spans = {span.name: span for span in backend.spans}
    assert Counter(span.resource["service.name"] for span in backend.spans) == Counter(
        front=2, back=3
    )
    verdict = spans["desk"].attributes
    assert (verdict[names.TRACE_ANOMALOUS], verdict[names.TRACE_STATUS]) == (True, "complete")
    assert verdict[names.ROOT_CAUSE_SPAN_ID] == spans["charge_card"].span_id
    assert verdict[names.ROOT_CAUSE_AGENT] == "pay"


def test_a_cause_is_found_in_another_service_that_speaks_another_protocol(own):
    backend = own(Backend().start())
    gateway = own(Gateway(backend.url, "--grpc", "127.0.0.1:0"))
    assert_joined(
        gateway,
        backend,
        over_http.OTLPSpanExporter(gateway.url + "/v1/traces", compression=Compression.Gzip),
        over_grpc.OTLPSpanExporter(gateway.grpc, insecure=True, compression=grpc.Compression.Gzip),
    )


def test_tls_and_secrets_on_both_sides(own, certificate, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # They beat the exporter's own setting.
        monkeypatch.delenv(name, raising=False)
    cert, key = certificate
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    backend = own(Backend(context).start())
    gateway = own(
        Gateway(
            backend.url.replace("//", "//me:secret-1@"),
            *("--grpc", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", key),
            OTEL_ATTRIBUTION_GATEWAY_TOKEN="secret-2",
            OTEL_EXPORTER_OTLP_HEADERS="x-api-key=secret-3",
            OTEL_EXPORTER_OTLP_CERTIFICATE=cert,
            OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        )
    )
    assert gateway.request("GET", "/healthz", verify=cert).json()["status"] == "ok"
    for wrong in ("", "Bearer", "Bearer secret-4", "Basic secret-2", "Bearer sécret"):
        reply = gateway.send(run_of(), headers={"Authorization": wrong}, verify=cert)
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert gateway.post(b"", "/v1/logs", verify=cert).status_code == 401
    assert export(gateway, b"", ca=cert).code().name == "UNAUTHENTICATED"
    too_long = {"Authorization": "Bearer secret-2" + " x" * 9000}
    assert gateway.post(b"", headers=too_long, verify=cert).status_code == 400
    token = {"authorization": "Bearer secret-2"}
    trust = grpc.ssl_channel_credentials(cert.read_bytes())
    assert_joined(
        gateway,
        backend,
        over_http.OTLPSpanExporter(gateway.url + "/v1/traces", str(cert), headers=token),
        over_grpc.OTLPSpanExporter(gateway.grpc, False, trust, headers=token),
    )
    sent = backend.posts[0].headers
    assert (sent["x-api-key"], sent["Authorization"]) == ("secret-3", "Basic bWU6c2VjcmV0LTE=")
    assert sent["Content-Encoding"] == "gzip"
    assert "secret-" not in gateway.log


def test_the_sdks_metrics_pass_through_over_grpc(gateway, backend):
    reader = PeriodicExportingMetricReader(OTLPMetricExporter(gateway.grpc, insecure=True))
    provider = MeterProvider([reader], shutdown_on_exit=False)
    provider.get_meter("app").create_counter("orders.shipped").add(1)
    provider.shutdown()
    assert b"orders.shipped" in backend.at("/v1/metrics")[0].body


def test_two_replicas_fed_by_trace_id_agree_with_one_and_with_analyze(own, tmp_path):
    spans = demo_spans([*[HEALTHY] * 9, *FAULTS])
    alone, together = own(Backend().start()), own(Backend().start())
    one, *two = (own(Gateway(each.url, "--model", BUNDLE)) for each in (alone, together, together))
    shares = [[s for s in spans if zlib.crc32(s.trace_id.encode()) % 2 == n] for n in range(2)]
    assert all(gateway.url for gateway in (one, *two))
    for part in range(3):  # Every trace is spread over three requests.
        one.send(spans[part::3]).raise_for_status()
        for replica, share in zip(two, shares, strict=True):
            replica.send(share[::-1][part::3]).raise_for_status()
    for gateway in (one, *two):
        gateway.drain()
    assert all(shares)
    assert span_ids(alone.spans) == span_ids(together.spans) == span_ids(spans)
    said = {span.span_id: span.attributes for span in alone.spans}
    assert said == {span.span_id: span.attributes for span in together.spans}
    with (file := tmp_path / "runs.jsonl").open("w") as stream:
        write_spans(stream, spans)
    reports = analyze(file, BUNDLE)
    assert any(report.anomalous for report in reports)
    for report in reports:
        assert said[report.runs[0].span_id][names.TRACE_ANOMALOUS] == report.anomalous
        assert all(said[step.span_id][names.SCORE] == step.score for step in report.steps)
