"""An HTTP session for one server, and messages about it that hold none of its credentials."""

import base64
import re
import ssl
from collections.abc import Iterable, Mapping
from http.client import responses
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

import requests

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import one_line

MAX_CONNECTIONS = 16
CONNECT_SECONDS = 5.0
MAX_RETRY_AFTER_SECONDS = 60
_MAX_QUOTED_CHARACTERS = 200
_MIN_SECRET_CHARACTERS = 4  # Hiding a tenant named "1" would garble every number.
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def parse_url(url: str, example: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise AttributionError(f"the endpoint is not an HTTP URL such as {example}")
    return parts


def without_secrets(url: SplitResult) -> str:
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def parse_headers(text: str, variable: str) -> dict[str, str]:
    """From percent-encoded `name=value,name=value`.

    The SDK's parser would log a malformed entry, secret and all, and send without it.
    """
    entries = [entry.partition("=") for entry in text.split(",") if entry.strip()]
    pairs = [(unquote(name), unquote(value) if equals else None) for name, equals, value in entries]
    return checked_headers(pairs, f"{variable} is malformed; write name=value,name=value in ASCII")


def checked_headers(pairs: Iterable[tuple[str, str | None]], problem: str) -> dict[str, str]:
    headers = {}
    for name, value in pairs:
        is_text = value is not None and value.isascii() and value.strip().isprintable()
        if value is None or not (is_text and _HEADER_NAME.fullmatch(name.strip())):
            raise AttributionError(problem)
        headers[name.strip().lower()] = value.strip()
    return headers


def status_line(status: int) -> str:
    return f"{status} {responses.get(status, '')}".strip()


def is_web_page(body: bytes) -> bool:
    """A backend's UI answers 200 to any path."""
    return body[:200].lstrip().lower().startswith((b"<!doctype html", b"<html"))


class Session(requests.Session):
    """Sends `headers`, and the login in `url` unless they hold another. Threads may share it."""

    def __init__(
        self, url: SplitResult, headers: Mapping[str, str], tls: ssl.SSLContext | None
    ) -> None:
        super().__init__()
        headers = dict(headers)
        if login := url.netloc.rpartition("@")[0]:
            basic = base64.b64encode(unquote(login).encode()).decode()
            headers.setdefault("authorization", f"Basic {basic}")
        self.headers.update(headers)
        if "authorization" in headers:
            self.auth = lambda request: request  # Or ~/.netrc would replace the header.
        self.mount(f"{url.scheme}://", _Adapter(tls))
        values = [
            *headers.values(),
            unquote(url.password or url.username or ""),
            *dict(parse_qsl(url.query)).values(),
        ]
        words = {value.rpartition(" ")[2] for value in values}  # The token, without "Bearer".
        self._secrets = sorted(words, key=len, reverse=True)

    def quote(self, text: str) -> str:
        """The server's own words on one short line. Some repeat the key that they refuse."""
        for secret in self._secrets:
            if len(secret) >= _MIN_SECRET_CHARACTERS:
                text = text.replace(secret, "[hidden]")
        return one_line(text, _MAX_QUOTED_CHARACTERS)


class _Adapter(requests.adapters.HTTPAdapter):
    """Connects with our TLS context. On its own, requests ignores the system's certificates."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__(pool_maxsize=MAX_CONNECTIONS)
        self._tls = tls

    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        return host, {**pool, "ssl_context": self._tls}
