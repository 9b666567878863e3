"""Sharing the interpreter with the app."""

import time
from collections.abc import Callable

# Python lets a busy thread keep a waking one waiting for 5 ms; we let go far sooner.
_TURN_SECONDS = 0.0004


class Pacer:
    """Call it between small pieces of work, on one thread, to let a waiting app thread run."""

    def __init__(self, is_behind: Callable[[], bool]) -> None:
        self._is_behind = is_behind
        self._turn_ends = 0.0

    def __call__(self) -> None:
        # A busy app keeps the GIL for 5 ms each time, so politeness would deepen a backlog.
        if time.perf_counter() > self._turn_ends and not self._is_behind():
            time.sleep(1e-6)  # Not 0, which neither gevent nor the kernel need take as a switch.
            self._turn_ends = time.perf_counter() + _TURN_SECONDS
