"""A backend's HTTP API: JSON by GET, with retries, and credentials that go to no other host."""

import json
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests

from otel_attribution._internal import http
from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.retries import TransientError, parse_retry_after, retrying
from otel_attribution.otlp.fields import Json

HEADERS_VARIABLE = "OTEL_ATTRIBUTION_FETCH_HEADERS"
NOT_A_NUMBER = "json: unsupported value"  # Go cannot write NaN or infinity, however often it tries.
_RETRYABLE = {408, 429, 500, 502, 503, 504}
_PLAIN_404S = (b"", b"404 page not found", b"Not Found")
_READ_SECONDS = 120
_MAX_REDIRECTS = 5
_CHECK_URL = "give the URL of its query API, not of its OTLP port"
_CREDENTIALS = f"check --tenant, and the credentials in {HEADERS_VARIABLE}"
_HINTS = {401: _CREDENTIALS, 403: _CREDENTIALS, **dict.fromkeys(_RETRYABLE, "try again later")}


class RefusedError(AttributionError):
    """`is_unknown_route` tells a server that lacks an API from an API that lacks a match."""

    def __init__(self, message: str, status: int, is_unknown_route: bool = False) -> None:
        super().__init__(message)
        self.status, self.is_unknown_route = status, is_unknown_route


class Api:
    """Threads may share it."""

    def __init__(
        self, url: str, headers: Mapping[str, str], sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._base = http.parse_url(url, "http://localhost:16686")
        self.shown_url = http.without_secrets(self._base).rstrip("/")
        tls = ssl.create_default_context() if self._base.scheme == "https" else None
        self._session = http.Session(self._base, headers, tls)
        self._session.headers["accept"] = "application/json"
        self._sleep = sleep

    def get(self, path: str, parameters: Mapping[str, Any] | None = None) -> Json:
        return self.get_stream(path, parameters)[0]

    def get_stream(self, path: str, parameters: Mapping[str, Any] | None = None) -> list[Json]:
        """Each JSON object of a reply. There is at least one."""
        with_retries = retrying(
            first_wait_seconds=0.5,
            max_attempts=6,
            max_wait_seconds=http.MAX_RETRY_AFTER_SECONDS,
            sleep=self._sleep,
        )
        url = self._base._replace(path=self._base.path.rstrip("/") + path).geturl()
        try:
            return with_retries(self._attempt, url, parameters)
        except TransientError as error:
            raise error.__cause__ or self.error(str(error)) from None

    def error(self, problem: str) -> AttributionError:
        return AttributionError(f"cannot fetch from {self.shown_url}: {problem}")

    def quote(self, text: object) -> str:
        return f'"{self._session.quote(str(text))}"'

    def close(self) -> None:
        self._session.close()

    def _attempt(self, url: str, parameters: Mapping[str, Any] | None) -> list[Json]:
        response = self._follow_redirects(url, parameters)
        if response.status_code in _RETRYABLE and NOT_A_NUMBER not in response.text:
            retry_after_seconds = parse_retry_after(response.headers)
            raise TransientError("", retry_after_seconds) from self._refusal(response)
        if not response.ok or http.is_web_page(response.content):
            raise self._refusal(response)
        with suppress(ValueError, RecursionError):
            documents = list(_documents(response.content.decode(errors="replace")))
            if all(isinstance(each, dict) for each in documents):
                return documents or [{}]
        raise TransientError(f"its reply is cut short, or is not JSON; {_CHECK_URL}")

    def _follow_redirects(self, url: str, parameters: Any) -> requests.Response:
        """On its own, requests would take every header but one to any host."""
        for _ in range(_MAX_REDIRECTS):
            response = self._request(url, parameters)
            if not response.is_redirect:
                return response
            url, parameters = urljoin(response.url, response.headers["location"]), None
            target = urlsplit(url)
            if _origin(target) != _origin(self._base):
                raise self.error(
                    f"it redirects to {self.quote(_origin(target))}; if that is the backend, give "
                    f"its URL, and if it is a login page, {_CREDENTIALS}"
                )
        raise self.error("it redirects in a loop; check the URL")

    def _request(self, url: str, parameters: Any) -> requests.Response:
        # The exceptions' own messages may quote the URL's secrets.
        try:
            timeout = (http.CONNECT_SECONDS, _READ_SECONDS)
            return self._session.get(url, params=parameters, timeout=timeout, allow_redirects=False)
        except requests.exceptions.SSLError:
            raise self.error("TLS failed; use http://, or name its CA in SSL_CERT_FILE") from None
        except requests.ReadTimeout:
            raise TransientError("it did not answer in time; try a shorter range") from None
        except (OSError, ValueError):
            raise TransientError(f"the connection failed; {_CHECK_URL}") from None

    def _refusal(self, response: requests.Response) -> RefusedError:
        status, body = response.status_code, response.content
        is_page = http.is_web_page(body)
        is_plain_404 = status == 404 and (is_page or body.strip() in _PLAIN_404S)
        is_unknown_route = response.ok or status in (405, 410) or is_plain_404
        answer = "with a web page" if response.ok else http.status_line(status)
        if body.strip() and not is_page:
            answer += f" ({self.quote(_reason(body))})"
        hint = _CHECK_URL if is_unknown_route else _HINTS.get(status, "check --service and --where")
        return RefusedError(
            str(self.error(f"it answered {answer}; {hint}")), status, is_unknown_route
        )


def _origin(url: Any) -> str:
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}".lower()


def _documents(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder()
    while text := text.lstrip():
        document, end = decoder.raw_decode(text)
        yield document
        text = text[end:]


def _reason(body: bytes) -> object:
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"errors": [{"msg": text}, *_]} | {"error": {"message": text}} | {"detail": text}:
                return text
            case {"message": text}:
                return text
    return body.decode(errors="replace")
