"""Send spans to an OTLP/HTTP endpoint as protobuf, and say so if any did not arrive."""

import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from email.utils import mktime_tz, parsedate_tz
from http.client import responses
from urllib.parse import unquote, urlsplit

import requests
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_attribution._internal.errors import AttributionError
from otel_attribution.otlp import spans_to_proto
from otel_attribution.schemas.span import Span

# nginx's default limit, and a quarter of gRPC's, which a Collector may use for its next hop.
MAX_REQUEST_BYTES = 2**20
PROTOBUF = "application/x-protobuf"
RETRYABLE = {429, 502, 503, 504}  # OTLP forbids retrying any other status.
MAX_RETRY_AFTER_SECONDS = 60
_TIMEOUTS_SECONDS = (5, 30)  # To connect, and to hear back.
_BACKOFF_SECONDS = (0.5, 1, 2, 4)
_CHECK_URL = "check that it is an OTLP/HTTP receiver, usually on port 4318"
_CURES = {
    401: "put its credentials in OTEL_EXPORTER_OTLP_HEADERS",
    403: "check the credentials in OTEL_EXPORTER_OTLP_HEADERS",
    413: "raise its limit on the size of a request",
    **dict.fromkeys(RETRYABLE, "try again later"),
}
TLS_FAILED = "TLS failed; use http://, or name its CA file in OTEL_EXPORTER_OTLP_CERTIFICATE"
CONNECTION_FAILED = f"the connection failed; {_CHECK_URL}"


class _TransientError(Exception):
    def __init__(self, problem: str, wait_seconds: float | None = None) -> None:
        super().__init__(problem)
        self.wait_seconds = wait_seconds


class OtlpSender:
    """`add` spans, then `flush`. Either raises `AttributionError` on failure. For one thread."""

    def __init__(
        self,
        url: str,
        max_request_bytes: int = MAX_REQUEST_BYTES,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._url, self.shown_url = signal_url(url)
        self.sent_spans = 0
        self._max_bytes = max_request_bytes
        self._sleep = sleep
        self._body = bytearray()
        self._body_spans = 0
        self._rejected_spans = 0
        self._rejection = ""
        self._session = requests.Session()
        self._session.headers.update({**otlp_headers(), "content-type": PROTOBUF})

    def add(self, spans: Sequence[Span]) -> None:
        """Queue spans, sending whenever a request is full. An oversized span goes alone."""
        for piece, count in self._pieces(spans):
            if len(self._body) + len(piece) > self._max_bytes:
                self._send_body()
            self._body += piece
            self._body_spans += count

    def flush(self) -> None:
        self._send_body()
        rejected, self._rejected_spans = self._rejected_spans, 0
        if rejected:
            reason = self._rejection or "see its log"
            raise AttributionError(f"{self.shown_url} rejected {rejected} of the spans: {reason}")

    def close(self) -> None:
        self._session.close()

    def _pieces(self, spans: Sequence[Span]) -> Iterator[tuple[bytes, int]]:
        encoded = spans_to_proto(spans)
        if len(encoded) <= self._max_bytes or len(spans) == 1:
            yield encoded, len(spans)
            return
        size = max(len(spans) // (len(encoded) // self._max_bytes + 1), 1)
        for start in range(0, len(spans), size):
            yield from self._pieces(spans[start : start + size])

    def _send_body(self) -> None:
        body, count = bytes(self._body), self._body_spans
        self._body, self._body_spans = bytearray(), 0
        if not count:
            return
        try:
            rejected = self._count_rejected(self._post_with_retries(body))
        except (AttributionError, _TransientError) as error:
            progress = f" ({self.sent_spans} spans had been sent)" if self.sent_spans else ""
            raise AttributionError(f"cannot send to {self.shown_url}: {error}{progress}") from None
        self.sent_spans += count - rejected

    def _post_with_retries(self, body: bytes) -> bytes:
        for backoff in _BACKOFF_SECONDS:
            try:
                return self._post(body)
            except _TransientError as error:
                wait = max(error.wait_seconds or 0, backoff * random.uniform(0.8, 1.2))
                if wait > MAX_RETRY_AFTER_SECONDS:
                    raise
                self._sleep(wait)
        return self._post(body)

    def _post(self, body: bytes) -> bytes:
        try:
            # Following a redirect would turn the POST into a GET, and lose the spans.
            reply = self._session.post(
                self._url,
                body,
                timeout=_TIMEOUTS_SECONDS,
                allow_redirects=False,
                verify=otlp_setting("CERTIFICATE") or True,
            )
        except requests.exceptions.SSLError:
            raise AttributionError(TLS_FAILED) from None
        except requests.ConnectionError:
            raise _TransientError(CONNECTION_FAILED) from None
        except requests.RequestException as error:
            # Not retried: the spans may have arrived, and a span sent twice shows twice.
            raise AttributionError(f"{type(error).__name__}; {_CHECK_URL}") from None
        problem = reply_problem(reply.status_code, reply.content)
        if reply.status_code in RETRYABLE:
            raise _TransientError(problem, retry_after(reply.headers.get("retry-after", "")))
        if problem:
            raise AttributionError(problem)
        return reply.content

    def _count_rejected(self, reply: bytes) -> int:
        count, reason = rejection(reply)
        if count:
            self._rejected_spans += count
            self._rejection = reason
        return count


def reply_problem(status: int, body: bytes) -> str:
    """What is wrong with a receiver's answer, and the cure. Empty if it took the request."""
    if not 200 <= status < 300:
        answer = f"{status} {responses.get(status, '')}".strip()
        return f"it answered {answer}; {_CURES.get(status, _CHECK_URL)}"
    # A backend's UI answers 200 to any path.
    if body.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")):
        return f"it answered with a web page; {_CHECK_URL}"
    return ""


def rejection(body: bytes) -> tuple[int, str]:
    """How many spans a receiver left out of a request that it took, and why."""
    try:
        outcome = ExportTraceServiceResponse.FromString(body).partial_success
    except DecodeError:  # Some backends answer "{}" or "OK".
        return 0, ""
    return outcome.rejected_spans, outcome.error_message[:200]


def signal_url(url: str, signal: str = "traces") -> tuple[str, str]:
    """The URL to post to, and the same without the parts that may hold a secret."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise AttributionError("the endpoint is not an HTTP URL such as http://localhost:4318")
    path = f"/v1/{signal}"
    base = parts.path.rstrip("/").removesuffix(path).removesuffix("/v1/traces")
    parts = parts._replace(path=base + path)
    return parts.geturl(), f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def otlp_setting(name: str, signal: str = "traces") -> str:
    general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}") or general


def otlp_headers(signal: str = "traces") -> dict[str, str]:
    # The SDK's parser would log a malformed entry, secret and all, and send without it.
    headers = {}
    for entry in filter(str.strip, otlp_setting("HEADERS", signal).split(",")):
        name, equals, value = (unquote(part).strip() for part in entry.partition("="))
        if not (name and equals and (name + value).isascii() and (name + value).isprintable()):
            raise AttributionError(
                "OTEL_EXPORTER_OTLP_HEADERS is malformed; write name=value,name=value in ASCII"
            )
        headers[name] = value
    return headers


def retry_after(header: str) -> float | None:
    if header.strip().isdecimal():
        return float(header)
    date = parsedate_tz(header)
    return mktime_tz(date) - time.time() if date else None
