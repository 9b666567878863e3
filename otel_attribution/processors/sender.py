"""The thread that calls the exporter, so that a hung backend holds up nothing else."""

import math
import queue
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from otel_attribution._internal.gil import pace, pause
from otel_attribution.exporters.attaching import Outgoing
from otel_attribution.exporters.health import Health, SpanOutcome
from otel_attribution.processors.assembly.host import Clock
from otel_attribution.processors.byte_queue import ByteQueue
from otel_attribution.processors.memory_budget import MemoryBudget
from otel_attribution.processors.threads import start_thread

_WAKE_BYTES = 1536 * 2**10  # In memory. So much is sent without waiting for more.


class _BatchLimit(NamedTuple):
    wire_bytes: int
    spans: int


# gRPC servers take 4 MiB by default, and the resource needs some of that.
_USUAL = _BatchLimit(3840 * 2**10, 512)
# Exporters need not be safe to call concurrently, so only larger requests can make up for a
# distant backend. The Collector takes 20 MiB over HTTP.
_LARGE = _BatchLimit(16 * 2**20, 4096)
_SUCCESSES_TO_GROW = 2
_MAX_EXPANSION = 2  # From memory to the wire, as for Latin-1 text in UTF-8.


class Exporter(Protocol):
    """Attaches attributes to spans of one format and delivers them. Any method may raise."""

    may_resend: bool  # Whether a batch that failed may be passed again, in parts.

    def wire_bytes(self, span: Outgoing) -> int:
        """At least the size of its encoding."""

    def export(self, batch: list[Outgoing], health: Health) -> bool: ...

    def force_flush(self, timeout_seconds: float) -> bool: ...

    def shutdown(self, timeout_seconds: float) -> None: ...


@dataclass(slots=True)
class Flush:
    """A marker that follows the work before it through each thread, and is answered by each."""

    deadline: float
    clock: Clock
    lost_before: int  # Spans and alerts whose loss an earlier flush has reported.
    is_last: bool
    replies: "queue.SimpleQueue[bool]"  # Quoted, as gevent replaces the class.

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - self.clock())

    def wait_for_reply(self) -> bool:
        try:
            return self.replies.get(timeout=self.seconds_left)
        except queue.Empty:
            return False


class Sender:
    def __init__(
        self,
        exporter: Exporter,
        health: Health,
        budget: MemoryBudget,
        linger_seconds: float,
        publish: Callable[[], None],
    ) -> None:
        self.queue: ByteQueue[Outgoing | Flush] = ByteQueue()
        self._exporter = exporter
        self._health = health
        self._linger_seconds = linger_seconds
        self._wake_bytes = min(budget.sender_batch, _WAKE_BYTES)
        self._backlog_bytes = budget.sender_backlog
        self._may_grow = exporter.may_resend
        self._successes = 0  # In a row, while a backlog remained.
        self._publish = publish
        self._is_stopped = False

    def start(self) -> None:
        start_thread("sender", self._run)

    def put(self, span: Outgoing) -> None:
        self.queue.put(span, span.size_bytes)

    def abandon(self) -> None:
        """Stop without exporting the rest. Shutting the exporter down cuts its retries short."""
        self._is_stopped = True
        start_thread("closer", lambda: self._guarded(lambda: self._exporter.shutdown(0.0)))

    def _run(self) -> None:
        pace(lambda: self.queue.size_bytes > 2 * self._wake_bytes)
        while not self._is_stopped:
            self.queue.wait(math.inf, self._linger_seconds, self._wake_bytes)
            while self.queue and not self._is_stopped:
                if isinstance(flush := self.queue.peek(), Flush):
                    self.queue.take()
                    self._answer(flush)
                else:
                    self._export_batch()

    def _export_batch(self) -> None:
        is_large = self._may_grow and self._successes >= _SUCCESSES_TO_GROW
        parts, size_bytes = self._take(_LARGE if is_large else _USUAL)
        batch = [span for part in parts for span in part]
        is_delivered = self._export(batch)
        if is_delivered or len(parts) == 1:
            self._count(batch, is_delivered)
        else:  # The backend may have refused it for its size.
            for part in parts:
                is_taken = not self._is_stopped and self._export(part)
                self._may_grow &= not is_taken
                self._count(part, is_taken)
        self.queue.free(size_bytes)
        is_behind = is_delivered and self.queue.size_bytes > self._backlog_bytes
        self._successes = self._successes + 1 if is_behind else 0
        self._publish()

    def _take(self, limit: _BatchLimit) -> tuple[list[list[Outgoing]], int]:
        """A batch, in parts of the usual size, and its bytes in memory.

        A span over the usual limit is exported alone, so it can only fail alone.
        """
        # Measuring reads the text, and is needless if all that waits surely fits.
        is_short = _MAX_EXPANSION * self.queue.size_bytes <= _USUAL.wire_bytes
        parts: list[list[Outgoing]] = [[]]
        size_bytes = wire_bytes = part_bytes = 0
        for count in range(limit.spans):
            if not self.queue or isinstance(span := self.queue.peek(), Flush):
                break
            own = _MAX_EXPANSION * span.size_bytes if is_short else self._measure(span)
            if count and (wire_bytes + own > limit.wire_bytes or own > _USUAL.wire_bytes):
                break
            if count and (part_bytes + own > _USUAL.wire_bytes or len(parts[-1]) == _USUAL.spans):
                parts.append([])
                part_bytes = 0
            parts[-1].append(span)
            size_bytes += self.queue.take()[1]
            wire_bytes, part_bytes = wire_bytes + own, part_bytes + own
            if own > _USUAL.wire_bytes:
                break
        return parts, size_bytes

    def _measure(self, span: Outgoing) -> int:
        pause()
        try:
            return self._exporter.wire_bytes(span)
        except Exception:  # Exporting it will tell what is wrong.
            return _MAX_EXPANSION * span.size_bytes

    def _export(self, batch: list[Outgoing]) -> bool:
        return self._guarded(lambda: self._exporter.export(batch, self._health))

    def _count(self, batch: list[Outgoing], is_delivered: bool) -> None:
        for outcome, count in Counter(span.outcome for span in batch if span.outcome).items():
            is_lost = not is_delivered and outcome is not SpanOutcome.UNENCODABLE
            self._health.count(SpanOutcome.EXPORT_FAILED if is_lost else outcome, count)

    def _answer(self, flush: Flush) -> None:
        self._publish()
        lost = self._health.lost
        is_ok = self._guarded(lambda: self._exporter.force_flush(flush.seconds_left))
        if flush.is_last:
            self._is_stopped = True
            is_ok &= self._guarded(lambda: self._exporter.shutdown(flush.seconds_left))
        flush.replies.put(is_ok and lost == flush.lost_before)

    def _guarded(self, call: Callable[[], bool | None]) -> bool:
        try:
            return call() is not False
        except BaseException as error:  # Even SystemExit must not end this thread.
            self._health.failed("export", error)
            return False
