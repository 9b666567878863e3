"""`OTEL_TRACES_EXPORTER=attribution opentelemetry-instrument ...`, by two entry points.

`post_instrument` runs in every instrumented process that has this package installed, so this module
imports nothing heavy until it is asked for.
"""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_attribution._internal.sdk import processors_of, replace_processor

_logger = logging.getLogger("otel_attribution")


class ZeroCodeExporter(SpanExporter):
    """Holds the processor's place. A distro that runs no `post_instrument` gets the adapter."""

    def __init__(self) -> None:
        self._inner: SpanExporter | None = None

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        if self._inner is None:
            from otel_attribution.integrations.adapter import AttributionSpanExporter

            self._inner = _or_unscored(AttributionSpanExporter, lambda exporter: exporter)
        return self._inner.export(spans)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._inner is None or self._inner.force_flush(timeout_millis)

    def shutdown(self) -> None:
        if self._inner is not None:
            self._inner.shutdown()


def post_instrument() -> None:
    """Put the real processor, which sees starts and flushes, where the SDK put the placeholder."""
    provider = trace.get_tracer_provider()
    for stock in processors_of(provider):
        if isinstance(getattr(stock, "span_exporter", None), ZeroCodeExporter):
            from otel_attribution.processors.span_processor import AttributionSpanProcessor

            replace_processor(provider, stock, _or_unscored(AttributionSpanProcessor, type(stock)))
            stock.shutdown()


def _or_unscored(scoring: Callable[..., Any], plain: Callable[[SpanExporter], Any]) -> Any:
    """Nobody could catch an error here, and a bad setting of ours must not cost the spans."""
    from otel_attribution._internal.errors import AttributionError
    from otel_attribution.integrations.instrument import otlp_span_exporter

    try:
        return scoring(otlp_span_exporter)
    except AttributionError as error:
        exporter = otlp_span_exporter()
        _logger.error("otel-attribution: spans go out unscored: %s", error)
        return plain(exporter)
