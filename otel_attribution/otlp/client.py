"""The OTLP/HTTP client, configured by a URL and the standard `OTEL_EXPORTER_OTLP_*` variables."""

import gzip
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from urllib.parse import SplitResult

import requests
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_attribution._internal import http
from otel_attribution._internal.retries import parse_retry_after
from otel_attribution.otlp import variables

PROTOBUF = "application/x-protobuf"
RETRYABLE = {429, 502, 503, 504}  # OTLP forbids retrying any other status.
MAX_RETRY_AFTER_SECONDS = http.MAX_RETRY_AFTER_SECONDS
MAX_CONNECTIONS = http.MAX_CONNECTIONS
_MAX_REPLY_BYTES = 2**16
_OTLP_TYPES = (PROTOBUF, "application/json")
_COMPRESSORS: dict[str, Callable[[bytes, int], bytes]] = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
}
_CHECK_URL = "check that it is an OTLP/HTTP receiver, usually on port 4318"
_HINTS = {
    401: "put its credentials in OTEL_EXPORTER_OTLP_HEADERS",
    403: "check the credentials in OTEL_EXPORTER_OTLP_HEADERS",
    413: "raise its limit on the size of a request",
    **dict.fromkeys(RETRYABLE, "try again later"),
}


class NetworkFailure(StrEnum):
    """Why a request got no answer. The exceptions' own messages may quote the URL's secrets."""

    CONNECTION = f"the connection failed; {_CHECK_URL}"
    TLS = (
        "TLS failed; use http://, or name its CA file in OTEL_EXPORTER_OTLP_CERTIFICATE, or yours "
        "in OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY"
    )
    TIMEOUT = "it did not answer in time; check its load, or raise OTEL_EXPORTER_OTLP_TIMEOUT"


@dataclass(frozen=True, slots=True)
class Reply:
    status: int = 503  # No answer counts as 503, which OTLP also says to retry.
    body: bytes = b""
    content_type: str = ""
    retry_after_seconds: float = 0.0
    network_failure: NetworkFailure | None = None
    reason: str = ""  # For a refusal, in the receiver's words.
    elsewhere: str = ""  # What the other URL that was tried answered.

    @property
    def is_wrong_path(self) -> bool:
        return self.status in (404, 405) or (self.status == 200 and http.is_web_page(self.body))

    @property
    def answer(self) -> str:
        if self.status < 300 and http.is_web_page(self.body):
            return "with a web page"
        return http.status_line(self.status) + (f' ("{self.reason}")' if self.reason else "")

    @property
    def problem(self) -> str:
        """What went wrong and what to do, without secrets. Empty if the request was accepted."""
        if self.network_failure:
            return self.network_failure.value
        if 200 <= self.status < 300 and not http.is_web_page(self.body):
            return ""
        is_explained = self.reason and not self.is_wrong_path
        hint = _HINTS.get(self.status, "" if is_explained else _CHECK_URL)
        return "; ".join(filter(None, (f"it answered {self.answer}", self.elsewhere, hint)))

    def rejected(self, sent_spans: int) -> tuple[int, str]:
        """How many of a request's spans the receiver did not accept, and why."""
        if self.problem:
            return sent_spans, self.problem
        try:
            partial = ExportTraceServiceResponse.FromString(self.body).partial_success
        except DecodeError:  # Some backends answer "{}" or "OK".
            return 0, ""
        count = min(max(partial.rejected_spans, 0), sent_spans)
        return count, partial.error_message[:200] or "see its log"


class OtlpClient:
    """Posts export requests of one signal: "traces", "logs" or "metrics". Threads may share it.

    A URL with a path may be a base for `/v1/SIGNAL`, or the whole URL. Both are tried until one
    accepts a request. With `is_base`, it is only a base. `shown_url` is where the latest reply
    came from.
    """

    def __init__(self, url: str, signal: str = "traces", *, is_base: bool = False) -> None:
        given = http.parse_url(url, "http://localhost:4318")
        self._urls = _candidate_urls(given, signal, is_base)
        self.shown_url = http.without_secrets(given if self._urls[1:] else self._urls[0])
        self._compression = variables.lookup("COMPRESSION", signal)[1].lower()
        self._timeout_seconds = variables.timeout_seconds(signal)
        self._ca_file = variables.lookup("CERTIFICATE", signal)[1]
        tls = variables.tls_context(signal) if given.scheme == "https" else None
        self._session = http.Session(given, variables.headers(signal), tls)

    def post(
        self, body: bytes, content_type: str = PROTOBUF, timeout_seconds: float | None = None
    ) -> Reply:
        """One attempt. It does not raise."""
        headers = {"content-type": content_type}
        if compress := _COMPRESSORS.get(self._compression):
            body, headers["content-encoding"] = compress(body, 1), self._compression
        tried: list[tuple[SplitResult, Reply]] = []
        for url in self._urls:
            reply = self._post_to(url, body, headers, timeout_seconds or self._timeout_seconds)
            tried.append((url, reply))
            # Backends refuse an unknown path with all kinds of status, but not with these.
            if not reply.problem or reply.network_failure or reply.status in (413, 429):
                break
        (url, reply), *others = sorted(tried, key=lambda pair: _precedence(pair[1]))
        self.shown_url = http.without_secrets(url)
        if not reply.problem:
            # A page that answers "OK" to anything must not replace a URL that refused one request.
            if not reply.body or reply.content_type in _OTLP_TYPES or not _any_exists(others):
                self._urls = [url]
        elif _any_exists(others):
            url, other = others[0]
            return replace(reply, elsewhere=f"{http.without_secrets(url)} answered {other.answer}")
        return reply

    def close(self) -> None:
        self._session.close()

    def _post_to(
        self, url: SplitResult, body: bytes, headers: dict[str, str], timeout_seconds: float
    ) -> Reply:
        try:
            with self._session.post(
                url.geturl(),
                body,
                headers=headers,
                timeout=(min(http.CONNECT_SECONDS, timeout_seconds), timeout_seconds),
                allow_redirects=False,  # It would turn the POST into a GET, and lose the data.
                verify=self._ca_file or True,
                stream=True,
            ) as response:
                return self._read_reply(response)
        except requests.exceptions.SSLError:
            return Reply(network_failure=NetworkFailure.TLS)
        except requests.ReadTimeout:
            return Reply(network_failure=NetworkFailure.TIMEOUT)
        except (OSError, ValueError):
            return Reply(network_failure=NetworkFailure.CONNECTION)

    def _read_reply(self, response: requests.Response) -> Reply:
        body = b""
        # If the body is lost the status says enough, and a retry would make duplicates.
        with suppress(OSError):
            for chunk in response.iter_content(_MAX_REPLY_BYTES):
                body += chunk
                if len(body) >= _MAX_REPLY_BYTES:
                    break
        content_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        reason = "" if response.ok else self._session.quote(_status_message(body, content_type))
        retry_after_seconds = parse_retry_after(response.headers)
        return Reply(response.status_code, body, content_type, retry_after_seconds, reason=reason)


def _precedence(reply: Reply) -> tuple[bool, ...]:
    """Of two URLs' replies, an acceptance counts first, then one after which spans are resent."""
    return bool(reply.problem), reply.status not in (*RETRYABLE, 413), reply.is_wrong_path


def _any_exists(tried: list[tuple[SplitResult, Reply]]) -> bool:
    return any(not reply.is_wrong_path for _, reply in tried)


def _status_message(body: bytes, content_type: str) -> str:
    """OTLP explains a refusal in a `google.rpc.Status`. Proxies and Phoenix use plain text."""
    with suppress(DecodeError, ValueError, LookupError, TypeError, RecursionError):
        if content_type == "text/plain":
            return body.decode(errors="replace")
        if content_type == "application/json":
            return str(json.loads(body)["message"])
        return str(Status.FromString(body).message)
    return ""


def _candidate_urls(given: SplitResult, signal: str, is_base: bool) -> list[SplitResult]:
    path, suffix = given.path.rstrip("/"), f"/v1/{signal}"
    base = path.removesuffix(suffix).removesuffix("/v1/traces")
    usual = given._replace(path=base + suffix)
    if is_base or not path or base != path:
        return [usual]
    # The specification says that a signal's own variable holds a whole URL.
    whole = (f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT", given.geturl())
    return [given, usual] if variables.lookup("ENDPOINT", signal) == whole else [usual, given]
