"""`--endpoint` and `--forward` agree with the OTLP specification and with other receivers."""

import json
import socket
import ssl
import zlib
from contextlib import closing

import pytest
from google.rpc.status_pb2 import Status

from otel_attribution._internal.errors import AttributionError
from otel_attribution.otlp import spans_to_proto, variables
from otel_attribution.otlp.client import OtlpClient
from tests.backends.programs import request
from tests.cli.test_endpoint import answering, send
from tests.gateway.harness import Backend, Gateway, eventually
from tests.support.spans import span

NOT_FOUND = 404, {}, b""
PROTOBUF = {"Content-Type": "application/x-protobuf"}


@pytest.fixture
def mtls_backend(own, certificate, monkeypatch):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate[0])
    context.load_cert_chain(*certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(certificate[0]))
    return own(Backend(context).start())


def only_at(own, path, elsewhere=NOT_FOUND):
    backend = own(Backend().start())
    backend.script = lambda post: None if post.path == path else elsewhere
    return backend, backend.url.removesuffix("/v1/traces")


def paths(backend):
    return [post.path for post in backend.posts]


@pytest.mark.parametrize("prefix", ["OTEL_EXPORTER_OTLP", "OTEL_EXPORTER_OTLP_TRACES"])
def test_a_client_certificate_is_presented(mtls_backend, certificate, monkeypatch, prefix):
    with closing(OtlpClient(mtls_backend.url)) as anonymous:
        assert anonymous.post(b"").network_failure
    monkeypatch.setenv(f"{prefix}_CLIENT_CERTIFICATE", str(certificate[0]))
    monkeypatch.setenv(f"{prefix}_CLIENT_KEY", str(certificate[1]))
    send(mtls_backend.url)
    assert len(mtls_backend.spans) == 4


def test_the_gateway_forwards_over_mtls_to_a_whole_url(own, mtls_backend, certificate):
    mtls_backend.script = lambda post: None if post.path == "/v2/trace/otlp" else NOT_FOUND
    gateway = own(
        Gateway(
            mtls_backend.url.replace("/v1/traces", "/v2/trace/otlp"),
            "--max-hold-seconds",
            0.5,
            OTEL_EXPORTER_OTLP_CERTIFICATE=str(certificate[0]),
            OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE=str(certificate[0]),
            OTEL_EXPORTER_OTLP_CLIENT_KEY=str(certificate[1]),
        )
    )
    logs = request("POST", f"{gateway.url}/v1/logs", data=b"", headers=PROTOBUF)
    request("POST", f"{gateway.url}/v1/traces", data=spans_to_proto([span("a")]), headers=PROTOBUF)

    [post] = eventually(lambda: mtls_backend.at("/v2/trace/otlp"))
    assert post.body
    assert logs.status_code == 404  # Logs are not sent to the URL for traces.


@pytest.mark.parametrize("name", ["CLIENT_CERTIFICATE", "CLIENT_KEY"])
def test_half_of_a_key_pair_is_refused_at_construction(certificate, monkeypatch, name):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(certificate[name == "CLIENT_KEY"]))
    with pytest.raises(AttributionError, match="CLIENT_CERTIFICATE with OTEL_EXPORTER_OTLP_CLIENT"):
        OtlpClient("https://127.0.0.1")


def test_the_timeout_ends_a_request(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "200")
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(AttributionError, match="raise OTEL_EXPORTER_OTLP_TIMEOUT"),
    ):
        send(f"http://127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("", 30), ("10000", 10), ("10", 10), ("0.5", 0.5), ("0", 86_400), ("-1", 30), ("1m", 30)],
)
def test_the_timeout_is_in_milliseconds_or_in_pythons_seconds(monkeypatch, caplog, text, seconds):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", text)
    assert variables.timeout_seconds("traces") == seconds
    assert ("OTEL_EXPORTER_OTLP_TIMEOUT is ignored" in caplog.text) is (text in ("-1", "1m"))


@pytest.mark.parametrize(("compression", "window_bits"), [("gzip", 31), ("deflate", 15)])
def test_requests_are_compressed(monkeypatch, compression, window_bits):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    spans = [span("a")]
    with answering((200, {}, b"")) as (url, bodies):
        send(url, spans)
    assert zlib.decompress(bodies[0], window_bits) == spans_to_proto(spans)


def test_a_base_url_with_a_path_is_still_a_base(own):
    backend, origin = only_at(own, "/otlp/v1/traces")
    send(f"{origin}/otlp")
    assert paths(backend) == ["/otlp/v1/traces"]


@pytest.mark.parametrize("status", [400, 401, 403, 404, 503])
def test_a_whole_url_is_found_once_and_kept(own, status):
    backend, origin = only_at(own, "/v2/trace/otlp", (status, {}, b""))
    send(f"{origin}/v2/trace/otlp", [span("a")], [span("b")], max_request_bytes=1)
    assert paths(backend) == ["/v2/trace/otlp/v1/traces", "/v2/trace/otlp", "/v2/trace/otlp"]


@pytest.mark.parametrize(
    ("statuses", "message"),
    [
        ((401, 404), "{0}/v1/traces: it answered 401 Unauthorized; put"),
        ((404, 401), "{0}: it answered 401 Unauthorized; put"),
        ((403, 400), "{0}/v1/traces: it answered 403 Forbidden; {0} answered 400 Bad Request;"),
    ],
)
def test_a_refusal_names_the_url_that_gave_it(statuses, message):
    with answering(*((status, {}, b"") for status in statuses)) as (url, _):
        url = url.removesuffix("/v1/traces") + "/otlp"
        with pytest.raises(AttributionError) as raised:
            send(url)
    assert message.format(url) in str(raised.value)


def test_a_page_that_accepts_anything_does_not_replace_a_base_that_refused_once():
    with answering((400, {}, b""), (200, {}, b"OK"), (200, {}, b"")) as (url, _):
        base = url.removesuffix("/v1/traces") + "/otlp"
        with closing(OtlpClient(base)) as client:
            client.post(b"")
            client.post(b"")
    assert client.shown_url == f"{base}/v1/traces"


def test_the_url_in_the_variable_for_traces_is_whole(own, monkeypatch):
    backend, origin = only_at(own, "/v2/trace/otlp")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{origin}/v2/trace/otlp")
    send(f"{origin}/v2/trace/otlp")
    assert paths(backend) == ["/v2/trace/otlp"]


@pytest.mark.parametrize(
    ("content_type", "encode"),
    [
        ("application/x-protobuf", lambda text: Status(code=3, message=text).SerializeToString()),
        ("application/json", lambda text: json.dumps({"code": 3, "message": text}).encode()),
        ("text/plain; charset=utf-8", str.encode),
    ],
)
def test_the_reason_for_a_refusal_is_shown_without_the_key(monkeypatch, content_type, encode):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20key-123")
    reply = 400, {"Content-Type": content_type}, encode("key-123 has no\nproject \x1b[2J")
    with answering(reply) as (url, _), pytest.raises(AttributionError) as raised:
        send(url)
    assert str(raised.value).endswith(r'400 Bad Request ("[hidden] has no project \x1b[2J")')


@pytest.mark.parametrize("body", [b"[]", b"{}", b"<html>", b"\xff"])
@pytest.mark.parametrize("content_type", ["application/json", "text/html"])
def test_a_refusal_in_another_form_has_no_reason(content_type, body):
    with (
        answering((400, {"Content-Type": content_type}, body)) as (url, _),
        pytest.raises(AttributionError, match="400 Bad Request; check that"),
    ):
        send(url)
