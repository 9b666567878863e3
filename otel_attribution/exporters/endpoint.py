"""Send spans to an OTLP/HTTP endpoint as protobuf, and say so if any did not arrive."""

import os
import random
import time
from collections.abc import Callable, Iterator, Sequence
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import unquote, urlsplit

import requests
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_attribution.ingest.otlp import spans_to_proto
from otel_attribution.schemas.errors import AttributionError
from otel_attribution.schemas.span import Span

# nginx's default limit, and a quarter of gRPC's, which a Collector may use for its next hop.
MAX_REQUEST_BYTES = 2**20
_PATH = "/v1/traces"
_PROTOBUF = "application/x-protobuf"
_TIMEOUTS_SECONDS = (5, 30)  # To connect, and to hear back.
_BACKOFF_SECONDS = (0.5, 1, 2, 4)
_MAX_RETRY_AFTER_SECONDS = 60
_RETRYABLE = {429, 502, 503, 504}  # OTLP forbids retrying any other status.
_CHECK_URL = "check that it is an OTLP/HTTP receiver, usually on port 4318"
_CURES = {
    401: "put its credentials in OTEL_EXPORTER_OTLP_HEADERS",
    403: "check the credentials in OTEL_EXPORTER_OTLP_HEADERS",
    413: "raise its limit on the size of a request",
    **dict.fromkeys(_RETRYABLE, "try again later"),
}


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
        self._url, self.shown_url = _traces_url(url)
        self.sent_spans = 0
        self._max_bytes = max_request_bytes
        self._sleep = sleep
        self._body = bytearray()
        self._body_spans = 0
        self._rejected_spans = 0
        self._rejection = ""
        self._session = requests.Session()
        self._session.headers.update({**_headers(), "content-type": _PROTOBUF})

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
                if wait > _MAX_RETRY_AFTER_SECONDS:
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
                verify=_setting("CERTIFICATE") or True,
            )
        except requests.exceptions.SSLError:
            raise AttributionError(
                "TLS failed; use http://, or name its CA file in OTEL_EXPORTER_OTLP_CERTIFICATE"
            ) from None
        except requests.ConnectionError:
            raise _TransientError(f"the connection failed; {_CHECK_URL}") from None
        except requests.RequestException as error:
            # Not retried: the spans may have arrived, and a span sent twice shows twice.
            raise AttributionError(f"{type(error).__name__}; {_CHECK_URL}") from None
        status = reply.status_code
        problem = f"it answered {status} {reply.reason}; {_CURES.get(status, _CHECK_URL)}"
        if status in _RETRYABLE:
            raise _TransientError(problem, _retry_after(reply.headers.get("retry-after", "")))
        if not 200 <= status < 300:
            raise AttributionError(problem)
        # A backend's UI answers 200 to any path.
        if reply.content.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")):
            raise AttributionError(f"it answered with a web page; {_CHECK_URL}")
        return reply.content

    def _count_rejected(self, reply: bytes) -> int:
        try:
            outcome = ExportTraceServiceResponse.FromString(reply).partial_success
        except DecodeError:  # Some backends answer "{}" or "OK".
            return 0
        if outcome.rejected_spans:
            self._rejected_spans += outcome.rejected_spans
            self._rejection = outcome.error_message[:200]
        return outcome.rejected_spans


def _traces_url(url: str) -> tuple[str, str]:
    """The URL to post to, and the same without the parts that may hold a secret."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise AttributionError("the endpoint is not an HTTP URL such as http://localhost:4318")
    parts = parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH) + _PATH)
    return parts.geturl(), f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _setting(name: str) -> str:
    general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or general


def _headers() -> dict[str, str]:
    # The SDK's parser would log a malformed entry, secret and all, and send without it.
    headers = {}
    for entry in filter(str.strip, _setting("HEADERS").split(",")):
        name, equals, value = (unquote(part).strip() for part in entry.partition("="))
        if not (name and equals and (name + value).isascii() and (name + value).isprintable()):
            raise AttributionError(
                "OTEL_EXPORTER_OTLP_HEADERS is malformed; write name=value,name=value in ASCII"
            )
        headers[name] = value
    return headers


def _retry_after(header: str) -> float | None:
    if header.strip().isdecimal():
        return float(header)
    date = parsedate_tz(header)
    return mktime_tz(date) - time.time() if date else None
