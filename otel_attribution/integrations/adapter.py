"""The processor in the shape of an exporter, for frameworks that accept nothing else."""

from collections.abc import Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_attribution.exporters.fork_safety import ExporterSource
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.processors.pipeline import DEFAULT_TIMEOUT_MILLIS
from otel_attribution.processors.span_processor import AttributionSpanProcessor


class _EndsOnly(AttributionSpanProcessor):
    _span_source = SpanSource.EXPORTER


class AttributionSpanExporter(SpanExporter):
    """Wraps an exporter, and takes the keywords of `AttributionSpanProcessor`.

    Prefer the processor: an exporter sees no span start, so it waits longer to know that a trace is
    whole, and the `BatchSpanProcessor` before it can drop spans and does not pass a flush on.
    """

    def __init__(self, exporter: ExporterSource, **settings: Any) -> None:
        self._attribution_processor = _EndsOnly(exporter, **settings)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """Queue the spans. What becomes of them is in the processor's health metrics."""
        processor = self._attribution_processor
        processor._check_provider(trace.get_tracer_provider())
        for span in spans:
            processor.on_end(span)
        return SpanExportResult.FAILURE if processor._is_shut_down else SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: float = DEFAULT_TIMEOUT_MILLIS) -> bool:
        return self._attribution_processor.force_flush(timeout_millis)

    def shutdown(self, timeout_millis: float = DEFAULT_TIMEOUT_MILLIS) -> None:
        self._attribution_processor.shutdown(timeout_millis)
