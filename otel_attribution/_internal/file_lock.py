"""An exclusive lock between processes, which never makes its caller wait for ever."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_RETRY_SECONDS = 0.005

# Not filelock: its fork hooks can delay the app's own `os.fork`, or make it raise.
if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, held: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(descriptor: int, held: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_EX | fcntl.LOCK_NB) if held else fcntl.LOCK_UN)


@contextmanager
def file_lock(open_descriptor: Callable[[], int], seconds: float) -> Iterator[bool]:
    """False if the holder is stuck or there are no locks."""
    descriptor = None
    with suppress(OSError):
        descriptor = open_descriptor()
    if descriptor is None:
        yield False
        return
    try:
        yield _acquire(descriptor, seconds)
    finally:
        # Closing alone would leave the lock with any child that was forked meanwhile.
        with suppress(OSError):
            _set_lock(descriptor, held=False)
        os.close(descriptor)


def _acquire(descriptor: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        try:
            _set_lock(descriptor, held=True)
        except OSError as error:
            is_busy = isinstance(error, BlockingIOError | PermissionError)
            if not is_busy or time.monotonic() > deadline:
                return False
            time.sleep(_RETRY_SECONDS)
        else:
            return True
