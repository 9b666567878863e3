"""How commands write: files whole or not at all, and messages as one plain line on stderr."""

import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TextIO

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import one_line

STDOUT = "-"


def say(line: str) -> None:
    """On standard error, since a result may take standard output."""
    click.echo(one_line(line), err=True)


def tell(level: str, message: str) -> None:
    say(f"{level}: {message}")


def warn(message: str) -> None:
    tell("warning", message)


def discard_stdout() -> None:
    """Once the reader has gone, keep later writes, and the flush at exit, from failing."""
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


@contextmanager
def atomic_write(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[TextIO]:
    """A UTF-8 text stream that becomes `path` only if the block ends without an error.

    Entering fails if `path` cannot be written or is one of `inputs`, so enter before long work.
    "-" is standard output.
    """
    path = Path(path)
    if str(path) == STDOUT:
        yield sys.stdout
    elif path.exists() and not path.is_file():
        # A pipe or a device such as /dev/null must be written to, not replaced.
        with _open(path, "w", shown=path) as stream:
            yield stream
    else:
        _check_replaceable(path, inputs)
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


def _check_replaceable(path: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    from otel_attribution.ingest.files.traces import would_read

    if not path.exists():
        return
    if would_read(inputs, path):
        raise AttributionError(f"{path} is also an input and would be lost; write somewhere else")
    if not os.access(path, os.W_OK):
        raise AttributionError(f"cannot write {path}: it is read-only; choose another path")


def _open(path: Path, mode: Literal["w", "x"], shown: Path) -> TextIO:
    try:
        return path.open(mode, encoding="utf-8", errors="replace", newline="\n")
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        hint = "create its folder first" if missing else "choose another path"
        raise AttributionError(f"cannot write {shown}: {error.strerror}; {hint}") from None
