"""The queue of acknowledged spans, which enter the pipeline as fast as it has room for them."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence

from otel_attribution.exporters.span_size import SPAN_BYTES
from otel_attribution.gateway.spool import Spool
from otel_attribution.gateway.wire import WireSpan
from otel_attribution.processors.pipeline import Pipeline
from otel_attribution.schemas.settings import Settings

_POLL_SECONDS = 0.01
_TURN_SPANS = 32
# A sender's clock may be slow, so even a span that looks old waits for other senders' next batch.
_SHORTEST_HOLD_SECONDS = 7.0
_STALE_SECONDS = 10.0


def hold_used_seconds(age_seconds: float, max_hold_seconds: float) -> float:
    """How much of its hold a span has spent on its way to the pipeline."""
    # A replayed file, or a wrong clock: a shorter hold would save nothing, and split its trace.
    if age_seconds > max_hold_seconds + _STALE_SECONDS:
        return 0.0
    return max(0.0, min(age_seconds, max_hold_seconds - _SHORTEST_HOLD_SECONDS))


class SpanQueue:
    """For the event loop's thread alone. It never drops a span: when it is full, refuse more."""

    def __init__(self, pipeline: Pipeline, settings: Settings) -> None:
        self.size_bytes = 0
        self._pipeline = pipeline
        self._max_hold_seconds = settings.max_hold_seconds
        self._max_bytes = pipeline.budget.gateway_queue
        self._queue: deque[WireSpan] = deque()
        self._changed = asyncio.Event()
        self._is_finishing = False

    @property
    def is_full(self) -> bool:
        return self.size_bytes >= self._max_bytes

    def add(self, spans: Sequence[WireSpan]) -> None:
        for span in spans:
            self._pipeline.expect(span.trace_id)
        self._queue += spans
        self.size_bytes += sum(span.size_bytes for span in spans)
        self._changed.set()

    async def refill(self, spool: Spool) -> None:
        """Add what an earlier process left in the spool, leaving room for new requests."""
        while not self._is_finishing:
            if self.size_bytes >= self._max_bytes // 2:
                await asyncio.sleep(_POLL_SECONDS)
            elif spans := await asyncio.to_thread(spool.read_found):
                self.add(spans)
            else:
                return

    async def run(self) -> None:
        """Feed the pipeline, until `finish` has been called and the queue is empty."""
        while self._queue or not self._is_finishing:
            if not self._queue:
                self._changed.clear()
                await self._changed.wait()
            for _ in range(_TURN_SPANS):
                if self._queue and self._pipeline.has_room:
                    self._feed_one()
            await asyncio.sleep(0 if self._pipeline.has_room else _POLL_SECONDS)

    def finish(self) -> None:
        self._is_finishing = True
        self._changed.set()

    def feed_rest(self) -> None:
        """Without waiting for room, at the cost of scores."""
        while self._queue:
            self._feed_one()

    def _feed_one(self) -> None:
        span = self._queue.popleft()
        self.size_bytes -= span.size_bytes
        used_seconds = hold_used_seconds(time.time() - span.end_ns / 1e9, self._max_hold_seconds)
        # Twice: it is copied into the request to the backend.
        self._pipeline.feed(span, span.trace_id, used_seconds, 2 * span.size_bytes + SPAN_BYTES)
