"""What the assembler needs from whatever feeds it: a span processor, an adapter or a gateway."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from otel_attribution.exporters.attributes import Values
from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.processors.assembly.trace_buffer import EndedSpan, T
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import Trace

Analyze = Callable[[Sequence[Trace]], list[Analysis]]


class Host(Protocol[T]):
    """Only `read` may raise, nothing may block, and only `catch_up` calls the assembler back."""

    def read(self, span: T) -> Span: ...

    def catch_up(self, trace_id: str) -> bool:
        """Pass on the trace's starts and ends that are still queued. False if some remain."""

    def waiting(self, trace_id: str, span_id: str) -> T | None:
        """A span whose end is still queued."""

    def stub(self, span: T) -> T:
        """A span without its content, kept for `send_late`."""

    def send(self, arrival: EndedSpan[T], added: Values, fate: SpanOutcome) -> None:
        """Export a span. Called exactly once for each arrival."""

    def send_late(self, stub: T, parent_id: str, added: Values) -> None:
        """Export a new span under `parent_id`. The stub is that span's if it has ended."""

    def offer(self, analysis: Analysis, ticket: int) -> bool:
        """Ask for a review. If True, `Verdicts.reviewed(ticket, ...)` should follow."""

    def observe(self, analysis: Analysis, size_bytes: int) -> None:
        """Take the last word on some runs. Each run is in one analysis."""

    def failed(self, stage: str, error: Exception) -> None: ...


@dataclass(slots=True, frozen=True)
class Limits:
    hold_seconds: float
    max_bytes: int
    starts_seen: bool = True
    joins_services: bool = False  # A parent in another process may yet arrive.
    # How long a trace with nothing outstanding must be silent. litellm's spans trail their root.
    quiet_seconds: float = 0.5
    # How long a trace with something outstanding may be silent. Agent runs last up to an hour.
    idle_seconds: float = 3600.0
    # How long an ended run waits in case the span above it ends too, and then for an outcome there.
    settle_seconds: float = 2.0
    outcome_seconds: float = 20.0
    review_seconds: float = 600.0

    @classmethod
    def without_starts(cls, hold_seconds: float, max_bytes: int) -> Self:
        """For spans that come in batches, which senders cut every 5 s."""
        return cls(hold_seconds, max_bytes, False, quiet_seconds=6.0, idle_seconds=300.0)
