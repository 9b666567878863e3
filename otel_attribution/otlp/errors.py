"""What can be wrong with an export request, and how a reader goes on past a bad span."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from otel_attribution._internal.errors import InputError, OnError
from otel_attribution.schemas.span import Span

T = TypeVar("T")

# What walking a document of the wrong shape raises.
MALFORMED = (InputError, AttributeError, LookupError, TypeError, ValueError, ArithmeticError)


class UnknownEnumError(InputError):
    """A span kind or status code that is probably misspelled. The span is kept."""

    def __init__(self, cause: str, default: str) -> None:
        super().__init__(f"{cause}, and counts as {default}")
        self.cause = cause


def not_traces(signal: str) -> InputError:
    hint = "export from the traces pipeline"
    return InputError(f"this is an OTLP {signal} export, not traces", hint)


def describe(error: Exception, subject: str) -> InputError:
    """One of `MALFORMED`, in a user's terms."""
    if isinstance(error, InputError):
        return error
    if isinstance(error, KeyError):
        return InputError(f"{subject} has no {error.args[0]}")
    return InputError(f"{subject} has a field of the wrong type")


def convert_each(
    items: Iterable[T], convert: Callable[[T], Span], on_error: OnError
) -> Iterator[Span]:
    """Convert spans one by one, so that a bad one costs only itself."""
    for item in items:
        try:
            span = convert(item)
        except MALFORMED as error:
            on_error(describe(error, "span"))
        else:
            yield span
