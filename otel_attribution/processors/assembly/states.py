"""The states of a trace, and of each run that ends before its trace does.

Starts and ends move a trace among the active states. `release_policy` decides every other move.
"""

from enum import Enum, auto


class SpanSource(Enum):
    """Where spans come from, which decides how a trace is known to be complete."""

    PROCESSOR = auto()  # Starts and ends: complete when no span is open.
    EXPORTER = auto()  # Ends only: complete when it has a root and no parent is missing.
    GATEWAY = auto()  # Likewise, but from many services, so a remote parent may yet arrive.


class TraceState(Enum):
    INCOMPLETE = auto()  # A span is open, or a parent is missing.
    AWAITING_CALLER = auto()  # Complete, but for the service that called it.
    COMPLETE = auto()  # Nothing is outstanding, though a late span may still join.
    IN_REVIEW = auto()  # Flagged. No span joins, and the held ones wait for the judge.
    REVIEW_OVERDUE = auto()  # Exported with the model's verdict. The judge's would be a late span.
    CLOSED = auto()  # Exported, reported and freed.


ACTIVE = (TraceState.INCOMPLETE, TraceState.AWAITING_CALLER, TraceState.COMPLETE)

TRANSITIONS: dict[TraceState, tuple[TraceState, ...]] = {
    **dict.fromkeys(ACTIVE, (*ACTIVE, TraceState.IN_REVIEW, TraceState.CLOSED)),
    TraceState.IN_REVIEW: (TraceState.REVIEW_OVERDUE, TraceState.CLOSED),
    TraceState.REVIEW_OVERDUE: (TraceState.CLOSED,),
    TraceState.CLOSED: (),
}


class RunState(Enum):
    """From either state, a run is split off as a trace of its own, IN_REVIEW or CLOSED."""

    SETTLING = auto()  # Its root has ended, and the span above it may be about to end too.
    AWAITING_OUTCOME = auto()  # Exported as healthy. An outcome above it may still fail it.
