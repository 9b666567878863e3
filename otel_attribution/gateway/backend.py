"""One signal's OTLP/HTTP endpoint, called from the event loop."""

import asyncio
import base64
import gzip
import ssl
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from otel_attribution._internal.errors import AttributionError
from otel_attribution.otlp import client

_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=5)
_MAX_REPLY_BYTES = 2**16
_UNREACHED = 503
_GZIP_LEVEL = 1


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    problem: str  # Empty if the request was taken. It holds no secret.
    body: bytes = b""
    content_type: str = ""
    retry_after_seconds: float = 0.0

    @property
    def is_retryable(self) -> bool:
        return self.status in client.RETRYABLE


class Backend:
    """Headers, the CA file and compression come from the standard `OTEL_EXPORTER_OTLP_*`."""

    def __init__(self, session: aiohttp.ClientSession, url: str, signal: str) -> None:
        full_url, self.shown_url = client.signal_url(url, signal)
        parts = urlsplit(full_url)
        login, _, place = parts.netloc.rpartition("@")
        self._session = session
        self._url = parts._replace(netloc=place).geturl()
        self._headers = {k.lower(): v for k, v in client.otlp_headers(signal).items()}
        if login:
            basic = base64.b64encode(unquote(login).encode()).decode()
            self._headers.setdefault("authorization", f"Basic {basic}")
        self._proxy = None if proxy_bypass(place) else getproxies().get(parts.scheme)
        self._compress = client.otlp_setting("COMPRESSION", signal).strip().lower() == "gzip"
        self._tls = _trust(signal) if parts.scheme == "https" else None

    async def post(self, body: bytes, content_type: str = client.PROTOBUF) -> Reply:
        """One attempt. No answer at all counts as 503, which OTLP also says to retry."""
        headers = self._headers | {"content-type": content_type}
        if self._compress:  # Not by aiohttp, which would leave out Content-Length.
            body = await asyncio.to_thread(gzip.compress, body, _GZIP_LEVEL)
            headers["content-encoding"] = "gzip"
        try:
            # Following a redirect would turn the POST into a GET, and lose the data.
            async with self._session.post(
                self._url,
                data=body,
                headers=headers,
                allow_redirects=False,
                proxy=self._proxy,
                ssl=self._tls or True,
                timeout=_TIMEOUT,
            ) as response:
                return await _read(response)
        except aiohttp.ClientSSLError:
            return Reply(_UNREACHED, client.TLS_FAILED)
        except TimeoutError:
            return Reply(_UNREACHED, "it did not answer in time; check its load")
        except (aiohttp.ClientError, OSError, ValueError):  # Their text may quote the URL.
            return Reply(_UNREACHED, client.CONNECTION_FAILED)


async def _read(response: aiohttp.ClientResponse) -> Reply:
    body = b""
    try:
        while chunk := await response.content.read(_MAX_REPLY_BYTES - len(body)):
            body += chunk
    except (aiohttp.ClientError, OSError):
        body = b""  # The status has told us enough, and a retry would make duplicates.
    wait = client.retry_after(response.headers.get("retry-after", "")) or 0.0
    return Reply(
        response.status,
        client.reply_problem(response.status, body),
        body,
        response.content_type,
        min(max(wait, 0.0), client.MAX_RETRY_AFTER_SECONDS),
    )


def _trust(signal: str) -> ssl.SSLContext:
    try:
        path = client.otlp_setting("CERTIFICATE", signal)
        return ssl.create_default_context(cafile=path or None)
    except OSError:
        raise AttributionError(
            "cannot load OTEL_EXPORTER_OTLP_CERTIFICATE; name a readable PEM file, or unset it"
        ) from None
