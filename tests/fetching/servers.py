"""Stand-ins for the query APIs, written from each server's source, with its traps."""

import base64
import json
import random
import threading
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from otel_attribution.otlp import spans_to_json

NO_ROUTE = 404, b"404 page not found\n"


@dataclass
class Request:
    path: str
    lists: dict
    headers: object

    def __getitem__(self, name):
        return self.lists[name][0]


class Server:
    """`script(request)` may answer first, with (status, body) or (status, body, headers)."""

    def __init__(self, spans=()):
        self.requests = []
        self.script = lambda request: None
        self.traces = defaultdict(list)
        for span in spans:
            self.traces[span.trace_id].append(span)
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                server.requests.append(
                    request := Request(url.path, parse_qs(url.query), self.headers)
                )
                status, body, *headers = server.script(request) or server.answer(request)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response_only(status)
                for header in ({"Content-Length": len(body)} | dict(*headers)).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        return NO_ROUTE

    def matching(self, start_ns, end_ns, service=None):
        return [
            spans
            for spans in self.traces.values()
            if any(
                start_ns <= span.start_ns <= end_ns and service in (None, service_of(span))
                for span in spans
            )
        ]


def service_of(span):
    return span.resource.attributes["service.name"]


def nanoseconds(text):
    return round(datetime.fromisoformat(text).timestamp() * 10**6) * 1000


class JaegerV3(Server):
    """Has no v1 API, as after 2.20, and ignores attributes, as before 2.19."""

    option = "--jaeger"

    def answer(self, request):
        if request.path == "/api/v3/services":
            return 200, {"services": [service_of(spans[0]) for spans in self.traces.values()]}
        if request.path != "/api/v3/traces":
            return 200, b"<!doctype html>"  # Its UI.
        start, end = (nanoseconds(request[f"query.start_time_{end}"]) for end in ("min", "max"))
        if start >= end:
            return 400, {"error": {"httpCode": 400, "message": "min must be before max"}}
        found = self.matching(start, end, request["query.service_name"])
        found = found[: int(request["query.num_traces"])]
        if not found:
            return 404, {"error": {"httpCode": 404, "message": "No traces found"}}
        return 200, {"result": spans_to_json(span for spans in found for span in spans)}


class Tempo(Server):
    option = "--tempo"
    longest_seconds = 168 * 3600

    def answer(self, request):
        if request.path == "/api/search":
            return self._search(request)
        route, _, trace_id = request.path.rpartition("/")
        if route != "/api/v2/traces":
            return NO_ROUTE
        return 200, {"trace": self.document(trace_id) if trace_id in self.traces else {}}

    def document(self, trace_id):
        document = spans_to_json(self.traces[trace_id])
        for batch in document["resourceSpans"]:
            for span in (span for scope in batch["scopeSpans"] for span in scope["spans"]):
                for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                    span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
                span["kind"] = "SPAN_KIND_INTERNAL"
        return document

    def _search(self, request):
        start, end = int(request["start"]), int(request["end"])
        if end <= start:
            return 400, b"http parameter start must be before end"
        if end - start > self.longest_seconds:
            return 400, b"range specified by start and end exceeds 24h0m0s. received start=..."
        _, _, condition = request["q"].partition("resource.service.name = ")
        service = json.JSONDecoder().raw_decode(condition)[0] if condition else None
        found = self.matching(start * 10**9, end * 10**9, service)
        random.Random(start).shuffle(found)
        ids = [spans[0].trace_id.lstrip("0") for spans in found[: int(request["limit"])]]
        return 200, {"metrics": {}} | ({"traces": [{"traceID": i} for i in ids]} if ids else {})


class Phoenix(Server):
    """Its projects are the spans' services."""

    option = "--phoenix"

    def answer(self, request):
        names = sorted({service_of(spans[0]) for spans in self.traces.values()})
        ids = {
            base64.b64encode(f"Project:{n}".encode()).decode(): name for n, name in enumerate(names)
        }
        match unquote(request.path).split("/"):
            case ["", "v1", "projects"]:
                return self._page(request, [{"id": i, "name": name} for i, name in ids.items()])
            case ["", "v1", "projects", project, _] if ids.get(project, project) not in names:
                return 404, f"Project with name {project} not found".encode()
            case ["", "v1", "projects", project, "traces"]:
                start, end = (nanoseconds(request[f"{end}_time"]) for end in ("start", "end"))
                tops = [spans[0] for spans in self.matching(start, end, ids.get(project, project))]
                tops.sort(key=lambda span: -span.start_ns)
                rows = [{"trace_id": s.trace_id, "start_time": _iso(s.start_ns)} for s in tops]
                return self._page(request, rows)
            case ["", "v1", "projects", _, "spans"]:
                spans = [span for each in request.lists["trace_id"] for span in self.traces[each]]
                spans.sort(key=lambda span: span.name)  # So that a page ends within a trace.
                return self._page(request, list(map(_phoenix_span, spans)))
        return NO_ROUTE

    def _page(self, request, rows):
        start = int(request.lists.get("cursor", [0])[0])
        end = start + min(int(request.lists.get("limit", [100])[0]), 70)
        return 200, {"data": rows[start:end], "next_cursor": str(end) if rows[end:] else None}


def _iso(time_ns):
    return datetime.fromtimestamp(time_ns / 1e9, UTC).isoformat()


def _phoenix_span(span):
    return {
        "name": span.name,
        "context": {"trace_id": span.trace_id, "span_id": span.span_id},
        "span_kind": "UNKNOWN",
        "parent_id": span.parent_id,
        "start_time": _iso(span.start_ns),
        "end_time": _iso(span.end_ns),
        "status_code": "UNSET",
        "attributes": span.attributes,
    }
