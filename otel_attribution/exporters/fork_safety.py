"""The user's exporter, with a connection of its own in each process."""

from collections.abc import Callable
from typing import Any

from opentelemetry.sdk.trace.export import SpanExporter

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.sdk import reconnect

ExporterSource = SpanExporter | Callable[[], SpanExporter]


def make_exporter(source: ExporterSource) -> SpanExporter:
    made: Any = source if _is_exporter(source) or not callable(source) else source()
    if not _is_exporter(made):
        raise AttributionError(
            f"the exporter is a {type(made).__name__}; pass a SpanExporter, such as "
            "OTLPSpanExporter(), or a function that returns one"
        )
    exporter: SpanExporter = made
    return exporter


def exporter_after_fork(source: ExporterSource) -> SpanExporter:
    """Processes that write to one inherited socket corrupt each other's batches."""
    exporter = make_exporter(source)
    if exporter is source:
        reconnect(exporter)
    return exporter


def _is_exporter(value: object) -> bool:
    return hasattr(value, "export") and not isinstance(value, type)
