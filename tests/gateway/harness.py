"""A real `serve` process, and a backend whose answers a test can script."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from http.server import ThreadingHTTPServer

import grpc
import requests
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution.demo.app import new_provider, play
from otel_attribution.ingest.sdk import from_sdk
from otel_attribution.otlp import spans_to_proto
from tests.support.receiver import PostHandler, _Receiver
from tests.support.spans import EPOCH_NS, agent, llm, tool

PROTOBUF = "application/x-protobuf"
PATIENCE_SECONDS = 60


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


def run_of(error=None, padding=0):
    """A run of three spans, root first. With `error`, its tool fails and so does the run."""
    run_root = agent("support", task="Where is my order?", error=error)
    ask = llm(run_root, "Where is my order?", calls={"lookup": {"id": 1}}, tokens=(100, 10))
    return [
        run_root,
        ask,
        tool(run_root, "lookup", {"id": 1}, "shipped" + " ." * padding, error=error),
    ]


def span_ids(spans):
    return sorted(span.span_id for span in spans)


@dataclass
class Post:
    path: str
    headers: object
    body: bytes


class Backend(_Receiver):
    """`script(post)` may return (status, headers, body). Until `start`, connections are refused."""

    def __init__(self, tls=None):
        super().__init__()
        self.posts = []
        self.script = lambda post: None
        self._is_serving = False
        backend = self

        class Handler(PostHandler):
            def answer(self, body):
                return backend._answer(Post(self.path, self.headers, body))

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._server.server_bind()
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}/v1/traces"

    def start(self):
        self._server.server_activate()
        self._is_serving = True
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def close(self):
        if self._is_serving:
            self._server.shutdown()
        self._server.server_close()

    def of(self, spans):
        """Wait for these spans, and give all that has arrived of their traces."""
        wanted, traces = set(span_ids(spans)), {span.trace_id for span in spans}
        eventually(lambda: wanted <= set(span_ids(self.spans)))
        return [span for span in self.spans if span.trace_id in traces]

    def named_in(self, trace_id, name):
        wanted = trace_id, name
        return eventually(lambda: [s for s in self.spans if (s.trace_id, s.name) == wanted])[0]

    def at(self, path):
        return [post for post in self.posts if post.path == path]

    def _answer(self, post):
        self.posts.append(post)
        if scripted := self.script(post):
            return scripted
        if post.path == "/v1/traces":
            self._accept(ExportTraceServiceRequest.FromString(post.body))
        return 200, {}, b""


class Gateway:
    def __init__(self, forward, *arguments, **variables):
        own = {k: v for k, v in os.environ.items() if not k.startswith("OTEL_")}
        command = [sys.executable, "-m", "otel_attribution", "serve", "--http", "127.0.0.1:0"]
        self.process = subprocess.Popen(
            [*command, "--forward", forward, *map(str, arguments)],
            env=own | {"no_proxy": "*"} | {k: str(v) for k, v in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log = ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        self.process.stdout.close()

    @property
    def url(self):
        return self.said(r"listening: (https?://[\d.:]+)")[1]

    @property
    def grpc(self):
        return self.said(r"gRPC on ([\d.:]+)")[1]

    def said(self, pattern):
        eventually(lambda: re.search(pattern, self.log) or not self._reader.is_alive())
        found = re.search(pattern, self.log)
        assert found, self.log
        return found

    def post(self, body, path="/v1/traces", headers=None, **options):
        headers = {"Content-Type": PROTOBUF} | (headers or {})
        return self.request("POST", path, data=body, headers=headers, **options)

    def send(self, spans, **options):
        return self.post(spans_to_proto(spans), **options)

    def request(self, method, path, **options):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, timeout=PATIENCE_SECONDS, **options)

    def terminate(self):
        self.said("listening")
        self.process.send_signal(signal.SIGTERM)
        self.said("draining")

    def wait(self):
        self._reader.join(PATIENCE_SECONDS)
        return self.process.wait(PATIENCE_SECONDS)

    def drain(self):
        self.terminate()
        assert self.wait() == 0, self.log

    def _read(self):
        for line in self.process.stdout:
            self.log += line


def export(gateway, body, service="trace.v1.Trace", ca=None, **options):
    """Call over gRPC. Gives the reply's bytes, or the error."""
    direct = [("grpc.enable_http_proxy", 0)]
    if ca:
        trust = grpc.ssl_channel_credentials(ca.read_bytes())
        channel = grpc.secure_channel(gateway.grpc, trust, direct)
    else:
        channel = grpc.insecure_channel(gateway.grpc, direct)
    with channel:
        call = channel.unary_unary(f"/opentelemetry.proto.collector.{service}Service/Export")
        try:
            return call(body, timeout=PATIENCE_SECONDS, **options)
        except grpc.RpcError as error:
            return error


def demo_spans(scenarios):
    exporter = InMemorySpanExporter()
    tracer = new_provider(SimpleSpanProcessor(exporter), seed=0).get_tracer("demo")
    for seed, scenario in enumerate(scenarios):
        play(tracer, scenario, seed, end_ns=EPOCH_NS)
    return [from_sdk(span) for span in exporter.get_finished_spans()]
