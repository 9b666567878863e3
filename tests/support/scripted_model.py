"""An OpenAI-compatible chat server on loopback that answers from a script.

    script = [Reply(calls=[("lookup", {"id": 1})]), Fail(429, {"Retry-After": "1"}), "Done."]
    with ScriptedModel(script) as model:
        OpenAI(base_url=model.url, api_key="unused").chat.completions.create(...)
    model.requests[0].body["messages"]

A script is a list, taken in order, or a function from a `Request` to the next entry. An entry is
text, a `Reply`, a `Fail` or a `Hang`. A request past the end of the list gets HTTP 400.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

_call_ids = count()  # Frameworks refuse an id that another model has used in the same run.


@dataclass
class Reply:
    text: str | None = None
    calls: list[tuple[str, dict | str]] = field(default_factory=list)  # (tool, arguments)
    tokens: tuple[int, int] = (100, 10)
    finish_reason: str | None = None


@dataclass
class Fail:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    message: str = "scripted failure"
    body: bytes | None = None  # Sent in place of OpenAI's error object.


@dataclass
class Hang:
    """No answer until `ScriptedModel.release()`, or until the server closes."""

    then: Reply | Fail | str = "late"


@dataclass
class Request:
    path: str
    headers: dict[str, str]  # Names in lower case.
    body: dict


class ScriptedModel:
    def __init__(self, script=()):
        self.requests = []
        self._script = script if callable(script) else list(script)
        self._arrival = threading.Condition()  # Guards `requests` and the script.
        self._released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def release(self):
        """End every hang, present and future."""
        self._released.set()

    def wait_for(self, count, timeout=30):
        """Block until `count` requests have arrived."""
        with self._arrival:
            assert self._arrival.wait_for(lambda: len(self.requests) >= count, timeout)

    def answer(self, request):
        with self._arrival:
            serial = len(self.requests)
            self.requests.append(request)
            self._arrival.notify_all()
        if callable(self._script):
            entry = self._script(request)
        elif serial < len(self._script):
            entry = self._script[serial]
        else:
            entry = Fail(400, message="the script has ended")
        if isinstance(entry, Hang):
            self._released.wait()
            entry = entry.then
        return serial, Reply(entry) if isinstance(entry, str) else entry


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        serial, entry = self.server.model.answer(Request(self.path, headers, body))
        if isinstance(entry, Fail):
            error = json.dumps({"error": {"message": entry.message, "type": "scripted"}}).encode()
            self._send(entry.status, error if entry.body is None else entry.body, entry.headers)
            return
        completion = _completion(entry, serial, body.get("model"))
        if body.get("stream"):
            self._send(200, _as_stream(completion), {"Content-Type": "text/event-stream"})
        else:
            self._send(200, json.dumps(completion).encode(), {})

    def _send(self, status, payload, headers):
        standard = {"Content-Type": "application/json", "Content-Length": str(len(payload))}
        with suppress(ConnectionError):  # A client that gave up on a hang has left.
            self.send_response(status)
            for name, value in (standard | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *arguments):
        pass


def _completion(reply, serial, model):
    message = {"role": "assistant", "content": reply.text}
    for index, (name, arguments) in enumerate(reply.calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        function = {"name": name, "arguments": text}
        call = {"index": index, "id": f"call_{next(_call_ids)}", "type": "function"}
        message.setdefault("tool_calls", []).append(call | {"function": function})
    finish_reason = reply.finish_reason or ("tool_calls" if reply.calls else "stop")
    heard, said = reply.tokens
    return {
        "id": f"chatcmpl-{serial}",
        "object": "chat.completion",
        "created": 1_750_000_000,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": heard, "completion_tokens": said, "total_tokens": heard + said},
    }


def _as_stream(completion):
    (choice,) = completion["choices"]
    base = completion | {"object": "chat.completion.chunk", "usage": None}
    chunks = [
        base | {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]},
        base | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        base | {"choices": [], "usage": completion["usage"]},
    ]
    lines = [*map(json.dumps, chunks), "[DONE]"]
    return "".join(f"data: {line}\n\n" for line in lines).encode()
