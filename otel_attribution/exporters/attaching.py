"""Attach attributes to copies of spans, and forward them to any `SpanExporter`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otel_attribution._internal.gil import pause
from otel_attribution.exporters.attributes import Values
from otel_attribution.exporters.health import Health, SpanOutcome
from otel_attribution.exporters.span_copy import with_attributes

# In memory. Encoded, a batch is at most twice this, and gRPC servers take 4 MiB by default.
BATCH_BYTES = 1536 * 2**10


@dataclass(slots=True)
class Outgoing:
    span: ReadableSpan
    added: Values
    size_bytes: int
    fate: (
        SpanOutcome | None
    )  # If it arrives. None for a span of our own, which the account leaves out.


def batches(spans: Iterable[Outgoing], max_bytes: int = BATCH_BYTES) -> Iterator[list[Outgoing]]:
    """Split by size, in order. A span over the limit travels alone, so it can only fail alone."""
    batch: list[Outgoing] = []
    size = 0
    for span in spans:
        if batch and size + span.size_bytes > max_bytes:
            yield batch
            batch, size = [], 0
        batch.append(span)
        size += span.size_bytes
    if batch:
        yield batch


class _PacedList(list[ReadableSpan]):
    """Pauses as it is read, so that an exporter does not hold the GIL for a whole batch."""

    def __iter__(self) -> Iterator[ReadableSpan]:
        for span in super().__iter__():
            pause()
            yield span


class AttachingExporter:
    """Gives every span a fate, and never raises. One thread at a time may call `export`."""

    def __init__(self, exporter: Callable[[], SpanExporter], health: Health) -> None:
        self._exporter = exporter
        self._health = health

    def export(self, spans: Iterable[Outgoing]) -> None:
        for batch in batches(spans):
            copies = [self._copy(span) for span in batch]
            fates = [span.fate for span in batch]
            if not self._send(copies):
                fates = self._salvage(copies, fates)
            for fate, count in Counter(fates).items():
                if fate:
                    self._health.count(fate, count)

    def _copy(self, outgoing: Outgoing) -> ReadableSpan:
        pause()
        try:
            return with_attributes(outgoing.span, outgoing.added)
        except Exception as error:
            self._health.failed("attach", error)
            outgoing.fate = outgoing.fate and SpanOutcome.ERROR
            return outgoing.span

    def _send(self, spans: Sequence[ReadableSpan]) -> bool:
        try:
            result = self._exporter().export(_PacedList(spans))
        except BaseException as error:  # Even SystemExit must not end the sending thread.
            self._health.failed("export", error)
            return False
        return result is not SpanExportResult.FAILURE

    def _salvage(
        self, spans: list[ReadableSpan], fates: list[SpanOutcome | None]
    ) -> list[SpanOutcome | None]:
        """Send a failed batch again only if it cannot have left: it could not even be encoded."""
        good = [self._is_encodable(span) for span in spans]
        rest = [span for span, is_good in zip(spans, good, strict=True) if is_good]
        sent = 0 < len(rest) < len(spans) and self._send(rest)
        return [
            fate
            and (
                SpanOutcome.UNENCODABLE
                if not is_good
                else fate
                if sent
                else SpanOutcome.EXPORT_FAILED
            )
            for fate, is_good in zip(fates, good, strict=True)
        ]

    def _is_encodable(self, span: ReadableSpan) -> bool:
        pause()
        try:
            encode_spans([span])
        except Exception:
            return False
        return True
