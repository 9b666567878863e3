"""The thread that calls the exporter, so that a hung backend holds up nothing else."""

import math
import queue
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from otel_attribution._internal.gil import pace
from otel_attribution.exporters.attaching import Outgoing
from otel_attribution.exporters.health import Health, SpanOutcome
from otel_attribution.processors.assembly.host import Clock
from otel_attribution.processors.byte_queue import ByteQueue
from otel_attribution.processors.memory_budget import MemoryBudget
from otel_attribution.processors.threads import start_thread

# In memory. Encoded, a batch is at most twice this, and gRPC servers take 4 MiB by default.
BATCH_BYTES = 1536 * 2**10


class Exporter(Protocol):
    """Attaches attributes to spans of one format and delivers them. Any method may raise."""

    def export(self, batch: list[Outgoing], health: Health) -> bool: ...

    def force_flush(self, timeout_seconds: float) -> bool: ...

    def shutdown(self, timeout_seconds: float) -> None: ...


@dataclass(slots=True)
class Flush:
    """A marker that follows the work before it through each thread, and is answered by each."""

    deadline: float
    clock: Clock
    dropped_before: int  # Spans whose loss an earlier flush has reported.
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
        self._wake_bytes = min(budget.sender_batch, BATCH_BYTES)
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
        """A span over the limit is exported alone, so it can only fail alone."""
        batch: list[Outgoing] = []
        size_bytes = 0
        while self.queue and isinstance(span := self.queue.peek(), Outgoing):
            if batch and size_bytes + span.size_bytes > BATCH_BYTES:
                break
            batch.append(span)
            size_bytes += self.queue.take()[1]
        is_delivered = self._guarded(lambda: self._exporter.export(batch, self._health))
        for outcome, count in Counter(span.outcome for span in batch if span.outcome).items():
            is_lost = not is_delivered and outcome is not SpanOutcome.UNENCODABLE
            self._health.count(SpanOutcome.EXPORT_FAILED if is_lost else outcome, count)
        self.queue.free(size_bytes)
        self._publish()

    def _answer(self, flush: Flush) -> None:
        self._publish()
        dropped = self._health.dropped
        is_ok = self._guarded(lambda: self._exporter.force_flush(flush.seconds_left))
        if flush.is_last:
            self._is_stopped = True
            is_ok &= self._guarded(lambda: self._exporter.shutdown(flush.seconds_left))
        flush.replies.put(is_ok and dropped == flush.dropped_before)

    def _guarded(self, call: Callable[[], bool | None]) -> bool:
        try:
            return call() is not False
        except BaseException as error:  # Even SystemExit must not end this thread.
            self._health.failed("export", error)
            return False
