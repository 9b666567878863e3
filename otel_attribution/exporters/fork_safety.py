"""The user's exporter, with a connection of its own in each process."""

import inspect
from collections.abc import Callable
from typing import Any

from opentelemetry.sdk.trace.export import SpanExporter

from otel_attribution._internal.errors import AttributionError

ExporterSource = SpanExporter | Callable[[], SpanExporter]

# Where the OTLP/HTTP exporter keeps its `requests` session, by SDK version.
_SESSION_PATHS = ("_session", "_client._transport._session")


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
        _reconnect(exporter)
    return exporter


def shut_down(exporter: SpanExporter, timeout_seconds: float) -> None:
    shutdown: Callable[..., object] = exporter.shutdown
    if "timeout_millis" in inspect.signature(shutdown).parameters:
        shutdown(timeout_millis=timeout_seconds * 1000)
    else:
        shutdown()


def _is_exporter(value: object) -> bool:
    return hasattr(value, "export") and not isinstance(value, type)


def _reconnect(exporter: SpanExporter) -> None:
    if open_channel := getattr(exporter, "_initialize_channel_and_stub", None):
        open_channel()
    for path in _SESSION_PATHS:
        session: Any = exporter
        for name in path.split("."):
            session = getattr(session, name, None)
        for adapter in getattr(session, "adapters", {}).values():
            # Unpickling builds new pools, without the locks that the parent may have held.
            if hasattr(adapter, "poolmanager"):
                adapter.__setstate__(adapter.__getstate__())
