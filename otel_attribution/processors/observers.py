"""The thread that passes each final analysis to metrics, files and `on_anomaly`."""

import math
import threading
from collections.abc import Callable, Sequence

from otel_attribution._internal.gil import pace, pause
from otel_attribution.exporters.health import Health
from otel_attribution.processors.byte_queue import ByteQueue
from otel_attribution.processors.memory_budget import MemoryBudget
from otel_attribution.processors.sender import Flush
from otel_attribution.processors.threads import start_thread
from otel_attribution.schemas.report import Analysis

Observer = Callable[[Analysis], object]


class Observers:
    """Calls observers on a thread of their own, so that a slow one holds up no span."""

    def __init__(self, observers: Sequence[Observer], health: Health, budget: MemoryBudget) -> None:
        self.queue: ByteQueue[Analysis | Flush] = ByteQueue()
        self._observers = tuple(observers)
        self._health = health
        self._budget = budget
        self._thread_id: int | None = None

    @property
    def is_calling(self) -> bool:
        """Whether the code that asks is an observer's."""
        return threading.get_ident() == self._thread_id

    def start(self) -> None:
        start_thread("observers", self._run)

    def put(self, analysis: Analysis, size_bytes: int) -> None:
        if self.queue.size_bytes > self._budget.observer_queue:
            self._health.failed("observer", OverflowError())
        else:
            self.queue.put(analysis, size_bytes)

    def _run(self) -> None:
        self._thread_id = threading.get_ident()
        pace(lambda: self.queue.size_bytes > self._budget.observer_backlog)
        while self._serve_one():  # A call for each, so that no analysis is kept while we wait.
            pass

    def _serve_one(self) -> bool:
        while not self.queue:
            self.queue.wait(math.inf, 0.0, 0)
        item, size_bytes = self.queue.take()
        if isinstance(item, Flush):
            item.replies.put(True)
            return not item.is_last
        for observer in self._observers:
            pause()
            try:
                observer(item)
            except BaseException as error:  # Even SystemExit must not end this thread.
                self._health.failed("observer", error)
        self.queue.free(size_bytes)
        return True
