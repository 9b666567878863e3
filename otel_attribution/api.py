"""How an app reports what its spans do not: outcomes, decisions, policies and memory use.

Each function adds one event to the current span. None raises, and outside a span none does
anything. Only the OpenTelemetry API is imported.
"""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from numbers import Integral, Real
from typing import Any, Literal, get_args

from opentelemetry import trace

from otel_attribution._internal.unicode import repair_surrogates
from otel_attribution.schemas import attributes as names

MemoryOperation = Literal["retrieved", "updated", "conflict", "skipped"]

_logger = logging.getLogger("otel_attribution")


class _Misuse(Exception):
    """Its message is ours, and so is safe to log."""


def record_outcome(success: bool, *, score: float | None = None, label: str | None = None) -> None:
    """Report whether the current run did its job, with an evaluator's score and label if any.

    Call it inside the run, or in the span around it. It never raises, and outside a span it does
    nothing.
    """

    def attributes() -> dict[str, Any]:
        if isinstance(success, str):
            raise TypeError  # "false" would count as a success.
        succeeded = None if success is None else bool(success)
        text = None if label is None else _text(str(label))
        return {"success": succeeded, "score": _number(score), "label": text}

    _record(names.OUTCOME_EVENT, attributes, warning="record_outcome recorded nothing")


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


def _record(event: str, attributes: Callable[[], dict[str, Any]], warning: str = "") -> None:
    try:
        span = trace.get_current_span()
        if span.is_recording():
            span.add_event(event, {k: v for k, v in attributes().items() if v is not None})
    except Exception as error:
        reason = error if isinstance(error, _Misuse) else type(error).__name__
        _logger.warning("%s (%s)", warning or f"{event} was not recorded", reason)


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
