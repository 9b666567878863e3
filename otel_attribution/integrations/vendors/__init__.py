"""Put verdicts on the spans of a vendor's SDK, between its filters and its exporter."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal

from opentelemetry.sdk.trace import ReadableSpan, SynchronousMultiSpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from otel_attribution._internal.sdk import last_stage, sequential_processors
from otel_attribution.integrations.vendors.mlflow import MlflowExport
from otel_attribution.integrations.vendors.processors import (
    Export,
    FilteredProcessor,
    VendorProcessor,
    WrappedProcessor,
)

Vendor = Literal["logfire", "langfuse", "phoenix", "mlflow"]  # Each is its package's name.

SET_UP_CALLS: dict[Vendor, str] = {
    "logfire": "logfire.configure()",
    "langfuse": "Langfuse()",
    "phoenix": "phoenix.otel.register()",
    "mlflow": "mlflow.set_experiment()",
}


class _LogfireExport(Export):
    def must_not_wait(self, span: ReadableSpan) -> bool:
        """The live view's notices that a span has started, and logs outside any trace."""
        span_type = (span.attributes or {}).get("logfire.span_type")
        return span_type == "pending_span" or (span_type == "log" and span.parent is None)


def vendor_processor(vendor: Vendor, provider: object, **settings: Any) -> VendorProcessor:
    """Call its `attach` next. It has no `exports` if the vendor has none on this provider."""
    exports = []
    with suppress(Exception):  # A newer SDK may be laid out in another way.
        exports = [_export_of(vendor, each) for each in exporting_processors(vendor, provider)]
    return (WrappedProcessor if vendor == "logfire" else FilteredProcessor)(exports, **settings)


def exporting_processors(vendor: Vendor, provider: object) -> list[Any]:
    processors = sequential_processors(provider)
    if vendor == "logfire":
        wrappers = [each for each in processors if _is_from("logfire", each)]
        # A queue that feeds another processor is the scrubber's.
        return [
            each
            for each in with_wrapped(wrappers)
            if type(each) is BatchSpanProcessor and not hasattr(each.span_exporter, "processor")
        ]
    return [
        each
        for each in processors
        if isinstance(each, BatchSpanProcessor | SimpleSpanProcessor)
        and (_is_from(vendor, each) or _is_from(vendor, getattr(each, "span_exporter", None)))
    ]


def with_wrapped(processors: Iterable[Any]) -> Iterator[Any]:
    """Each processor, and those inside Logfire's wrappers. An app's own wrapper may be a filter."""
    for each in processors:
        yield each
        if isinstance(each, SynchronousMultiSpanProcessor):
            yield from with_wrapped(sequential_processors(each))
        elif _is_from("logfire", each) and (inner := getattr(each, "processor", None)):
            yield from with_wrapped([inner])


def _export_of(vendor: Vendor, processor: Any) -> Export:
    stage = last_stage(processor)
    if vendor == "logfire":
        return _LogfireExport(stage)
    return MlflowExport(stage) if _is_from("mlflow", stage.exporter) else Export(stage)


def _is_from(package: str, value: object) -> bool:
    return any(each.__module__.partition(".")[0] == package for each in type(value).__mro__)
