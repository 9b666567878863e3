"""One-line set-up, from OpenTelemetry's standard variables or after a vendor's own set-up."""

import inspect
import logging
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.sdk import layers, processors_of, sequential_processors
from otel_attribution.exporters.fork_safety import ExporterSource
from otel_attribution.integrations import vendors
from otel_attribution.integrations.vendors import SET_UP_CALLS, Vendor, mlflow
from otel_attribution.integrations.vendors.processors import VendorProcessor, WrappedProcessor
from otel_attribution.otlp.variables import lookup
from otel_attribution.processors.span_processor import AttributionSpanProcessor

T = TypeVar("T")

_PACKAGES = {"http/protobuf": "http", "grpc": "grpc"}

_logger = logging.getLogger("otel_attribution")
_lock = threading.Lock()  # Two threads that both found no processor would each add one.
# For providers whose processors we cannot list. Not a dict, as a provider may be unhashable.
_added: list[tuple[object, AttributionSpanProcessor]] = []


def instrument(
    exporter: ExporterSource | None = None,
    *,
    tracer_provider: trace.TracerProvider | None = None,
    vendor: Vendor | None = None,
    **settings: Any,
) -> AttributionSpanProcessor:
    """Add an `AttributionSpanProcessor` to a tracer provider, unless it has one, and return it.

    Args:
        exporter: The default is OTLP, as the `OTEL_EXPORTER_OTLP_*` variables describe it.
        tracer_provider: The default is the global one, which is made if there is none.
        vendor: In place of `exporter`, add the verdicts to the spans that this vendor's SDK
            exports: "logfire", "langfuse", "phoenix" or "mlflow". Set that SDK up first.
        settings: The keywords of `AttributionSpanProcessor`.
    """
    if vendor is not None and vendor not in SET_UP_CALLS:
        raise AttributionError(f"vendor is {vendor!r}; give one of {', '.join(SET_UP_CALLS)}")
    if vendor is not None and exporter is not None:
        raise AttributionError("a vendor brings its own exporter; give exporter or vendor")
    with _lock:
        provider = _provider_for(tracer_provider, vendor)
        if existing := _ours_on(provider):
            is_repeat = vendor is None or isinstance(existing, VendorProcessor)
            if exporter is not None or settings or not is_repeat:
                _warn("already set up, so instrument() ignored its arguments")
            return existing
        if vendor is None:
            return _add_own_export(provider, exporter, settings)
        return _join_vendors_export(provider, vendor, settings)


def otlp_span_exporter() -> SpanExporter:
    exporter: SpanExporter = _otlp("traces", "trace_exporter").OTLPSpanExporter()
    return exporter


class _Discard(SpanExporter):
    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return SpanExportResult.SUCCESS


def _provider_for(given: object, vendor: Vendor | None) -> object:
    if given is None and vendor == "mlflow":
        given = mlflow.tracer_provider()
    return trace.get_tracer_provider() if given is None else given


def _ours_on(provider: object) -> AttributionSpanProcessor | None:
    _added[:] = [(owner, ours) for owner, ours in _added if not ours._is_shut_down]
    processors = vendors.with_wrapped(processors_of(provider) or sequential_processors(provider))
    found = [ours for owner, ours in _added if owner is provider]
    found += [layer for each in processors for layer in layers(each)]
    for each in found:
        if isinstance(each, AttributionSpanProcessor) and not each._is_shut_down:
            return each
    return None


def _add_own_export(
    provider: object, exporter: ExporterSource | None, settings: dict[str, Any]
) -> AttributionSpanProcessor:
    if exporter is None and _exporters_named("TRACES") == ["none"]:
        exporter = _Discard
    elif exporter is None:
        exporter = otlp_span_exporter
        _suggest_vendor(provider)
    processor = _new_processor(partial(AttributionSpanProcessor, exporter), provider, settings)
    if isinstance(provider, trace.ProxyTracerProvider):
        provider = TracerProvider()
        trace.set_tracer_provider(provider)
    _add(provider, processor)
    _added.append((provider, processor))
    return processor


def _join_vendors_export(
    provider: object, vendor: Vendor, settings: dict[str, Any]
) -> AttributionSpanProcessor:
    create = partial(vendors.vendor_processor, vendor, provider)
    processor = _new_processor(create, provider, settings)
    if not processor.exports:
        _warn(
            f"{vendor} exports nothing from this tracer provider, so no span gets a verdict; call "
            f"{SET_UP_CALLS[vendor]} first, and check its credentials"
        )
        processor.shutdown()
    elif isinstance(processor, WrappedProcessor) or _add(provider, processor):
        processor.attach()
        _added.append((provider, processor))
    return processor


def _add(provider: Any, processor: AttributionSpanProcessor) -> bool:
    try:
        add = provider.add_span_processor
        # Phoenix's would otherwise shut its own processor down.
        if "replace_default_processor" in _parameters(add):
            add = partial(add, replace_default_processor=False)
        add(processor)
    except Exception:
        _warn(
            f"a {type(provider).__name__} takes no span processor, so nothing is scored; pass the "
            "SDK's TracerProvider as tracer_provider, or use AttributionSpanExporter"
        )
        processor.shutdown()
        return False
    return True


def _parameters(function: Callable[..., object]) -> list[str]:
    return list(inspect.signature(function).parameters) if inspect.ismethod(function) else []


def _suggest_vendor(provider: object) -> None:
    """Nothing may be listening at the default endpoint."""
    found = [name for name in SET_UP_CALLS if vendors.exporting_processors(name, provider)]
    if found and not lookup("ENDPOINT", "traces")[1]:
        _warn(
            f"verdicts go to the default OTLP endpoint, and not to {found[0]}; to see them there, "
            f'call instrument(vendor="{found[0]}")'
        )


def _new_processor(create: Callable[..., T], provider: object, settings: dict[str, Any]) -> T:
    with ExitStack() as on_failure:
        if settings.get("meter_provider") is None and _should_export_metrics():
            reader = PeriodicExportingMetricReader(
                _otlp("metrics", "metric_exporter").OTLPMetricExporter()
            )
            resource = getattr(provider, "resource", None)
            # Not the global one, which can be set only once, and which the app may yet want to set.
            meters = MeterProvider([reader], resource if isinstance(resource, Resource) else None)
            settings = settings | {"meter_provider": meters}
            on_failure.callback(meters.shutdown)
        processor = create(**settings)
        on_failure.pop_all()
    return processor


def _should_export_metrics() -> bool:
    """Only on request: a backend for traces alone, such as Jaeger, would refuse each export."""
    is_unset = type(metrics.get_meter_provider()).__name__.endswith("ProxyMeterProvider")
    return "otlp" in _exporters_named("METRICS") and is_unset


def _exporters_named(signal: str) -> list[str]:
    return os.environ.get(f"OTEL_{signal}_EXPORTER", "").replace(" ", "").lower().split(",")


def _otlp(signal: str, module: str) -> Any:
    variable, protocol = lookup("PROTOCOL", signal)
    # The specification's default, unless the endpoint is on gRPC's own port.
    is_grpc_port = lookup("ENDPOINT", signal)[1].rstrip("/").endswith(":4317")
    package = _PACKAGES.get(protocol.lower() or ("grpc" if is_grpc_port else "http/protobuf"))
    if package is None:
        raise AttributionError(f"{variable} is {protocol!r}; set it to http/protobuf or grpc")
    return import_module(f"opentelemetry.exporter.otlp.proto.{package}.{module}")


def _warn(message: str) -> None:
    _logger.warning("otel-attribution: %s", message)
