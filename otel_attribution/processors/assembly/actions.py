"""What the release policy can ask for. `Executor` carries it out."""

from collections.abc import Iterable
from dataclasses import dataclass

from otel_attribution.processors.assembly.span_tree import SpanIds
from otel_attribution.processors.assembly.trace_buffer import TraceBuffer


@dataclass(slots=True)
class Action:
    trace: TraceBuffer


@dataclass(slots=True)
class ScoredAction(Action):
    """An action that needs an analysis first."""

    scope: Iterable[str]  # The spans to analyse. An unknown id stands for an open span.
    complete: bool


class CloseTrace(ScoredAction):
    """Export the held spans with the trace's verdict, or pass them to a review."""


class CloseUnscored(Action):
    """Export the held spans of a trace that has no steps."""


@dataclass(slots=True)
class ReleaseSpans(ScoredAction):
    """Export some spans with their scores so far. The trace goes on."""

    span_ids: list[str]


@dataclass(slots=True)
class ReleaseRun(ScoredAction):
    """Export one run with its verdict. The trace goes on."""

    root_id: str
    span_ids: SpanIds


@dataclass(slots=True)
class RunAction(Action):
    root_id: str


@dataclass(slots=True)
class DeferRun(RunAction):
    until: float


class DropRun(RunAction):
    """Leave an ended agent to the run around it."""


class CloseRun(RunAction):
    """Report and free a run that was exported as healthy."""


@dataclass(slots=True)
class Trim(Action):
    """Forget the other ended spans, which have all been exported. The verdict will be partial."""

    kept: SpanIds


@dataclass(slots=True)
class Shed(Action):
    """Export the held spans unscored, and until then also those that end."""

    until: float
