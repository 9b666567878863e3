"""MLflow's exporter uses only the ids of the spans that it is given, and sends its own copies."""

import json
import weakref
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from otel_attribution._internal.sdk import BatchStage, SimpleStage, set_ended_attributes
from otel_attribution.integrations.vendors.processors import Export


def tracer_provider() -> object:
    """MLflow's, which by default is not the global one. None if MLflow cannot give it."""
    with suppress(Exception):
        return import_module("mlflow.tracing.provider").get_bridged_tracer_provider()
    return None


class MlflowExport(Export):
    """Sends a root last, because MLflow then forgets its trace and would drop any other span."""

    def __init__(self, stage: BatchStage | SimpleStage) -> None:
        super().__init__(stage)
        self._manager = import_module("mlflow.tracing.trace_manager").InMemoryTraceManager
        self._sent: weakref.WeakSet[Any] = weakref.WeakSet()
        self._roots: list[ReadableSpan] = []

    def must_not_wait(self, span: ReadableSpan) -> bool:
        """It forgets a trace that another service began as soon as the request ends."""
        return bool(getattr(self._trace_of(span), "is_remote_trace", False))

    def send(self, spans: Sequence[ReadableSpan]) -> bool:
        for span in spans:
            with suppress(Exception):  # Without its verdict, the span must still be sent.
                self._copy_verdict(span)
        roots = [*self._roots, *(span for span in spans if span.parent is None)]
        self._roots = [root for root in roots if self._has_unsent_spans(root)]
        children = [span for span in spans if span.parent is not None]
        return super().send(children + [root for root in roots if root not in self._roots])

    def close(self) -> None:
        super().close()
        roots, self._roots = self._roots, []
        for root in roots:
            self.stage.emit(root)

    def _copy_verdict(self, span: ReadableSpan) -> None:
        own = self._trace_of(span).span_dict[f"{span.context.span_id:016x}"]
        self._sent.add(own)
        verdict = {
            key: json.dumps(value)  # As MLflow keeps every value.
            for key, value in (span.attributes or {}).items()
            if key.startswith("attribution.")
        }
        set_ended_attributes(own, verdict)

    def _has_unsent_spans(self, root: ReadableSpan) -> bool:
        with suppress(Exception):
            return any(own not in self._sent for own in [*self._trace_of(root).span_dict.values()])
        return False

    def _trace_of(self, span: ReadableSpan) -> Any:
        manager = self._manager.get_instance()
        trace_id = manager.get_mlflow_trace_id_from_otel_id(span.context.trace_id)
        with manager.get_trace(trace_id) as trace:
            return trace
