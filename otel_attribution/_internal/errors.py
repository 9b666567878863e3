"""Errors that a user can cure. Each message is one line that names the cause and the cure."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError


class AttributionError(Exception):
    """Bad input, a bad setting, a bad bundle or a missing extra."""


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
