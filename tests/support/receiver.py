"""Loopback OTLP receivers, over HTTP and gRPC, for the real exporters to send to.

    with HttpReceiver() as receiver:
        provider.add_span_processor(AttributionSpanProcessor(receiver.exporter()))
        ...
        spans = receiver.wait_for(3)

Spans are decoded here, not by the product, so that a test does not check it against itself.
"""

import gzip
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)


@dataclass
class ReceivedSpan:
    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    attributes: dict
    resource: dict
    proto: object


def _value(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(each) for each in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None


def _attributes(pairs):
    return {pair.key: _value(pair.value) for pair in pairs}


class _Receiver:
    """`spans` is in order of arrival. Clear `responding` to hang; set `refusing` to fail."""

    def __init__(self):
        self.spans = []
        self.request_bytes = []
        self.refusing = False
        self.responding = threading.Event()
        self.responding.set()
        self._changed = threading.Condition()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.responding.set()
        self.close()

    def wait_for(self, count, timeout_seconds=20):
        with self._changed:
            arrived = self._changed.wait_for(lambda: len(self.spans) >= count, timeout_seconds)
            assert arrived, f"{len(self.spans)} of {count} spans arrived"
            return list(self.spans)

    def _accept(self, request):
        self.responding.wait()
        if self.refusing:
            return False
        spans = [
            ReceivedSpan(
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex() or None,
                span.name,
                _attributes(span.attributes),
                _attributes(group.resource.attributes),
                span,
            )
            for group in request.resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]
        with self._changed:
            self.spans += spans
            self.request_bytes.append(request.ByteSize())
            self._changed.notify_all()
        return True


class PostHandler(BaseHTTPRequestHandler):
    """A subclass's `answer(body)` gives (status, headers, body). A status of None hangs up."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        status, headers, reply = self.answer(body)
        if status is None:
            self.close_connection = True
            return
        self.send_response(status)
        usual = {"Content-Type": "application/x-protobuf", "Content-Length": len(reply)}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


class HttpReceiver(_Receiver):
    """Takes protobuf at `endpoint`, with keep-alive. `clients` has each request's port."""

    def __init__(self):
        super().__init__()
        self.clients = []
        self.headers = []
        receiver = self

        class Handler(PostHandler):
            def answer(self, body):
                receiver.clients.append(self.client_address[1])
                receiver.headers.append(self.headers)
                if self.path != "/v1/traces":
                    return 404, {}, b""
                accepted = receiver._accept(ExportTraceServiceRequest.FromString(body))
                return 200 if accepted else 400, {}, b""  # The exporters do not retry a 400.

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.endpoint = f"http://127.0.0.1:{self.port}/v1/traces"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def exporter(self, **options):
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        return OTLPSpanExporter(endpoint=self.endpoint, **options)

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class GrpcReceiver(_Receiver):
    """Keeps gRPC's default limit of 4 MiB a message."""

    def __init__(self):
        import grpc
        from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

        super().__init__()
        receiver = self

        class Servicer(service.TraceServiceServicer):
            def Export(self, request, context):
                if not receiver._accept(request):
                    context.abort(grpc.StatusCode.INVALID_ARGUMENT, "refused")
                return ExportTraceServiceResponse()

        self._server = grpc.server(ThreadPoolExecutor(4))
        service.add_TraceServiceServicer_to_server(Servicer(), self._server)
        self.port = self._server.add_insecure_port("127.0.0.1:0")
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self._server.start()

    def exporter(self, **options):
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

        return OTLPSpanExporter(endpoint=self.endpoint, insecure=True, **options)

    def close(self):
        self._server.stop(None).wait()
