"""Sharing the interpreter with the app: long work calls `pause` between its small pieces."""

import sys
import threading
import time
from collections.abc import Callable

# Python lets a busy thread keep a waking one waiting for 5 ms; we let go far sooner.
_TURN_SECONDS = 0.0009


class _Turn(threading.local):
    ends = float("inf")
    is_behind: Callable[[], bool]


_turn = _Turn()


def pace(is_behind: Callable[[], bool]) -> None:
    """Make `pause` take effect on this thread."""
    _turn.ends, _turn.is_behind = 0.0, is_behind


def pause() -> None:
    """On the processor's threads, let a waiting app thread run if our turn is over."""
    began = time.perf_counter()
    if began > _turn.ends:
        if not _turn.is_behind():  # Yielding would deepen a backlog.
            time.sleep(1e-6)  # Not 0, which neither gevent nor the kernel need take as a switch.
        now = time.perf_counter()
        # An app that computes without a break gives the GIL back only by force: match its turn.
        forced = sys.getswitchinterval()
        _turn.ends = now + (forced if now - began >= forced else _TURN_SECONDS)
