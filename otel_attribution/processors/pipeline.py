"""One process's live path: the threads behind the hooks, and their cap on memory."""

import itertools
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from opentelemetry.metrics import MeterProvider

from otel_attribution.exporters.health import Health, SpanOutcome
from otel_attribution.processors.assembly.host import Analyze, Clock, RawSpan, SpanFormat
from otel_attribution.processors.assembly.release_policy import Limits, Trigger
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.processors.exit_guard import exit_guard
from otel_attribution.processors.memory_budget import MESSAGE_BYTES, MemoryBudget
from otel_attribution.processors.observers import Observer, Observers
from otel_attribution.processors.reloading import ReloadingAnalyzer
from otel_attribution.processors.sender import Exporter, Flush, Sender
from otel_attribution.processors.threads import start_thread
from otel_attribution.processors.worker import AsyncJudge, Worker
from otel_attribution.schemas.settings import Settings

DEFAULT_TIMEOUT_MILLIS = 30_000
_LONGEST_TIMEOUT_SECONDS = 86_400.0


class Pipeline:
    """It does nothing until `start`, and does not survive a fork.

    An app cannot wait, so it puts a span on `queue` if it `fits`, and otherwise calls `refuse`. A
    gateway can: from one thread, it calls `expect` as it accepts a span, and `feed` once the
    pipeline `has_room`.
    """

    def __init__(
        self,
        exporter: Exporter,
        format: SpanFormat,
        analyze: Analyze,
        settings: Settings,
        *,
        source: SpanSource = SpanSource.PROCESSOR,
        observers: Sequence[Observer] = (),
        judge: AsyncJudge | None = None,
        reloading: ReloadingAnalyzer | None = None,
        meter_provider: MeterProvider | None = None,
        clock: Clock = time.monotonic,
    ) -> None:
        self.clock = clock
        self.budget = budget = MemoryBudget(settings.max_memory_bytes)
        self.health = health = Health(meter_provider, clock)
        # Spans are released this much early, to be scored and exported within their time.
        margin_seconds = min(1.0, settings.max_hold_seconds / 5)
        limits = Limits(source, settings.max_hold_seconds - margin_seconds)
        self._sender = Sender(exporter, health, budget, margin_seconds / 4, self._publish)
        self._observers = Observers(observers, health, budget)
        self._judge = judge
        self._reloading, self._reload_seconds = reloading, settings.reload_seconds
        self._stopped = threading.Event()
        self._worker = Worker(
            format, analyze, limits, budget, clock, health, self._sender, self._observers, judge
        )
        self.queue = self._worker.queue
        self.credit = 0  # Until `queue.posted` reaches this, there is surely room.
        # If gevent patches later, its queues could not be woken from our real threads.
        self._new_queue: Callable[[], queue.SimpleQueue[bool]] = queue.SimpleQueue
        self.ended = itertools.count()  # `next` is atomic, so the hooks need no lock.
        self._shutdowns = itertools.count()
        self._reported_drops = 0
        self.is_closed = False
        self._shutdown_result = False

    @property
    def size_bytes(self) -> int:
        return self._worker.size_bytes

    def start(self) -> None:
        self._sender.start()
        self._observers.start()
        self._worker.start()
        if self._reloading and self._reloading.folder and self._reload_seconds:
            watch = partial(self._reloading.watch, self._reload_seconds, self._stopped)
            start_thread("reloader", partial(watch, partial(self.health.failed, "reload")))

    def fits(self, size_bytes: int) -> bool:
        """Whether a message may be posted. Well under the cap, it also renews the credit."""
        if self.is_closed:
            return False
        posted, used = self.queue.posted, self._worker.size_bytes + size_bytes + MESSAGE_BYTES
        if used <= self.budget.unchecked:
            self.credit = posted + self.budget.credit - MESSAGE_BYTES
        return used <= self.budget.cap

    def refuse(self, span: RawSpan, number: int) -> None:
        """Count the ended span with this number, which did not fit."""
        if self.is_closed:
            self.health.count_late(number)
            self._publish()  # Our threads are gone.
            return
        self.health.count(SpanOutcome.MEMORY_FULL)
        self._worker.dropped.append((self._worker.format.ids(span)[0], self.clock()))
        if not self.queue:  # The worker publishes the count after any message.
            self.queue.put(lambda: None, 1)

    @property
    def has_room(self) -> bool:
        """Whether a span can be fed at no cost in scores, or waiting would free nothing."""
        if not (self.queue.size_bytes or self._sender.queue.size_bytes):
            return True
        is_behind = self.queue.size_bytes > self.budget.gateway_backlog
        return not is_behind and self.size_bytes <= self.budget.gateway_pause

    def expect(self, trace_id: str) -> None:
        """Keep a trace from being closed until one more span of it has been fed."""
        self._worker.expected[trace_id] = self._worker.expected.get(trace_id, 0) + 1

    def feed(self, span: RawSpan, trace_id: str, age_seconds: float, size_bytes: int) -> None:
        """Take an expected span, even without room. Its age counts towards its hold."""
        next(self.ended)
        self.queue.put((span, self.clock() - age_seconds, size_bytes), size_bytes + MESSAGE_BYTES)
        self._worker.expected[trace_id] -= 1
        if not self._worker.expected[trace_id]:
            del self._worker.expected[trace_id]

    @exit_guard.flushing()
    def force_flush(self, timeout_millis: float | None = DEFAULT_TIMEOUT_MILLIS) -> bool:
        if self.is_closed:
            return False
        flush = self._new_flush(timeout_millis, is_last=False)
        self.queue.put_urgently(partial(self._worker.release_held, Trigger.FLUSH))
        halfway = flush.deadline - flush.seconds_left / 2
        self.queue.put_urgently(partial(self._worker.flush, flush, review_deadline=halfway))
        # Asked again, because nobody answers a flush that is queued behind the shutdown.
        is_ok = not self.is_closed and self._wait(flush)
        if not is_ok:  # Only now: what is lost after a timeout is for the next flush to report.
            self._reported_drops = self.health.lost
        return is_ok

    @exit_guard.flushing()
    def shutdown(self, timeout_millis: float | None = DEFAULT_TIMEOUT_MILLIS) -> bool:
        if next(self._shutdowns):
            return self._shutdown_result
        self.is_closed, self.credit = True, 0
        self._stopped.set()
        flush = self._new_flush(timeout_millis, is_last=True)
        halfway = self._worker.shed_after = flush.deadline - flush.seconds_left / 2
        self.queue.put_urgently(partial(self._worker.release_held, Trigger.SHUTDOWN))
        if self._judge:
            self._close_judge(self._judge, halfway)
        self.queue.put_urgently(partial(self._worker.flush, flush, review_deadline=self.clock()))
        is_ok = self._wait(flush)
        if not flush.seconds_left:
            with suppress(RuntimeError):  # Python 3.12 starts no thread while it exits.
                self._sender.abandon()
        lost = self.health.close(self.ended)
        self._shutdown_result = is_ok and not lost
        self._publish()
        return self._shutdown_result

    def _close_judge(self, judge: AsyncJudge, deadline: float) -> None:
        offered = Flush(deadline, self.clock, 0, False, self._new_queue())
        self.queue.put_urgently(lambda: offered.replies.put(True))
        offered.wait_for_reply()
        try:
            judge.close(offered.seconds_left)
        except Exception as error:
            self.health.failed("review", error)

    def _new_flush(self, timeout_millis: float | None, is_last: bool) -> Flush:
        seconds = (DEFAULT_TIMEOUT_MILLIS if timeout_millis is None else timeout_millis) / 1000
        deadline = self.clock() + min(seconds, _LONGEST_TIMEOUT_SECONDS)
        return Flush(deadline, self.clock, self._reported_drops, is_last, self._new_queue())

    def _wait(self, flush: Flush) -> bool:
        replies = [flush.wait_for_reply() for _ in range(1 + self._observers.flush_replies)]
        return all(replies)

    def _publish(self) -> None:
        self.health.publish(self.size_bytes)
