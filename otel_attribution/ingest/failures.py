"""Whether one span failed: by its status, or by an error that it returned as a result."""

import re

from otel_attribution.classifiers.results import ResultKind, classify_result
from otel_attribution.ingest.interruptions import asks_for_approval, interruption
from otel_attribution.ingest.values import as_text
from otel_attribution.schemas.span import Span, Status
from otel_attribution.schemas.steps import ErrorKind

# Exceptions that frameworks raise to steer.
_CONTROL_FLOW = frozenset({"ParentCommand", "GeneratorExit", "StopIteration", "StopAsyncIteration"})
_LEADING_NAME = re.compile(r"[\w.]*")


def raised_error(span: Span, failed: bool) -> tuple[ErrorKind | None, str | None]:
    """The kind and "Type: message" of the error that ended a span. `failed` is the dialect's."""
    error_type = span.attributes.get("error.type")
    if span.status is not Status.ERROR and not failed and (span.status or not error_type):
        return None, None
    raised = next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
    name = as_text(raised.get("exception.type") or error_type) or ""
    text = as_text(raised.get("exception.message")) or span.status_message
    leading = _LEADING_NAME.match(name or text)
    short = leading[0].rpartition(".")[2] if leading else ""
    if short in _CONTROL_FLOW:
        return None, None
    name = name.rpartition(".")[2]
    message = f"{name}: {text}" if name and text and not text.startswith(name) else text or name
    return interruption(short, text) or ErrorKind.RAISED, message or None


def returned_error(result: str) -> ErrorKind | None:
    """What a tool's result reports under an OK status. In doubt it reports nothing."""
    if classify_result(result).kind is not ResultKind.ERROR:
        return None
    return ErrorKind.PAUSE if asks_for_approval(result) else ErrorKind.RETURNED
