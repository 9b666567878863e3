"""How an app tells us what its spans do not. Only the OpenTelemetry API is imported."""

import logging
import math
from contextlib import suppress

from opentelemetry import trace

from otel_attribution.schemas.attributes import OUTCOME_EVENT

_logger = logging.getLogger("otel_attribution")


def record_outcome(success: bool, *, score: float | None = None, label: str | None = None) -> None:
    """Report whether the current run did its job, with an evaluator's score and label if any.

    Call it inside the run, or in the span around it. It never raises, and outside a span it does
    nothing.
    """
    try:
        span = trace.get_current_span()
        if span.is_recording():
            span.add_event(OUTCOME_EVENT, _outcome(success, score, label))
    except Exception as error:
        _logger.warning("record_outcome recorded nothing (%s)", type(error).__name__)


def _outcome(
    success: bool | None, score: float | None, label: str | None
) -> dict[str, bool | float | str]:
    # Plain types, because the SDK drops numpy scalars or turns them into strings.
    values: dict[str, bool | float | str] = {}
    if isinstance(success, str):
        raise TypeError  # "false" would count as a success.
    if success is not None:
        values["success"] = bool(success)
    # A bad score must not cost the outcome, and one NaN breaks Jaeger's search.
    with suppress(TypeError, ValueError, OverflowError):
        if score is not None and math.isfinite(number := float(score)):
            values["score"] = number
    if label is not None:
        values["label"] = str(label)
    return values
