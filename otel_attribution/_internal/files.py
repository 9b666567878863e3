"""Write a file whole or not at all."""

import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TextIO

from otel_attribution._internal.errors import AttributionError


@contextmanager
def atomic_write(path: Path) -> Iterator[TextIO]:
    """A UTF-8 text stream that becomes `path` only if the block ends without an error.

    Entering fails if `path` cannot be written, so enter before long work.
    """
    if path.exists() and not path.is_file():
        # A pipe or a device such as /dev/null must be written to, not replaced.
        with _open(path, "w", shown=path) as stream:
            yield stream
        return
    if path.exists() and not os.access(path, os.W_OK):
        raise AttributionError(f"cannot write {path}: it is read-only; choose another path")
    target = Path(os.path.realpath(path))
    # Hidden, so that it is not read as an input from the same folder.
    draft = target.with_name(f".otel-attribution-{secrets.token_hex(6)}.tmp")
    stream = _open(draft, "x", shown=path)
    try:
        with stream, _unwinding_on_sigterm():
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default SIGTERM ends the process on the spot, which would leave the draft behind."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _open(path: Path, mode: Literal["w", "x"], shown: Path) -> TextIO:
    try:
        return path.open(mode, encoding="utf-8", errors="replace", newline="\n")
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        hint = "create its folder first" if missing else "choose another path"
        raise AttributionError(f"cannot write {shown}: {error.strerror}; {hint}") from None
