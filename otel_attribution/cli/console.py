"""The rich console on which commands print."""

import os
import sys

from rich.console import Console

_PIPED_WIDTH = 120


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # rich would exit with code 1, before the command has finished its files.
        raise BrokenPipeError


def stdout_console() -> Console:
    """Colour on a terminal; in a pipe or file, plain text whose width does not depend on one."""
    is_sized = sys.stdout.isatty() or "COLUMNS" in os.environ
    return _Console(width=None if is_sized else _PIPED_WIDTH, highlight=False, markup=False)
