"""The seams for those who act on an analysis: observers, and a reviewer."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from otel_attribution._internal.gil import pace, pause
from otel_attribution.exporters.health import Health
from otel_attribution.processors.byte_queue import ByteQueue, start_thread
from otel_attribution.processors.sender import Flush
from otel_attribution.schemas.report import Analysis

Observer = Callable[[Analysis], object]


class Reviewer(Protocol):
    """A second opinion on failed or anomalous traces, such as an LLM judge's."""

    def submit(self, analysis: Analysis, done: Callable[[Analysis | None], None]) -> bool:
        """Accept or refuse without blocking, and leave `analysis` as it is.

        If it accepts, it calls `done` once, from any thread, with a new analysis, or with None to
        keep the model's verdict.
        """

    def close(self, timeout_seconds: float) -> None:
        """Finish what can be finished in this time, and stop."""


class Observers:
    """Calls observers on a thread of their own, so that a slow one holds up no span."""

    def __init__(self, observers: Sequence[Observer], health: Health, max_bytes: int) -> None:
        self.mailbox: ByteQueue[Analysis | Flush] = ByteQueue()
        self._observers = tuple(observers)
        self._health = health
        self._max_bytes = max_bytes
        self._thread_id: int | None = None

    @property
    def is_calling(self) -> bool:
        """Whether the code that asks is an observer's."""
        return threading.get_ident() == self._thread_id

    def start(self) -> None:
        if self._observers:
            start_thread("observers", self._run)

    def tell(self, analysis: Analysis, size_bytes: int) -> None:
        if self.mailbox.size_bytes > self._max_bytes:
            self._health.failed("observer", OverflowError())
        elif self._observers:
            self.mailbox.put(analysis, size_bytes)

    def flush(self, flush: Flush) -> None:
        if self._observers:
            self.mailbox.put_urgently(flush)
        else:
            flush.replies.put(True)

    def _run(self) -> None:
        self._thread_id = threading.get_ident()
        pace(lambda: self.mailbox.size_bytes > self._max_bytes // 2)
        while self._serve_one():
            self.mailbox.free()

    def _serve_one(self) -> bool:
        while not self.mailbox:
            self.mailbox.wait(math.inf, 0.0, 0)
        item = self.mailbox.take()
        if isinstance(item, Flush):
            item.replies.put(True)
            return not item.is_last
        for observer in self._observers:
            pause()
            try:
                observer(item)
            except BaseException as error:  # Even SystemExit must not end this thread.
                self._health.failed("observer", error)
        return True
