"""How an app reports what its spans do not: outcomes, decisions, policies and memory use.

`record_feedback` writes a span. Each other function adds one event to the current span, and outside
a span does nothing. None raises. Only the OpenTelemetry API is imported.
"""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from numbers import Integral, Real
from typing import Any, Literal, get_args

from opentelemetry import trace
from opentelemetry.context import Context

from otel_attribution._internal.unicode import repair_surrogates
from otel_attribution.schemas import attributes as names

MemoryOperation = Literal["retrieved", "updated", "conflict", "skipped"]

_logger = logging.getLogger("otel_attribution")


class _Misuse(Exception):
    """Its message is ours, and so is safe to log."""


def record_outcome(success: bool, *, score: float | None = None, label: str | None = None) -> None:
    """Report whether the current run did its job, with an evaluator's score and label if any.

    Call it inside the run, or in the span around it. If the current span has already ended, this
    is recorded as feedback. It never raises, and outside a span it does nothing.
    """
    with _contained("record_outcome recorded nothing"):
        span = trace.get_current_span()
        if span.is_recording():
            span.add_event(names.OUTCOME_EVENT, _outcome(success, score, label))
        elif (parent := span.get_span_context()).is_valid and parent.trace_flags.sampled:
            _write_feedback(parent, _outcome(success, score, label))


def record_feedback(
    trace_id: str | int,
    success: bool,
    *,
    score: float | None = None,
    label: str | None = None,
    span_id: str | int | None = None,
) -> None:
    """Report a run's outcome at any later time, from any process.

    It writes a span into that trace through the global tracer provider, and does nothing without
    one. It never raises.

    Args:
        trace_id: The run's trace, as 32 hex digits.
        success: Whether the run did its job.
        score: An evaluator's score.
        label: A short name, such as "thumbs_down".
        span_id: The step at fault or, to choose among a trace's runs, a run's top span.
    """
    with _contained("record_feedback recorded nothing"):
        trace_number, outcome = _id("trace_id", trace_id, 32), _outcome(success, score, label)
        # The API cannot join a trace without a parent, so one is made up if none is named.
        parent_number = trace_number % 2**64 or 1
        if span_id is not None:
            with _contained("record_feedback names no step"):
                parent_number = _id("span_id", span_id, 16)
                outcome["span_id"] = trace.format_span_id(parent_number)
        sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
        _write_feedback(trace.SpanContext(trace_number, parent_number, True, sampled), outcome)


def record_decision(
    selected: str,
    options: Iterable[str] | Mapping[str, float] | None = None,
    *,
    decision_type: str = "strategy_choice",
    context: Mapping[str, str | bool | float] | None = None,
) -> None:
    """Report a choice that the spans do not show, such as a router's.

    Args:
        selected: The name of the option that was taken.
        options: The names of all options, or a mapping from each name to its probability.
        decision_type: Such as "strategy_choice", "model_choice" or "tool_choice".
        context: The features that the choice was based on.
    """

    def attributes() -> dict[str, Any]:
        features = {
            f"{names.CONTEXT_PREFIX}{_text(key)}": _plain(value)
            for key, value in (context or {}).items()
        }
        chosen = {"type": _text(decision_type), "selected": _text(selected)}
        # Last, because at its limit on their number an old SDK evicts the first attributes.
        return features | chosen | _options(options, "probabilities")

    _record(names.DECISION_EVENT, attributes)


def record_policy(
    *,
    routing: str | None = None,
    memory: str | None = None,
    strategy: str | None = None,
    weights: Mapping[str, float] | None = None,
) -> None:
    """Report what steers the current run. A later call replaces only what it names.

    Args:
        routing: The version of the routing policy.
        memory: The version of the memory policy.
        strategy: The name of the active strategy.
        weights: A router's or bandit's weight for each option.
    """
    given = {"routing": routing, "memory": memory, "strategy": strategy}
    _record(
        names.POLICY_EVENT,
        lambda: {key: _text(value) for key, value in given.items()} | _options(weights, "weights"),
    )


def record_memory(
    operation: MemoryOperation,
    key: str | None = None,
    *,
    store: str | None = None,
    score: float | None = None,
) -> None:
    """Report that a memory was retrieved, updated or in conflict, or that retrieval was skipped.

    Args:
        operation: "retrieved", "updated", "conflict" or "skipped".
        key: The memory's id.
        store: The name of the store that holds it.
        score: Its relevance.
    """

    def attributes() -> dict[str, Any]:
        if operation not in get_args(MemoryOperation):
            raise _Misuse(f"the operation must be one of {', '.join(get_args(MemoryOperation))}")
        found = {"key": _text(key), "store": _text(store), "score": _number(score)}
        return {"operation": operation, **found}

    _record(names.MEMORY_EVENT, attributes)


def _record(event: str, attributes: Callable[[], dict[str, Any]]) -> None:
    with _contained(f"{event} was not recorded"):
        span = trace.get_current_span()
        if span.is_recording():
            span.add_event(event, _present(attributes()))


@contextmanager
def _contained(warning: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = error if isinstance(error, _Misuse) else type(error).__name__
        _logger.warning("%s (%s)", warning, reason)


def _outcome(success: object, score: object, label: object) -> dict[str, Any]:
    if isinstance(success, str):  # "false" would count as a success.
        raise _Misuse("success must be True or False, not text")
    succeeded = None if success is None else bool(success)
    text = None if label is None else _text(str(label))
    return _present({"success": succeeded, "score": _number(score), "label": text})


def _write_feedback(parent: trace.SpanContext, outcome: Mapping[str, Any]) -> None:
    context = trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())
    attributes = {f"{names.FEEDBACK_SPAN_NAME}.{key}": value for key, value in outcome.items()}
    tracer = trace.get_tracer("otel_attribution")
    tracer.start_span(names.FEEDBACK_SPAN_NAME, context, attributes=attributes).end()


def _id(name: str, value: object, digits: int) -> int:
    """From hex as backends and logs write it, or from the integer in a span's context."""
    text = f"{value:0{digits}x}" if type(value) is int and value > 0 else str(value)
    text = text.strip().lower().removeprefix("0x").replace("-", "")
    if not re.fullmatch(f"[0-9a-f]{{{digits}}}", text) or not text.strip("0"):
        raise _Misuse(f"{name} must be {digits} hex digits, not all zero")
    return int(text, 16)


def _present(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _options(options: Iterable[str] | None, numbers_key: str) -> dict[str, Any]:
    """Two parallel arrays, because an attribute cannot hold a mapping."""
    if options is None:
        return {}
    listed = [options] if isinstance(options, str) else options
    found: dict[str, Any] = {"options": [_text(option) or "" for option in listed]}
    if isinstance(options, Mapping):
        numbers = list(map(_number, options.values()))
        # A bad number must not cost the options.
        found[numbers_key] = None if None in numbers else numbers
    return found


def _plain(value: Any) -> str | bool | float | None:
    # The SDK drops numpy scalars or turns them into strings.
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(value, bool):
        return value
    if isinstance(value, Integral) and abs(int(value)) < 2**63:  # OTLP's limit.
        return int(value)
    return _number(value) if isinstance(value, Real) else _text(value)


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None  # One NaN breaks Jaeger's search.


def _text(value: object) -> str | None:
    value = value.value if isinstance(value, Enum) else value
    return None if value is None else repair_surrogates(str(value))
