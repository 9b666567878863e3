"""Where commands write: results to a file or standard output, messages to standard error."""

import os
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TextIO

import click
from rich.console import Console

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.files import atomic_write
from otel_attribution._internal.text import one_line

STDOUT = "-"
_PIPED_WIDTH = 120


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


def open_output(path: Path, inputs: Iterable[Path] = ()) -> AbstractContextManager[TextIO]:
    """Standard output for "-", or else `atomic_write`, unless `path` is one of `inputs`."""
    from otel_attribution.ingest.files.traces import would_read

    if str(path) == STDOUT:
        return nullcontext(sys.stdout)
    if path.is_file() and would_read(inputs, path):
        raise AttributionError(f"{path} is also an input and would be lost; write somewhere else")
    return atomic_write(path)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # rich would exit with code 1, before the command has finished its files.
        raise BrokenPipeError


def stdout_console() -> Console:
    """Colour on a terminal; in a pipe or file, plain text whose width does not depend on one."""
    is_sized = sys.stdout.isatty() or "COLUMNS" in os.environ
    return _Console(width=None if is_sized else _PIPED_WIDTH, highlight=False, markup=False)
