"""A circuit breaker: stop calling a provider that keeps failing."""

import math
import threading
import time
from collections.abc import Callable

from otel_attribution._internal.errors import AttributionError
from otel_attribution.llm.errors import ANSWERED, FATAL, ModelError


class CircuitBreaker:
    """Opens at a fatal error or after `max_failures` in a row. Threads may share it.

    By default it stays open. After a pause, one more failure opens it for twice as long.
    """

    def __init__(
        self,
        max_failures: int,
        first_pause_seconds: float = math.inf,
        max_pause_seconds: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._max_failures = max_failures
        self._first_pause_seconds, self._max_pause_seconds = first_pause_seconds, max_pause_seconds
        self._clock = clock
        self._lock = threading.RLock()  # Guards all below.
        self._failures = 0
        self._open_until = -math.inf
        self.opened_by: AttributionError | None = None  # The first such error given to `record`.

    @property
    def is_open(self) -> bool:
        return self._clock() < self._open_until

    def record(self, error: AttributionError | None) -> None:
        """The end of one item. A provider that answered is up, whatever the answer was."""
        with self._lock:
            if error is None or isinstance(error, ANSWERED):
                self._failures = 0
            elif self.record_failure(error):
                self.opened_by = self.opened_by or error

    def record_failure(self, error: AttributionError) -> bool:
        """Count any error as a failure, and return whether the breaker is now open."""
        is_fatal = isinstance(error, FATAL) or not isinstance(error, ModelError)
        with self._lock:
            self._failures = max(self._failures + 1, self._max_failures if is_fatal else 0)
            if (extra := self._failures - self._max_failures) >= 0:
                pause = self._first_pause_seconds * 2 ** min(extra, 10)
                self.open_until(self._clock() + min(pause, self._max_pause_seconds))
            return self.is_open

    def open_until(self, end: float) -> None:
        with self._lock:
            self._open_until = max(self._open_until, end)
