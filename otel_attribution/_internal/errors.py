"""Errors that a user can fix. Each message is one line that names the cause and the fix."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import ValidationError


class AttributionError(Exception):
    """Bad input, a bad setting, a bad bundle or a missing extra."""


class InputError(AttributionError):
    """A fault in a file or request. Its message is "place: problem; hint"."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(problem)
        self.place, self.problem, self.hint = "", problem, hint

    def at(self, place: str) -> Self:
        self.place = place
        return self

    def __str__(self) -> str:
        message = f"{self.place}: {self.problem}" if self.place else self.problem
        return f"{message}; {self.hint}" if self.hint else message


class SignalError(Exception):
    """A user's signal failed on a run. Its message is ours, and so is safe to log."""


Warn = Callable[[str], None]
OnError = Callable[[InputError], None]  # A reader calls it and goes on, unless it raises.


def raise_error(error: InputError) -> None:
    """The `OnError` of a caller that wants all of the input or none of it."""
    raise error from None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency, so that its absence names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise AttributionError(
            f"{error.name} is not installed; add it with: pip install 'otel-attribution[{extra}]'"
        ) from error


def first_problem(error: ValidationError) -> str:
    """One line for a pydantic error, without the offending value, which may be private."""
    problem = error.errors(include_input=False)[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]


def type_and_place(error: BaseException) -> str:
    """An exception without its message, which may quote a prompt."""
    last = list(traceback.walk_tb(error.__traceback__))[-1:]
    places = (f" at {Path(frame.f_code.co_filename).name}:{line}" for frame, line in last)
    return type(error).__name__ + "".join(places)
