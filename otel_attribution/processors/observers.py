"""Pass each final analysis to the metrics, alerts and files, none of which waits for another."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from enum import Enum, auto

from otel_attribution._internal.gil import pace, pause
from otel_attribution.exporters.health import Health
from otel_attribution.processors.byte_queue import ByteQueue
from otel_attribution.processors.exit_guard import exit_guard
from otel_attribution.processors.memory_budget import REPORT_STEP_BYTES, TRACE_BYTES, MemoryBudget
from otel_attribution.processors.sender import Flush
from otel_attribution.processors.threads import start_thread
from otel_attribution.schemas.report import Analysis


class Delivery(Enum):
    INLINE = auto()  # On the worker, so it is never omitted, and must never block.
    ALERT = auto()  # On its own thread, without the steps' text, so that thousands can wait.
    FILE = auto()  # On its own thread. It is the first thing to be omitted under load.


@dataclass(frozen=True, slots=True)
class Observer:
    name: str  # As users know it, for the count of what it missed.
    delivery: Delivery
    call: Callable[[Analysis], object]
    wants: Callable[[Analysis], bool] = lambda _: True


class _ObserverThread:
    def __init__(self, observer: Observer, health: Health, backlog_bytes: int) -> None:
        self.observer = observer
        self.queue: ByteQueue[Analysis | Flush] = ByteQueue()
        self.ident: int | None = None
        self._health = health
        self._backlog_bytes = backlog_bytes

    def run(self) -> None:
        self.ident = threading.get_ident()
        pace(lambda: self.queue.size_bytes > self._backlog_bytes)
        while self._serve_one():  # A call for each, so that no analysis is kept while we wait.
            pass

    def _serve_one(self) -> bool:
        while not self.queue:
            self.queue.wait(math.inf, 0.0, 0)
        item, size_bytes = self.queue.take()
        if isinstance(item, Flush):
            item.replies.put(True)
            return not item.is_last
        # The exit does not wait for an alert, which is the user's code and may be slow.
        with exit_guard.working() if self.observer.delivery is Delivery.FILE else nullcontext():
            _call(self.observer, item, self._health)
        self.queue.free(size_bytes)
        return True


class Observers:
    """Only the worker calls `put` and `flush`."""

    def __init__(self, observers: Sequence[Observer], health: Health, budget: MemoryBudget) -> None:
        self._inline = [each for each in observers if each.delivery is Delivery.INLINE]
        self._threads = [
            _ObserverThread(each, health, budget.observer_backlog)
            for each in observers
            if each.delivery is not Delivery.INLINE
        ]
        self.queues = [thread.queue for thread in self._threads]
        self._health = health
        self._budget = budget

    @property
    def flush_replies(self) -> int:
        """How many to wait for. An observer that flushes cannot wait for itself."""
        return sum(thread.ident != threading.get_ident() for thread in self._threads)

    def start(self) -> None:
        for thread in self._threads:
            start_thread(thread.observer.name, thread.run)

    def put(self, analysis: Analysis, size_bytes: int, is_under_load: bool) -> None:
        for observer in self._inline:
            _call(observer, analysis, self._health)
        for thread in self._threads:
            if not thread.observer.wants(analysis):
                continue
            if thread.observer.delivery is Delivery.ALERT:
                self._put_alert(thread, analysis)
            elif is_under_load or thread.queue.size_bytes > self._budget.file_queue:
                self._health.omit(thread.observer.name)
            else:
                thread.queue.put(analysis, size_bytes)

    def flush(self, flush: Flush) -> None:
        for queue in self.queues:
            queue.put_urgently(flush)

    def _put_alert(self, thread: _ObserverThread, analysis: Analysis) -> None:
        if thread.queue.size_bytes > self._budget.alert_queue:
            self._health.omit(thread.observer.name, is_alert=True)
            return
        without_text = replace(analysis, trace=replace(analysis.trace, runs=[]))
        thread.queue.put(without_text, TRACE_BYTES + REPORT_STEP_BYTES * len(analysis.report.steps))


def _call(observer: Observer, analysis: Analysis, health: Health) -> None:
    pause()
    try:
        observer.call(analysis)
    except BaseException as error:  # Even SystemExit must not end the thread.
        health.failed("observer", error)
