"""The OTLP/HTTP client, configured by a URL and the standard `OTEL_EXPORTER_OTLP_*` variables."""

import base64
import gzip
import os
import ssl
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from http.client import responses
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.retries import parse_retry_after

PROTOBUF = "application/x-protobuf"
RETRYABLE = {429, 502, 503, 504}  # OTLP forbids retrying any other status.
MAX_RETRY_AFTER_SECONDS = 60
MAX_CONNECTIONS = 16
_CONNECT_SECONDS = 5.0
_MAX_REPLY_BYTES = 2**16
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
    TLS = "TLS failed; use http://, or name its CA file in OTEL_EXPORTER_OTLP_CERTIFICATE"
    TIMEOUT = "it did not answer in time; check its load"


@dataclass(frozen=True, slots=True)
class Reply:
    status: int = 503  # No answer counts as 503, which OTLP also says to retry.
    body: bytes = b""
    content_type: str = ""
    retry_after_seconds: float = 0.0
    network_failure: NetworkFailure | None = None

    @property
    def problem(self) -> str:
        """What went wrong and what to do, without secrets. Empty if the request was accepted."""
        if self.network_failure:
            return self.network_failure.value
        if not 200 <= self.status < 300:
            answer = f"{self.status} {responses.get(self.status, '')}".strip()
            return f"it answered {answer}; {_HINTS.get(self.status, _CHECK_URL)}"
        # A backend's UI answers 200 to any path.
        if self.body.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")):
            return f"it answered with a web page; {_CHECK_URL}"
        return ""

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
    """Posts export requests of one signal: "traces", "logs" or "metrics". Threads may share it."""

    def __init__(self, url: str, signal: str = "traces") -> None:
        self._url, self.shown_url = _signal_url(url, signal)
        self._compress = _setting("COMPRESSION", signal).strip().lower() == "gzip"
        self._ca_file = _setting("CERTIFICATE", signal)
        self._session = requests.Session()
        self._session.headers.update(_headers(signal))
        parts = urlsplit(self._url)
        if login := parts.netloc.rpartition("@")[0]:
            basic = base64.b64encode(unquote(login).encode()).decode()
            self._session.headers.setdefault("authorization", f"Basic {basic}")
        if "authorization" in self._session.headers:
            self._session.auth = lambda request: request  # Or ~/.netrc would replace the header.
        tls = _tls_context(self._ca_file) if parts.scheme == "https" else None
        self._session.mount(f"{parts.scheme}://", _Adapter(tls))

    def post(self, body: bytes, content_type: str = PROTOBUF, timeout_seconds: float = 30) -> Reply:
        """One attempt. It does not raise."""
        headers = {"content-type": content_type}
        if self._compress:
            body, headers["content-encoding"] = gzip.compress(body, compresslevel=1), "gzip"
        try:
            with self._session.post(
                self._url,
                body,
                headers=headers,
                timeout=(min(_CONNECT_SECONDS, timeout_seconds), timeout_seconds),
                allow_redirects=False,  # It would turn the POST into a GET, and lose the data.
                verify=self._ca_file or True,
                stream=True,
            ) as response:
                return _read_reply(response)
        except requests.exceptions.SSLError:
            return Reply(network_failure=NetworkFailure.TLS)
        except requests.ReadTimeout:
            return Reply(network_failure=NetworkFailure.TIMEOUT)
        except (OSError, ValueError):
            return Reply(network_failure=NetworkFailure.CONNECTION)

    def close(self) -> None:
        self._session.close()


class _Adapter(requests.adapters.HTTPAdapter):
    """Connects with our TLS context. On its own, requests ignores the system's certificates."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__(pool_maxsize=MAX_CONNECTIONS)
        self._tls = tls

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**pool, "ssl_context": self._tls}


def _tls_context(ca_file: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file or None)
    except OSError:
        raise AttributionError(
            "cannot load OTEL_EXPORTER_OTLP_CERTIFICATE; name a readable PEM file, or unset it"
        ) from None


def _read_reply(response: requests.Response) -> Reply:
    body = b""
    # If the body is lost the status says enough, and a retry would make duplicates.
    with suppress(OSError):
        for chunk in response.iter_content(_MAX_REPLY_BYTES):
            body += chunk
            if len(body) >= _MAX_REPLY_BYTES:
                break
    content_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Reply(response.status_code, body, content_type, parse_retry_after(response.headers))


def _signal_url(url: str, signal: str) -> tuple[str, str]:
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


def _setting(name: str, signal: str) -> str:
    general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}") or general


def _headers(signal: str) -> dict[str, str]:
    # The SDK's parser would log a malformed entry, secret and all, and send without it.
    headers = {}
    for entry in filter(str.strip, _setting("HEADERS", signal).split(",")):
        name, equals, value = (unquote(part).strip() for part in entry.partition("="))
        if not (name and equals and (name + value).isascii() and (name + value).isprintable()):
            raise AttributionError(
                "OTEL_EXPORTER_OTLP_HEADERS is malformed; write name=value,name=value in ASCII"
            )
        headers[name.lower()] = value
    return headers
