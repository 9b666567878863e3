"""Find the step that broke an LLM agent's run. These names are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otel_attribution._internal.errors import AttributionError
    from otel_attribution.analysis import analyze
    from otel_attribution.api import (
        record_decision,
        record_feedback,
        record_memory,
        record_outcome,
        record_policy,
    )
    from otel_attribution.comparison.windows import compare
    from otel_attribution.ingest.dialects import register_dialect
    from otel_attribution.integrations.adapter import AttributionSpanExporter
    from otel_attribution.integrations.instrument import instrument
    from otel_attribution.processors.span_processor import AttributionSpanProcessor
    from otel_attribution.schemas.report import Report
    from otel_attribution.scoring.custom_signals import register_signal

__all__ = [
    "AttributionError",
    "AttributionSpanExporter",
    "AttributionSpanProcessor",
    "Report",
    "analyze",
    "compare",
    "instrument",
    "record_decision",
    "record_feedback",
    "record_memory",
    "record_outcome",
    "record_policy",
    "register_dialect",
    "register_signal",
]

# Imported on first use, so that a module that only records outcomes does not load the model.
_HOMES = {
    "AttributionError": "_internal.errors",
    "AttributionSpanExporter": "integrations.adapter",
    "AttributionSpanProcessor": "processors.span_processor",
    "Report": "schemas.report",
    "analyze": "analysis",
    "compare": "comparison.windows",
    "instrument": "integrations.instrument",
    "record_decision": "api",
    "record_feedback": "api",
    "record_memory": "api",
    "record_outcome": "api",
    "record_policy": "api",
    "register_dialect": "ingest.dialects",
    "register_signal": "scoring.custom_signals",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
