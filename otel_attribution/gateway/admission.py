"""What becomes of a request, whichever protocol brought it: all of it is taken, or none."""

import asyncio
import hmac
import traceback
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from otel_attribution._internal.errors import type_and_place
from otel_attribution._internal.pool import Pool
from otel_attribution.gateway import bodies
from otel_attribution.gateway.errors import Reason, RefusalError
from otel_attribution.gateway.options import Options
from otel_attribution.gateway.queue import SpanQueue
from otel_attribution.gateway.spool import Spool
from otel_attribution.gateway.telemetry import Telemetry
from otel_attribution.gateway.wire import WireSpan
from otel_attribution.otlp.client import MAX_CONNECTIONS, PROTOBUF, OtlpClient
from otel_attribution.processors.memory_budget import MemoryBudget

TRACES = "traces"
RELAYED = ("logs", "metrics")
TOO_MANY_REQUESTS = "too many requests are in progress; retry"
_READ_SECONDS = 30.0

T = TypeVar("T")


@dataclass(slots=True)
class Request:
    signal: str
    authorization: str
    chunks: AsyncIterator[bytes]  # Not read until the request has been let in.
    content_type: str = PROTOBUF
    encoding: str = ""


class _RequestBudget:
    """The bytes of requests in progress. One request may go over, so that any size can pass."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._used_bytes = 0

    def check_room(self, own_bytes: int = 0) -> None:
        if self._used_bytes - own_bytes >= self._max_bytes:
            raise RefusalError(Reason.OVERLOAD, TOO_MANY_REQUESTS)

    @contextmanager
    def share(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that sets how much one request holds."""
        own_bytes = 0

        def hold(size_bytes: int) -> None:
            nonlocal own_bytes
            if size_bytes > own_bytes:
                self.check_room(own_bytes)
            self._used_bytes += size_bytes - own_bytes
            own_bytes = size_bytes

        try:
            yield hold
        finally:
            hold(0)


class Admission:
    """For the event loop's thread alone."""

    def __init__(
        self,
        options: Options,
        budget: MemoryBudget,
        span_queue: SpanQueue,
        relays: Mapping[str, OtlpClient],
        telemetry: Telemetry,
        spool: Spool | None,
    ) -> None:
        self.is_draining = False
        self._options = options
        self._span_queue = span_queue
        self._relays = {
            name: (client, Pool(MAX_CONNECTIONS, name)) for name, client in relays.items()
        }
        self._telemetry = telemetry
        self._spool = spool
        # Apart, so that a backend that hangs on logs does not keep spans out.
        self._for_traces = _RequestBudget(budget.trace_requests)
        self._for_relays = _RequestBudget(budget.relayed_requests)
        # One at a time, because decoding takes several times a request's size.
        self._decoder = ThreadPoolExecutor(1, "otel-attribution-decoder")

    async def take(self, request: Request) -> bytes:
        """The body of the answer, which is empty for plain success. Raises `RefusalError`."""
        try:
            self._authenticate(request.authorization)
            bodies.check_format(request.content_type, request.encoding)
            handle = self._queue if request.signal == TRACES else self._relay
            answer = await handle(request)
        except Exception as error:
            refusal = error if isinstance(error, RefusalError) else _internal_error(error)
            traceback.clear_frames(error.__traceback__)  # Or a cycle would keep the body in memory.
            label = refusal.reason.label
            self._telemetry.requests.add(1, {"signal": request.signal, "outcome": label})
            self._telemetry.warn(label, f"refused {request.signal} ({refusal.status}): {refusal}")
            raise refusal from None
        self._telemetry.requests.add(1, {"signal": request.signal, "outcome": "accepted"})
        return answer

    def check_room_to_read(self, signal: str) -> None:
        """Raises `RefusalError` if a body would be read only to be refused."""
        if signal == TRACES:
            self._check_room()
        (self._for_traces if signal == TRACES else self._for_relays).check_room()

    async def _queue(self, request: Request) -> bytes:
        def decode(body: bytes) -> list[WireSpan]:
            return bodies.spans_of(self._plain(request, body), request.content_type)

        self._check_room()
        with self._for_traces.share() as hold:
            spans = await self._off_loop(decode, await self._read(request, hold))
            self._check_room()
            # A sender that has hung up to retry cannot get this far. If it hangs up now, what is
            # in the spool must still be queued.
            accepting = self._accept(spans)
            await (asyncio.shield(accepting) if self._spool else accepting)
        return b""

    async def _accept(self, spans: list[WireSpan]) -> None:
        if self._spool:
            await asyncio.to_thread(self._spool.add, spans)
        self._span_queue.add(spans)
        self._telemetry.spans.add(len(spans), {"outcome": "received"})

    async def _relay(self, request: Request) -> bytes:
        """The sender gets the backend's own answer, so there is nothing for us to lose."""
        self._check_open()
        with self._for_relays.share() as hold:
            body = await self._read(request, hold)
            body = await self._off_loop(lambda packed: self._plain(request, packed), body)
            hold(len(body))
            client, pool = self._relays[request.signal]
            post = partial(client.post, content_type=request.content_type)
            reply = await asyncio.wrap_future(pool.submit(post, body))
        if reply.problem:
            raise RefusalError.by_backend(reply)
        return reply.body if reply.content_type == request.content_type else b""

    def _authenticate(self, authorization: str) -> None:
        scheme, _, given = authorization.strip().partition(" ")
        token = self._options.token.encode()
        is_right = hmac.compare_digest(given.strip().encode(errors="replace"), token)
        if token and not (is_right and scheme.lower() == "bearer"):
            problem = "the token is missing or wrong; send it as Authorization: Bearer TOKEN"
            raise RefusalError(Reason.UNAUTHENTICATED, problem)

    def _check_open(self) -> None:
        if self.is_draining:
            raise RefusalError(Reason.DRAINING, "the gateway is shutting down; retry")

    def _check_room(self) -> None:
        self._check_open()
        if self._span_queue.is_full:
            problem = "spans come faster than they can be scored or forwarded; retry"
            raise RefusalError(Reason.OVERLOAD, problem)

    async def _read(self, request: Request, hold: Callable[[int], None]) -> bytes:
        chunks, size_bytes = [], 0
        try:
            async with asyncio.timeout(_READ_SECONDS):
                async for chunk in request.chunks:
                    size_bytes += len(chunk)
                    bodies.check_size(size_bytes, self._options.max_request_bytes)
                    hold(size_bytes)
                    chunks.append(chunk)
        except (TimeoutError, ConnectionError):
            raise RefusalError(Reason.TOO_SLOW, "the body did not all arrive; retry") from None
        return b"".join(chunks)

    def _plain(self, request: Request, body: bytes) -> bytes:
        return bodies.decompressed(body, request.encoding, self._options.max_request_bytes)

    async def _off_loop(self, work: Callable[[bytes], T], body: bytes) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._decoder, work, body)


def _internal_error(error: Exception) -> RefusalError:
    problem = f"{type_and_place(error)}; please report this as a bug"
    return RefusalError(Reason.INTERNAL_ERROR, problem)
