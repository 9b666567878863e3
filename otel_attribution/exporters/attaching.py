"""Attach attributes to copies of SDK spans, and pass them to the user's `SpanExporter`."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_attribution._internal.gil import pause
from otel_attribution._internal.sdk import unpack
from otel_attribution.exporters.attributes import Values
from otel_attribution.exporters.health import Health, SpanOutcome
from otel_attribution.exporters.span_copy import with_attributes
from otel_attribution.exporters.span_size import encoded_bytes


@dataclass(slots=True)
class Outgoing:
    span: Any  # In the format of the exporter that it is queued for.
    added: Values
    size_bytes: int
    outcome: SpanOutcome | None  # If it is delivered. None for a late span, which is not counted.


class _PacedList(list[ReadableSpan]):
    """Pauses as it is read, so that an exporter does not hold the GIL for a whole batch."""

    def __iter__(self) -> Iterator[ReadableSpan]:
        for span in super().__iter__():
            pause()
            yield span


class AttachingExporter:
    """The processor's `Exporter`. It connects on first use, so never on the app's thread."""

    may_resend = True

    def __init__(self, connect: Callable[[], SpanExporter]) -> None:
        self._connect = connect
        self._connected: SpanExporter | None = None
        self._shutdowns = iter([True])  # Taking the one item is atomic.

    def wire_bytes(self, span: Outgoing) -> int:
        return encoded_bytes(unpack(span.span), span.added)

    def export(self, batch: list[Outgoing], health: Health) -> bool:
        copies = [_copy(span, health) for span in batch]
        if self._send(copies, health):
            return True
        # Try again only if nothing can have been sent, because the batch could not be encoded.
        encodable = []
        for span, copy in zip(batch, copies, strict=True):
            if _is_encodable(copy):
                encodable.append(copy)
            elif span.outcome:
                span.outcome = SpanOutcome.UNENCODABLE
        return 0 < len(encodable) < len(copies) and self._send(encodable, health)

    def force_flush(self, timeout_seconds: float) -> bool:
        force_flush = getattr(self._exporter(), "force_flush", None)
        # `SpanExporter`'s own method returns None.
        return force_flush is None or force_flush(int(timeout_seconds * 1000)) is not False

    def shutdown(self, timeout_seconds: float) -> None:
        if self._connected is not None and next(self._shutdowns, False):
            shutdown: Callable[..., object] = self._connected.shutdown
            takes_timeout = "timeout_millis" in inspect.signature(shutdown).parameters
            shutdown(**({"timeout_millis": timeout_seconds * 1000} if takes_timeout else {}))

    def _exporter(self) -> SpanExporter:
        if self._connected is None:
            self._connected = self._connect()
        return self._connected

    def _send(self, spans: list[ReadableSpan], health: Health) -> bool:
        try:
            return self._exporter().export(_PacedList(spans)) is not SpanExportResult.FAILURE
        except BaseException as error:
            health.failed("export", error)
            return False


def _copy(outgoing: Outgoing, health: Health) -> ReadableSpan:
    pause()
    try:
        return with_attributes(outgoing.span, outgoing.added)
    except Exception as error:
        health.failed("attach", error)
        outgoing.outcome = outgoing.outcome and SpanOutcome.ERROR
        original: ReadableSpan = unpack(outgoing.span)
        return original


def _is_encodable(span: ReadableSpan) -> bool:
    # Imported here because an app with another kind of exporter may never load protobuf.
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    pause()
    try:
        encode_spans([span])
    except Exception:
        return False
    return True
