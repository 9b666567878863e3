"""Sharing the interpreter with the app: long work calls `pause` between its small pieces."""

import threading
import time
from collections.abc import Callable

# Python lets a busy thread keep a waking one waiting for 5 ms; we let go far sooner.
_TURN_SECONDS = 0.0005


class _Turn(threading.local):
    ends = float("inf")
    is_behind: Callable[[], bool]


_turn = _Turn()


def pace(is_behind: Callable[[], bool]) -> None:
    """Make `pause` take effect on this thread."""
    _turn.ends, _turn.is_behind = 0.0, is_behind


def pause() -> None:
    """On the processor's threads, let a waiting app thread run if our turn is over."""
    if time.perf_counter() > _turn.ends:
        # A busy app keeps the GIL for 5 ms each time, so politeness would deepen a backlog.
        if not _turn.is_behind():
            time.sleep(1e-6)  # Not 0, which neither gevent nor the kernel need take as a switch.
        _turn.ends = time.perf_counter() + _TURN_SECONDS
