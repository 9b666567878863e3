"""OTLP over HTTP, and the health route."""

import json
import logging
import math
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

from otel_attribution._internal.errors import AttributionError
from otel_attribution.gateway.admission import RELAYED, TRACES, Admission, Request
from otel_attribution.gateway.bodies import JSON
from otel_attribution.gateway.errors import Reason, RefusalError
from otel_attribution.gateway.options import Address, Options
from otel_attribution.otlp.client import PROTOBUF, RETRYABLE

_CLOSE_SECONDS = 1.0
# aiohttp would log a malformed request with its headers, the token among them.
_SILENT = logging.Logger("silent", logging.CRITICAL + 1)


@asynccontextmanager
async def serve_http(
    options: Options, admission: Admission, is_backend_failing: Callable[[], bool]
) -> AsyncIterator[Address]:
    """Listen, and give the address with its real port."""
    tls = options.tls.context() if options.tls else None
    app = web.Application(middlewares=[_with_status_bodies])
    app.router.add_get("/healthz", partial(_health, admission, is_backend_failing))
    for signal in (TRACES, *RELAYED):
        app.router.add_post(f"/v1/{signal}", partial(_export, admission, signal))
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_SILENT,
        auto_decompress=False,
        handler_cancellation=True,  # A sender that hangs up will send the request again.
        shutdown_timeout=_CLOSE_SECONDS,
    )
    await runner.setup()
    try:
        host = options.http.host
        try:
            await web.TCPSite(runner, host, options.http.port, ssl_context=tls).start()
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else "no such host"
            raise AttributionError(
                f"cannot listen on {options.http}: {cause}; give --http another address"
            ) from None
        yield Address(host, runner.addresses[0][1])
    finally:
        await runner.cleanup()


async def _health(
    admission: Admission, is_backend_failing: Callable[[], bool], _: web.Request
) -> web.Response:
    # Healthy even if the backend is not: a restart would lose the spans that wait for it.
    state = {
        "status": "draining" if admission.is_draining else "ok",
        "backend": "failing" if is_backend_failing() else "ok",
    }
    return web.json_response(state, status=503 if admission.is_draining else 200)


async def _export(admission: Admission, signal: str, http: web.Request) -> web.Response:
    request = Request(
        signal,
        http.headers.get("authorization", ""),
        _chunks(http),
        http.content_type,
        http.headers.get("content-encoding", "").strip().lower(),
    )
    try:
        answer = await admission.take(request)
    except RefusalError as refusal:
        response = _failure(http, refusal.status, str(refusal))
        if refusal.status in RETRYABLE and refusal.retry_after_seconds:
            response.headers["retry-after"] = str(math.ceil(refusal.retry_after_seconds))
        if refusal.reason is Reason.UNAUTHENTICATED:
            response.headers["www-authenticate"] = "Bearer"
        return response
    success = b"{}" if http.content_type == JSON else b""
    return web.Response(body=answer or success, content_type=http.content_type)


async def _chunks(http: web.Request) -> AsyncIterator[bytes]:
    try:
        async for chunk in http.content.iter_any():
            yield chunk
    except web.RequestPayloadError:
        raise RefusalError(Reason.BAD_DATA, "the body is not valid HTTP") from None


@web.middleware
async def _with_status_bodies(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPClientError as error:
        response = _failure(request, error.status, "POST to /v1/traces, /v1/logs or /v1/metrics")
        if "allow" in error.headers:
            response.headers["allow"] = error.headers["allow"]
        return response


def _failure(http: web.Request, status: int, message: str) -> web.Response:
    """OTLP wants a `Status` message, in the encoding of the request."""
    if http.content_type == PROTOBUF:
        body = Status(message=message).SerializeToString()
        return web.Response(body=body, status=status, content_type=PROTOBUF)
    body = json.dumps({"message": message}).encode()
    return web.Response(body=body, status=status, content_type=JSON)
