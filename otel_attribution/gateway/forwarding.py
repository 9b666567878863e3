"""The pipeline's exporter. It retries for as long as it takes, and the memory cap does the rest."""

import asyncio
import random
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_attribution.gateway.backend import Backend, Reply
from otel_attribution.gateway.spans import to_wire
from otel_attribution.gateway.telemetry import Telemetry
from otel_attribution.gateway.wire import WireSpan, join_request
from otel_attribution.otlp.client import rejection

_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 5.0
_HURRIED_WAIT_SECONDS = 0.5


class Forwarder(SpanExporter):
    """Made on the event loop. `export` is for another thread, and waits for the loop."""

    def __init__(self, backend: Backend, telemetry: Telemetry) -> None:
        self.is_failing = False
        self.delivered_spans = self.rejected_spans = 0
        self._backend = backend
        self._telemetry = telemetry
        self._loop = asyncio.get_running_loop()
        self._hurried = asyncio.Event()
        self._delivery: Future[int] | None = None

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        delivery = self._deliver(list(map(to_wire, spans)))
        self._delivery = asyncio.run_coroutine_threadsafe(delivery, self._loop)
        taken = self._delivery.result()
        return SpanExportResult.SUCCESS if taken else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True

    def shutdown(self) -> None:
        """See `abandon`, which comes after the pipeline has closed its account."""

    def abandon(self) -> None:
        if self._delivery:
            self._delivery.cancel()

    def hurry(self) -> None:
        """Time is running out, so wait less between attempts. Call it on the loop."""
        self._hurried.set()

    async def _deliver(self, spans: list[WireSpan]) -> int:
        """How many of the spans the backend took."""
        reply = await self._post(join_request(spans))
        if reply.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and len(spans) > 1:
            half = len(spans) // 2
            return await self._deliver(spans[:half]) + await self._deliver(spans[half:])
        self.is_failing = bool(reply.problem)
        count, reason = (len(spans), reply.problem) if reply.problem else rejection(reply.body)
        count = min(max(count, 0), len(spans))
        self.rejected_spans += count
        self.delivered_spans += len(spans) - count
        self._telemetry.forwarded(len(spans) - count, count)
        if count:
            line = f"{self._backend.shown_url} rejected {count} spans: {reason or 'see its log'}"
            self._telemetry.warn("rejected", line)
        return len(spans) - count

    async def _post(self, body: bytes) -> Reply:
        backoff = _FIRST_WAIT_SECONDS
        while (reply := await self._backend.post(body)).is_retryable:
            self.is_failing = True
            self._telemetry.retried(f"retrying {self._backend.shown_url}: {reply.problem}")
            jitter = random.uniform(0.8, 1.2)
            if self._hurried.is_set():
                await asyncio.sleep(_HURRIED_WAIT_SECONDS * jitter)
            else:
                wait_seconds = max(reply.retry_after_seconds, backoff * jitter)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._hurried.wait(), wait_seconds)
            backoff = min(2 * backoff, _LONGEST_WAIT_SECONDS)
        return reply
