"""Keeps the processor's threads out of native code while the interpreter exits.

CPython ends a daemon thread by unwinding its stack. If onnxruntime or pydantic is on that stack,
the whole process aborts. So the exit waits for work in progress, and no more work begins.
"""

import atexit
import time
from collections.abc import Iterator
from contextlib import contextmanager

from otel_attribution.processors.shutdown_hooks import after_fork

_MAX_WAIT_SECONDS = 5.0  # A user's signal or a file may hang.
_POLL_SECONDS = 0.002


class ExitGuard:
    """It polls, and only at exit: a lock would have to survive forks and gevent's patching."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._is_exiting = False
        self._working: set[object] = set()
        self._flushing: set[object] = set()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Wrap each piece of work that may enter native code."""
        token = object()
        self._working.add(token)  # Before the test, or `begin_exit` could miss it.
        try:
            while self._is_paused:
                self._working.discard(token)
                time.sleep(_POLL_SECONDS)
                self._working.add(token)
            yield
        finally:
            self._working.discard(token)

    @contextmanager
    def flushing(self) -> Iterator[None]:
        """Lets work go on for an exit handler that runs after ours, as the provider's may."""
        token = object()
        self._flushing.add(token)
        try:
            yield
        finally:
            self._flushing.discard(token)
            self._wait_for_work()

    def begin_exit(self) -> None:
        self._is_exiting = True
        self._wait_for_work()

    @property
    def _is_paused(self) -> bool:
        return self._is_exiting and not self._flushing

    def _wait_for_work(self) -> None:
        deadline = time.monotonic() + _MAX_WAIT_SECONDS
        while self._is_paused and self._working and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


exit_guard = ExitGuard()
atexit.register(exit_guard.begin_exit)
after_fork(exit_guard.reset)
