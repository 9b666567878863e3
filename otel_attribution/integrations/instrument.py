"""One-line set-up, from OpenTelemetry's standard variables."""

import logging
import os
import threading
import weakref
from contextlib import ExitStack
from importlib import import_module
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.sdk import layers, processors_of
from otel_attribution.exporters.fork_safety import ExporterSource
from otel_attribution.processors.span_processor import AttributionSpanProcessor

_PACKAGES = {"http/protobuf": "http", "grpc": "grpc"}

_logger = logging.getLogger("otel_attribution")
_lock = threading.Lock()  # Two threads that both found no processor would each add one.
# For a vendor's provider, whose processors we cannot list.
_added: weakref.WeakKeyDictionary[object, AttributionSpanProcessor] = weakref.WeakKeyDictionary()


def instrument(
    exporter: ExporterSource | None = None,
    *,
    tracer_provider: trace.TracerProvider | None = None,
    **settings: Any,
) -> AttributionSpanProcessor:
    """Add an `AttributionSpanProcessor` to a tracer provider, unless it has one, and return it.

    Args:
        exporter: The default is OTLP, as the `OTEL_EXPORTER_OTLP_*` variables describe it.
        tracer_provider: The default is the global one, which is made if there is none.
        settings: The keywords of `AttributionSpanProcessor`.
    """
    with _lock:
        provider: Any = tracer_provider or trace.get_tracer_provider()
        if existing := _ours_on(provider):
            if exporter is not None or settings:
                _logger.warning(
                    "otel-attribution: already set up, so instrument() ignored its arguments"
                )
            return existing
        is_unset = isinstance(provider, trace.ProxyTracerProvider)
        if not is_unset and not hasattr(provider, "add_span_processor"):
            raise AttributionError(
                f"a {type(provider).__name__} takes no span processor; pass the SDK's "
                "TracerProvider as tracer_provider, or use AttributionSpanExporter"
            )
        processor = _new_processor(otlp_span_exporter if exporter is None else exporter, settings)
        if is_unset:
            provider = TracerProvider()
            trace.set_tracer_provider(provider)
        provider.add_span_processor(processor)
        _added[provider] = processor
        return processor


def otlp_span_exporter() -> SpanExporter:
    exporter: SpanExporter = _otlp("TRACES", "trace_exporter").OTLPSpanExporter()
    return exporter


def _ours_on(provider: object) -> AttributionSpanProcessor | None:
    found = [layer for each in processors_of(provider) for layer in layers(each)]
    for each in (_added.get(provider), *found):
        if isinstance(each, AttributionSpanProcessor) and not each._is_shut_down:
            return each
    return None


def _new_processor(exporter: ExporterSource, settings: dict[str, Any]) -> AttributionSpanProcessor:
    with ExitStack() as on_failure:
        if settings.get("meter_provider") is None and _should_export_metrics():
            reader = PeriodicExportingMetricReader(
                _otlp("METRICS", "metric_exporter").OTLPMetricExporter()
            )
            # Not the global one, which can be set only once, and which the app may yet want to set.
            settings = settings | {"meter_provider": MeterProvider([reader])}
            on_failure.callback(settings["meter_provider"].shutdown)
        processor = AttributionSpanProcessor(exporter, **settings)
        on_failure.pop_all()
    return processor


def _should_export_metrics() -> bool:
    """Only on request: a backend for traces alone, such as Jaeger, would refuse each export."""
    wanted = os.environ.get("OTEL_METRICS_EXPORTER", "").replace(" ", "").lower().split(",")
    is_unset = type(metrics.get_meter_provider()).__name__.endswith("ProxyMeterProvider")
    return "otlp" in wanted and is_unset


def _otlp(signal: str, module: str) -> Any:
    variable, protocol = _variable(signal, "PROTOCOL")
    # The specification's default, unless the endpoint is on gRPC's own port.
    is_grpc_port = _variable(signal, "ENDPOINT")[1].rstrip("/").endswith(":4317")
    package = _PACKAGES.get(protocol.lower() or ("grpc" if is_grpc_port else "http/protobuf"))
    if package is None:
        raise AttributionError(f"{variable} is {protocol!r}; set it to http/protobuf or grpc")
    return import_module(f"opentelemetry.exporter.otlp.proto.{package}.{module}")


def _variable(signal: str, name: str) -> tuple[str, str]:
    for variable in (f"OTEL_EXPORTER_OTLP_{signal}_{name}", f"OTEL_EXPORTER_OTLP_{name}"):
        if value := os.environ.get(variable, "").strip():
            return variable, value
    return "", ""
