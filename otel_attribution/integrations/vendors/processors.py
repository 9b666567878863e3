"""Processors that take the place of a vendor's queue, and send through its own exporter."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_attribution._internal.sdk import BatchStage, SimpleStage
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.processors.pipeline import DEFAULT_TIMEOUT_MILLIS
from otel_attribution.processors.span_processor import AttributionSpanProcessor

# A Python attribute of an ended span, which its copies share: the exports that await it.
_AWAITED_BY = "attribution_awaited_by"
_REMEMBERED_TRACES = 2**14


class Export:
    """One of a vendor's destinations."""

    def __init__(self, stage: BatchStage | SimpleStage) -> None:
        self.stage = stage
        self.is_open = True

    def must_not_wait(self, span: ReadableSpan) -> bool:
        """Whether to leave the span to the vendor's own queue, unscored."""
        return False

    def send(self, spans: Sequence[ReadableSpan]) -> bool:
        with self.stage.export_lock:
            return self.stage.exporter.export(spans) is not SpanExportResult.FAILURE

    def close(self) -> None:
        """Give the vendor its queue back. Nothing more will be sent."""
        self.is_open = False
        self.stage.restore()


class _Router(SpanExporter):
    """Sends each span to the exports that accepted it. The vendor flushes and shuts them down."""

    def __init__(self, exports: Sequence[Export]) -> None:
        self._exports = exports
        self._recent: OrderedDict[int, Sequence[Export]] = OrderedDict()  # By trace id.

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        routes = [(span, self._exports_for(span)) for span in spans]
        for export in self._exports:
            awaited = [(span, exports) for span, exports in routes if export in exports]
            # The list that we were given yields the GIL as it is read.
            batch = spans if len(awaited) == len(spans) else [span for span, _ in awaited]
            with suppress(Exception):  # It is counted, and must not cost the others their spans.
                if awaited and export.is_open and export.send(batch):
                    for _, exports in awaited:
                        exports.remove(export)  # A batch that failed elsewhere may come again.
        is_lost = any(export.is_open for _, exports in routes for export in exports)
        return SpanExportResult.FAILURE if is_lost else SpanExportResult.SUCCESS

    def shutdown(self) -> None:
        pass

    def _exports_for(self, span: ReadableSpan) -> list[Export]:
        trace_id = span.context.trace_id
        exports: list[Export] | None = getattr(span, _AWAITED_BY, None)
        if exports is None:  # A late span, which the vendor never saw, follows its trace.
            return list(self._recent.get(trace_id, ()))
        if exports:
            self._recent[trace_id] = tuple(exports)
            self._recent.move_to_end(trace_id)
            if len(self._recent) > _REMEMBERED_TRACES:
                self._recent.popitem(last=False)
        return exports


class VendorProcessor(AttributionSpanProcessor):
    """Shutting it down leaves the vendor's export as it was before."""

    def __init__(self, exports: Sequence[Export], **settings: Any) -> None:
        self.exports = exports
        super().__init__(_Router(exports), **settings)

    def attach(self) -> None:
        for export in self.exports:
            export.stage.divert(_Queue(self, export))

    def accept(self, export: Export, span: ReadableSpan) -> None:
        """The vendor has filtered and scrubbed a span, and would now queue it for this export."""
        raise NotImplementedError

    def shutdown(  # type: ignore[override]
        self, timeout_millis: float | None = DEFAULT_TIMEOUT_MILLIS
    ) -> bool:
        is_flushed = super().shutdown(timeout_millis)
        for export in self.exports:
            if export.is_open:
                export.close()
        return is_flushed

    def _score(self, span: ReadableSpan, exports: Iterable[Export]) -> None:
        setattr(span, _AWAITED_BY, list(exports))
        super().on_end(span)


class FilteredProcessor(VendorProcessor):
    """Follows the vendor's processors on the provider, and exports only what they accept.

    It sees every start and end, so a span that the vendor leaves out still holds its run together.
    """

    def __init__(self, exports: Sequence[Export], **settings: Any) -> None:
        # From the vendor's `on_end` to ours, on one thread. By trace id and span id.
        self._accepted: dict[tuple[int, ...], dict[Export, ReadableSpan]] = {}
        super().__init__(exports, **settings)

    def accept(self, export: Export, span: ReadableSpan) -> None:
        self._accepted.setdefault(span.context[:2], {})[export] = span

    def on_end(self, span: ReadableSpan) -> None:
        try:
            accepted = self._accepted.pop(span.context[:2], {})
            # MLflow passes on a copy, with tags added or in other conventions.
            version = next((each for each in accepted.values() if each is not span), span)
            self._score(version, accepted)
        except Exception as error:
            self._warn_once(error)


class WrappedProcessor(VendorProcessor):
    """For Logfire, which gives each export the same spans, later and on a thread of its own.

    It is not on the provider: tail sampling would keep it from seeing many a started span end.
    """

    _span_source = SpanSource.EXPORTER

    def accept(self, export: Export, span: ReadableSpan) -> None:
        if export is self.exports[0]:
            self._score(span, self.exports)


@dataclass(slots=True)
class _Queue:
    """What the vendor's processor calls in place of its own queue."""

    processor: VendorProcessor
    export: Export

    def emit(self, span: ReadableSpan) -> None:
        with suppress(Exception):
            if not (self.processor._is_shut_down or self.export.must_not_wait(span)):
                self.processor.accept(self.export, span)
                return
        self.export.stage.emit(span)

    def force_flush(self, timeout_millis: int | None = None) -> bool:
        timeout = DEFAULT_TIMEOUT_MILLIS if timeout_millis is None else timeout_millis
        is_flushed = self.processor.force_flush(timeout)
        return self.export.stage.force_flush(timeout) is not False and is_flushed

    def shutdown(self, *args: Any, **kwargs: Any) -> None:
        if sum(export.is_open for export in self.processor.exports) > 1:
            self.processor.force_flush()
            self.export.close()
        else:
            self.processor.shutdown()
        self.export.stage.shutdown(*args, **kwargs)
