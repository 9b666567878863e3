import socket
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_attribution._internal.errors import AttributionError
from otel_attribution.otlp.sender import OtlpSender
from tests.support.receiver import HttpReceiver
from tests.support.spans import span
from tests.support.trace_files import healthy_run, ids

OK = (200, {}, b"")


@contextmanager
def answering(*replies):
    """A server that gives these (status, headers, body) in turn. Yields its URL and the bodies."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, headers, body = replies[len(bodies)]
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", bodies
        finally:
            server.shutdown()


def send(url, *traces, sleep=pytest.fail, **options):
    with closing(OtlpSender(url, sleep=sleep, **options)) as sender:
        for spans in traces or [healthy_run()]:
            sender.add(spans)
        sender.flush()


@pytest.mark.parametrize("ending", ["", "/", "/v1/traces", "/v1/traces/"])
def test_a_base_url_or_a_whole_one_will_do(ending):
    with HttpReceiver() as receiver:
        send(f"http://127.0.0.1:{receiver.port}{ending}")
    assert len(receiver.spans) == 4


@pytest.mark.parametrize("url", ["localhost:4318", "", "ftp://localhost", "http://localhost:port"])
def test_a_bad_url_is_refused_at_construction(url):
    with pytest.raises(AttributionError, match="not an HTTP URL"):
        OtlpSender(url)


def test_requests_are_bounded_by_bytes_and_small_traces_share_one():
    top = span("top")
    long = [span("step", top, {"text": "x" * 3000}) for _ in range(20)]
    huge = [span("huge", top, {"text": "x" * 50_000})]
    short = [[span("ping")] for _ in range(30)]
    with HttpReceiver() as receiver:
        send(receiver.endpoint, long, huge, *short, max_request_bytes=10_000)
    assert ids(receiver.spans) == ids(long + huge + [one for (one,) in short])
    assert sum(size > 10_000 for size in receiver.request_bytes) == 1
    assert len(receiver.request_bytes) < 14


def test_headers_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20YTpi==, x-team = a b,")
    with HttpReceiver() as receiver:
        send(receiver.endpoint)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-team=traces")
        send(receiver.endpoint)
    general, specific = receiver.headers
    assert (general["authorization"], general["x-team"]) == ("Basic YTpi==", "a b")
    assert (specific["authorization"], specific["x-team"]) == (None, "traces")


@pytest.mark.parametrize("headers", ["secret", "a=secret%0Ab: c"])
def test_malformed_headers_are_refused_without_being_shown(monkeypatch, headers):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", headers)
    with HttpReceiver() as receiver, pytest.raises(AttributionError, match="malformed") as raised:
        OtlpSender(receiver.endpoint)
    assert "secret" not in str(raised.value)


def test_a_busy_receiver_is_retried_with_backoff_or_when_it_says():
    waits = []
    replies = (503, {}, b""), (502, {}, b""), (429, {"Retry-After": "7"}, b""), (200, {}, b"{}")
    with answering(*replies) as (url, bodies):
        send(url, sleep=waits.append)
    assert waits == [pytest.approx(0.5, rel=0.21), pytest.approx(1, rel=0.21), 7]
    assert bodies == bodies[:1] * 4


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ((400, {}, b""), "answered 400"),
        ((500, {}, b""), "answered 500"),
        ((401, {}, b""), "OTEL_EXPORTER_OTLP_HEADERS"),
        ((302, {"Location": "/login"}, b""), "answered 302"),
        ((200, {}, b"<!DOCTYPE html><html>"), "a web page"),
        ((503, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, b""), "try again later"),
    ],
)
def test_other_failures_are_not_retried_and_hide_credentials(reply, problem):
    with answering(reply) as (url, _), pytest.raises(AttributionError, match=problem) as raised:
        send(url.replace("//", "//me:secret@") + "?key=secret")
    assert "secret" not in str(raised.value)


def test_rejected_spans_are_reported_after_the_rest_are_sent():
    partial = ExportTraceServiceResponse()
    partial.partial_success.rejected_spans, partial.partial_success.error_message = 1, "too old"
    with (
        answering((200, {}, partial.SerializeToString()), OK) as (url, bodies),
        pytest.raises(AttributionError, match="rejected 1 of the spans: too old"),
    ):
        send(url, [span("a")], [span("b")], max_request_bytes=1)
    assert len(bodies) == 2


def test_a_receiver_that_is_down_is_retried_and_then_named():
    waits = []
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        with pytest.raises(AttributionError, match=f"{url}/v1/traces: the connection failed"):
            send(url, sleep=waits.append)
    assert len(waits) == 4
