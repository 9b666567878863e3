"""The queue of acknowledged spans, which enter the pipeline as fast as it has room for them."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan

from otel_attribution.exporters.sizes import SPAN_BYTES, span_bytes
from otel_attribution.integrations.gateway.spans import ReceivedSpan
from otel_attribution.integrations.gateway.wire import WireSpan
from otel_attribution.processors.pipeline import Pipeline
from otel_attribution.processors.skeleton import LINK_BYTES, TRACE_BYTES
from otel_attribution.schemas.settings import Settings

_POLL_SECONDS = 0.01
_TURN_SPANS = 32
_BACKLOG_BYTES = 2 * 2**20
# Time enough for the rest of a span's request to join it.
_SHORTEST_HOLD_SECONDS = 3.0
_STALE_SECONDS = 10.0


def hold_used_seconds(age_seconds: float, max_hold_seconds: float) -> float:
    """How much of its hold a span has spent on its way to the pipeline."""
    # A replayed file, or a wrong clock: hurrying would save nothing, and split its trace.
    if age_seconds > max_hold_seconds + _STALE_SECONDS:
        return 0.0
    return max(0.0, min(age_seconds, max_hold_seconds - _SHORTEST_HOLD_SECONDS))


class _Inlet:
    """`Pipeline.on_end` for a host that can wait. An app cannot, so that one sheds and drops."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._ended = pipeline._ended
        self._mailbox = pipeline._worker.mailbox
        self._outbox = pipeline._sender.mailbox
        # A span that ended a while ago is no sign here that the worker is behind.
        pipeline._worker._overload_seconds = math.inf

    @property
    def unread_bytes(self) -> int:
        return self._mailbox.size_bytes

    @property
    def is_idle(self) -> bool:
        return not (self._mailbox.size_bytes or self._outbox.size_bytes)

    def put(self, span: ReadableSpan, ended_at: float, size_bytes: int) -> None:
        next(self._ended)
        self._mailbox.put((span, ended_at, size_bytes), size_bytes + TRACE_BYTES + LINK_BYTES)


class Feeder:
    """For the event loop's thread alone. It never drops a span: when it is full, refuse more."""

    def __init__(self, pipeline: Pipeline, settings: Settings) -> None:
        self.size_bytes = 0
        self._pipeline = pipeline
        self._inlet = _Inlet(pipeline)
        self._max_hold_seconds = settings.max_hold_seconds
        cap = settings.max_memory_bytes
        self._max_bytes = cap // 8
        # Room for what the pipeline holds back (5/8) and a batch to send (1/16), but short of
        # where it sheds scores (3/4).
        self._room_bytes = cap * 11 // 16
        self._backlog_bytes = min(_BACKLOG_BYTES, cap // 16)  # Enough to wake the worker.
        self._queue: deque[WireSpan] = deque()
        self._changed = asyncio.Event()
        self._is_finishing = False

    @property
    def is_full(self) -> bool:
        return self.size_bytes >= self._max_bytes

    def add(self, spans: Sequence[WireSpan]) -> None:
        self._queue += spans
        self.size_bytes += sum(span.size_bytes for span in spans)
        self._changed.set()

    async def run(self) -> None:
        """Feed the pipeline, until `finish` has been called and the queue is empty."""
        while self._queue or not self._is_finishing:
            if not self._queue:
                self._changed.clear()
                await self._changed.wait()
            for _ in range(_TURN_SPANS):
                if self._queue and self._has_room():
                    self._feed_one()
            await asyncio.sleep(0 if self._has_room() else _POLL_SECONDS)

    def finish(self) -> None:
        self._is_finishing = True
        self._changed.set()

    def feed_rest(self) -> None:
        """Without waiting for room, at the cost of scores."""
        while self._queue:
            self._feed_one()

    def _has_room(self) -> bool:
        is_behind = self._inlet.unread_bytes > self._backlog_bytes
        return self._inlet.is_idle or not (
            is_behind or self._pipeline.size_bytes > self._room_bytes
        )

    def _feed_one(self) -> None:
        source = self._queue.popleft()
        self.size_bytes -= source.size_bytes
        try:
            span = ReceivedSpan(source)
            size = span_bytes(span)
        except Exception as error:  # Our own bug, which may cost the span its score and no more.
            self._pipeline.health.failed("read", error)
            span, size = ReceivedSpan(source, only_ids=True), SPAN_BYTES
        age_seconds = time.time() - (span.end_time or 0) / 1e9
        used_seconds = hold_used_seconds(age_seconds, self._max_hold_seconds)
        self._inlet.put(span, time.monotonic() - used_seconds, source.size_bytes + size)
