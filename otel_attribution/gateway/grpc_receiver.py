"""OTLP over gRPC. Messages stay bytes, as they do over HTTP."""

import asyncio
import math
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

# Or gRPC's core would print lines of its own beside ours.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

from otel_attribution._internal.errors import AttributionError
from otel_attribution.gateway.admission import TOO_MANY_REQUESTS, TRACES, Admission, Request
from otel_attribution.gateway.errors import Reason, RefusalError
from otel_attribution.gateway.options import Address, Options
from otel_attribution.otlp.client import RETRYABLE
from otel_attribution.processors.memory_budget import MemoryBudget

_CLOSE_SECONDS = 1.0
_MAX_WAITING = 256
_TURN_SECONDS = 4.0  # Under half of the 10 s for which the SDKs wait.
_SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.UNIMPLEMENTED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,  # Final, as it comes without `RetryInfo`.
    **dict.fromkeys(RETRYABLE, grpc.StatusCode.UNAVAILABLE),
}


class _Reader:
    """Reads a few messages at a time, as gRPC tells a message's size only once it holds it all."""

    def __init__(self, most_reads: int) -> None:
        self._turns = asyncio.Semaphore(most_reads)
        self._waiting = 0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if self._waiting >= _MAX_WAITING:
            raise RefusalError(Reason.OVERLOAD, TOO_MANY_REQUESTS)
        self._waiting += 1
        try:
            await self._turns.acquire()
        finally:
            self._waiting -= 1
        try:
            yield
        finally:
            self._turns.release()

    async def read(self, call: Any) -> bytes:
        reading = asyncio.ensure_future(call.read())
        try:
            while not (await asyncio.wait([reading], timeout=_TURN_SECONDS))[0]:
                if self._waiting:
                    raise TimeoutError
        finally:
            reading.cancel()
        message: bytes = reading.result()
        if message is grpc.aio.EOF:
            raise RefusalError(Reason.TOO_LARGE, "no message came; is it over --max-request-bytes?")
        return message


@asynccontextmanager
async def serve_grpc(
    address: Address, options: Options, budget: MemoryBudget, admission: Admission
) -> AsyncIterator[Address]:
    """Listen, and give the address with its real port."""
    reader = _Reader(max(1, budget.grpc_reads // options.max_request_bytes))
    # Read as streams, which is the same on the wire, so that the token is checked first.
    handlers = [
        grpc.method_handlers_generic_handler(
            service,
            {
                "Export": grpc.stream_unary_rpc_method_handler(
                    partial(_export, admission, reader, name)
                )
            },
        )
        for name, service in _SERVICES.items()
    ]
    limits = {
        "grpc.max_receive_message_length": options.max_request_bytes,
        # Or gRPC would buffer megabytes of each call that waits for its turn, and not 64 KiB.
        "grpc.http2.bdp_probe": 0,
        "grpc.so_reuseport": 0,  # Or a second gateway would quietly take half of each trace.
    }
    server = grpc.aio.server(handlers=handlers, options=list(limits.items()))
    try:
        if tls := options.tls:
            pair = tls.key.read_bytes(), tls.certificate.read_bytes()
            port = server.add_secure_port(str(address), grpc.ssl_server_credentials([pair]))
        else:
            port = server.add_insecure_port(str(address))
    except RuntimeError:
        raise AttributionError(f"cannot listen on {address}; give --grpc another address") from None
    await server.start()
    try:
        yield Address(address.host, port)
    finally:
        await server.stop(_CLOSE_SECONDS)


async def _export(
    admission: Admission, reader: _Reader, signal: str, _: object, call: Any
) -> bytes:
    authorization, turn = (
        dict(call.invocation_metadata()).get("authorization", ""),
        AsyncExitStack(),
    )

    async def chunks() -> AsyncIterator[bytes]:
        await turn.enter_async_context(reader.turn())
        admission.check_room_to_read(signal)
        yield await reader.read(call)
        if signal != TRACES:  # Its backend may hang. Spans keep their turn while they are decoded.
            await turn.aclose()

    try:
        async with turn:
            return await admission.take(Request(signal, authorization, chunks()))
    except RefusalError as refusal:
        code = _CODES.get(refusal.status, grpc.StatusCode.INTERNAL)
        await call.abort(code, str(refusal), _retry_advice(refusal))
        raise


def _retry_advice(refusal: RefusalError) -> tuple[tuple[str, bytes], ...]:
    if refusal.status not in RETRYABLE or not refusal.retry_after_seconds:
        return ()
    advice = RetryInfo()
    advice.retry_delay.seconds = math.ceil(refusal.retry_after_seconds)
    status = Status(code=grpc.StatusCode.UNAVAILABLE.value[0], message=str(refusal))
    status.details.add().Pack(advice)
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", advice.SerializeToString()),  # Where Python's SDK looks.
    )
