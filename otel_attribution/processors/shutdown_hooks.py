"""The ways in which a process ends or forks without telling its span processors."""

import atexit
import os
import signal
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import parent_process, util
from types import FrameType, MethodType

from otel_attribution._internal.errors import AttributionError


def _weakly(method: Callable[[], object]) -> Callable[[], None]:
    """For hooks that cannot be removed: they must not keep their owner alive, or raise."""
    assert isinstance(method, MethodType)
    reference = weakref.WeakMethod(method)

    def call() -> None:
        if alive := reference():
            with suppress(Exception):
                alive()

    return call


def after_fork(call: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_weakly(call))


def at_exit(call: Callable[[], None]) -> Callable[[], None]:
    """Run `call` when this process or a `multiprocessing` child ends. Returns how to cancel."""
    atexit.register(call)
    # Each child starts by clearing the finalizers, even those that importing the app made.
    util.register_after_fork(call, _at_child_exit)
    _at_child_exit(call)
    return lambda: atexit.unregister(call)


def _at_child_exit(call: Callable[[], None]) -> None:
    """A `multiprocessing` child ends by `os._exit`, and runs only that module's finalizers."""
    if parent_process() is not None:
        util.Finalize(None, call, exitpriority=0)


def at_sigterm(call: Callable[[], None]) -> None:
    """Run `call`, and then do whatever SIGTERM would have done."""
    if threading.current_thread() is not threading.main_thread():
        raise AttributionError(
            "flush_on_sigterm sets a signal handler; make the processor on the main thread"
        )
    previous, call = signal.getsignal(signal.SIGTERM), _weakly(call)

    def handle(number: int, frame: FrameType | None) -> None:
        call()
        if callable(previous):
            previous(number, frame)
        elif previous is not signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    signal.signal(signal.SIGTERM, handle)
