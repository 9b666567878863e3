"""The thread that calls the exporter, so that a hung backend holds up nothing else."""

import math
import queue
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from opentelemetry.sdk.trace.export import SpanExporter

from otel_attribution._internal.gil import pace
from otel_attribution.exporters.attaching import BATCH_BYTES, AttachingExporter, Outgoing
from otel_attribution.exporters.fork_safety import shut_down
from otel_attribution.exporters.health import Health
from otel_attribution.processors.byte_queue import ByteQueue, start_thread


@dataclass(slots=True)
class Flush:
    """A marker that follows the work before it through each thread, and is answered by each."""

    deadline: float
    dropped_before: int  # Spans whose loss an earlier flush has admitted.
    is_last: bool
    replies: "queue.SimpleQueue[bool]"  # Quoted, as gevent replaces the class.

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())


class Sender:
    def __init__(
        self,
        connect: Callable[[], SpanExporter],
        health: Health,
        linger_seconds: float,
        enough_bytes: int,
        publish: Callable[[], None],
    ) -> None:
        self.mailbox: ByteQueue[Outgoing | Flush] = ByteQueue()
        self._connect = connect
        self._connected: SpanExporter | None = None
        self._health = health
        self._linger_seconds = linger_seconds
        self._enough_bytes = min(enough_bytes, BATCH_BYTES)
        self._publish = publish
        self._stopped = False
        self._shutdowns = iter([True])  # Taking the one item is atomic.
        self._attaching = AttachingExporter(self._exporter, health)

    def start(self) -> None:
        start_thread("sender", self._run)

    def abandon(self) -> None:
        """Stop without sending the rest. Shutting the exporter down cuts its retries short."""
        self._stopped = True
        start_thread("closer", lambda: self._guarded(lambda: self._shut_down(0.0)))

    def _exporter(self) -> SpanExporter:
        if self._connected is None:
            self._connected = self._connect()
        return self._connected

    def _run(self) -> None:
        pace(lambda: self.mailbox.size_bytes > 2 * self._enough_bytes)
        while not self._stopped:
            self.mailbox.wait(math.inf, self._linger_seconds, self._enough_bytes)
            while self.mailbox and not self._stopped:
                self._send_some()

    def _send_some(self) -> None:
        flushes: list[Flush] = []
        self._attaching.export(self._about_a_batch(flushes))
        self.mailbox.free()
        self._publish()
        for flush in flushes:
            self._answer(flush)

    def _about_a_batch(self, flushes: list[Flush]) -> Iterator[Outgoing]:
        # Short of a batch, so that the span that crosses the line seldom needs its own request.
        size = 0
        while self.mailbox and size < BATCH_BYTES * 0.9:
            item = self.mailbox.take()
            if isinstance(item, Flush):
                flushes.append(item)
                return
            size += item.size_bytes
            yield item

    def _answer(self, flush: Flush) -> None:
        dropped = self._health.dropped
        is_ok = self._guarded(lambda: self._flush_exporter(flush.seconds_left))
        if flush.is_last:
            self._stopped = True
            is_ok &= self._guarded(lambda: self._shut_down(flush.seconds_left))
        flush.replies.put(is_ok and dropped == flush.dropped_before)

    def _flush_exporter(self, timeout_seconds: float) -> object:
        force_flush = getattr(self._exporter(), "force_flush", None)
        return force_flush and force_flush(int(timeout_seconds * 1000))

    def _shut_down(self, timeout_seconds: float) -> None:
        if self._connected is not None and next(self._shutdowns, False):
            shut_down(self._connected, timeout_seconds)

    def _guarded(self, call: Callable[[], object]) -> bool:
        try:
            return call() is not False  # `SpanExporter`'s own methods return None.
        except BaseException as error:
            self._health.failed("export", error)
            return False
