"""The assembler's inputs, and what it needs from the thread that runs it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from otel_attribution.exporters.attributes import Values
from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import Trace

Analyze = Callable[[Sequence[Trace]], list[Analysis]]
Clock = Callable[[], float]
# A span as it was received: the SDK's object, or the gateway's bytes. Only its format looks inside.
RawSpan = Any
# What is kept of an exported span. Given a parent id and attributes, it makes a late span.
# It is untracked, so it must be an instance of a class of ours.
Stub = Callable[[str, Values], RawSpan]


class SpanFormat(NamedTuple):
    # The ids of its trace, itself and its parent, and whether that parent is absent or remote.
    ids: Callable[[RawSpan], tuple[str, str, str | None, bool]]
    read: Callable[[RawSpan], Span]
    stub: Callable[[RawSpan], Stub]
    has_error: Callable[[RawSpan], bool]  # By its status alone, which is quick.
    # A smaller form in which to hold it. Only `stub` and the exporter are given that form.
    pack: Callable[[RawSpan], RawSpan] = lambda span: span
    is_feedback: Callable[[RawSpan], bool] = lambda _: False  # By its name.


@dataclass(slots=True)
class StartedSpan:
    peek: Callable[[], RawSpan | None]  # None once the app has no reference to the span.
    trace_id: str
    span_id: str
    parent_id: str | None


@dataclass(slots=True, eq=False)
class EndedSpan:
    raw: RawSpan
    trace_id: str
    span_id: str
    parent_id: str | None
    is_root: bool
    ended_at: float  # By the assembler's clock.
    size_bytes: int


SpanEvent = StartedSpan | EndedSpan


class Host(Protocol):
    """No method blocks, raises or calls the assembler."""

    format: SpanFormat

    def take_queued(self, trace_id: str) -> tuple[Iterator[SpanEvent], bool]:
        """A trace's queued events, ahead of their turn, and whether that is all of them."""

    def queued_end(self, trace_id: str, span_id: str) -> RawSpan | None: ...

    def is_overloaded(self, span: EndedSpan) -> bool: ...

    def export(self, span: EndedSpan, added: Values, outcome: SpanOutcome) -> None:
        """Called exactly once for each ended span."""

    def export_late(self, span: RawSpan) -> None: ...

    def request_review(self, analysis: Analysis, ticket: object) -> bool:
        """If True, `PendingReviews.finish(ticket, ...)` should follow."""

    def observe(self, analysis: Analysis, size_bytes: int) -> None:
        """Take the final analysis of some runs. Each run is in one analysis."""

    def trimmed(self) -> None:
        """Called once for each trace that loses steps for want of memory."""

    def failed(self, stage: str, error: BaseException) -> None: ...
