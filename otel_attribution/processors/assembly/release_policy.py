"""When held spans are exported. Each rule is a pure function from a trace and a time to actions.

To add a rule, write it here and list it in `RULES`. If it has a deadline, add that to `next_check`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from otel_attribution.ingest.parsed_span import ParsedSpan
from otel_attribution.processors.assembly import actions
from otel_attribution.processors.assembly.states import RunState, SpanSource, TraceState
from otel_attribution.processors.assembly.trace_buffer import LATEST_STEPS, EndedRun, TraceBuffer

SETTLE_SECONDS = 2.0  # An ended run waits in case the span above it ends too,
OUTCOME_SECONDS = 20.0  # and then for an outcome on that span.
REVIEW_SECONDS = 600.0
_LAST_RESORT_STEPS = 4

# Instrumentations that may say what a span is only as it ends.
_LATE_DESCRIBERS = ("openinference.", "opentelemetry.instrumentation.langchain")

Actions = Sequence[actions.Action]


class Limits:
    def __init__(self, source: SpanSource, hold_seconds: float) -> None:
        self.source = source
        self.hold_seconds = hold_seconds
        # How long a complete trace must be silent. litellm's spans end after their root, and
        # senders export a batch every 5 s.
        self.quiet_seconds = 0.5 if source is SpanSource.PROCESSOR else 6.0
        # How long an incomplete trace may be silent. Agent runs last up to an hour.
        self.idle_seconds = max(hold_seconds, 3600.0 if source is SpanSource.PROCESSOR else 300.0)


@dataclass(frozen=True, slots=True)
class Check:
    """All that a rule may read besides its trace."""

    now: float
    limits: Limits
    peek: Callable[[TraceBuffer, str], ParsedSpan]  # What an open span says so far.


class Trigger(Enum):
    TIMER = auto()
    FLUSH = auto()  # By `force_flush`, or because held spans are over their budget.
    # As those two, while some spans of the trace are still queued, so that no verdict is final.
    TIMER_WITH_BACKLOG = auto()
    FLUSH_WITH_BACKLOG = auto()
    SHUTDOWN = auto()
    OVERLOAD = auto()
    CRASH_UNDER_OVERLOAD = auto()  # The trace is shed, and holds only a top span that failed.
    # No span is held, and what is kept of the exported ones is still over the budget.
    MEMORY_SHORT = auto()
    MEMORY_VERY_SHORT = auto()


def close_trace(trace: TraceBuffer, check: Check) -> Actions:
    tree = trace.tree
    if not any(span.is_step or span.is_unread for span in tree.ended.values()):
        return [actions.CloseUnscored(trace)]
    scope = tree.known(tree.with_ancestors(tree.ended)) if tree.open else tree.ended
    complete = trace.state is TraceState.COMPLETE and not (trace.has_gaps or tree.missing)
    return [actions.CloseTrace(trace, scope, complete)]


def close_complete_trace(trace: TraceBuffer, check: Check) -> Actions:
    return [] if trace.state is TraceState.INCOMPLETE else close_trace(trace, check)


def close_silent_trace(trace: TraceBuffer, check: Check) -> Actions:
    idle_at = trace.active_at + check.limits.idle_seconds
    is_due = min(idle_at, _quiet_at(trace, check.limits)) <= check.now
    return close_trace(trace, check) if is_due else []


def close_overdue_trace(trace: TraceBuffer, check: Check) -> Actions:
    """A complete trace gives up its quiet time rather than be exported in pieces."""
    if hold_deadline(trace, check.limits) > check.now:
        return []
    # If the hold ends early, as by a slow clock, the trace goes on waiting for its caller.
    hold = check.limits.hold_seconds
    waited = check.now - trace.called_root_arrived_at
    is_recent = waited < max(hold / 2, hold - check.limits.quiet_seconds)
    if trace.state is TraceState.AWAITING_CALLER and is_recent:
        return []
    return close_complete_trace(trace, check)


def release_ended_runs(trace: TraceBuffer, check: Check) -> Actions:
    return _release_runs(trace, check, _runs(trace, RunState.SETTLING))


def release_settled_runs(trace: TraceBuffer, check: Check) -> Actions:
    return _release_runs(trace, check, _due_runs(trace, RunState.SETTLING, check.now))


def release_held_spans(trace: TraceBuffer, check: Check) -> Actions:
    return _release_spans(trace, check, list(trace.held))


def release_overdue_spans(trace: TraceBuffer, check: Check) -> Actions:
    if hold_deadline(trace, check.limits) > check.now:
        return []
    # Those past half their hold go too, so that a long trace is scored twice a hold at most.
    return _release_spans(trace, check, _ended_by(trace, check.now - check.limits.hold_seconds / 2))


def close_exported_runs(trace: TraceBuffer, check: Check) -> Actions:
    return [actions.CloseRun(trace, each) for each in _runs(trace, RunState.AWAITING_OUTCOME)]


def close_expired_runs(trace: TraceBuffer, check: Check) -> Actions:
    expired = _due_runs(trace, RunState.AWAITING_OUTCOME, check.now)
    return [actions.CloseRun(trace, each) for each in expired]


def trim_to_context(trace: TraceBuffer, check: Check) -> Actions:
    return _trim(trace, trace.context, LATEST_STEPS)


def trim_to_last_steps(trace: TraceBuffer, check: Check) -> Actions:
    return _trim(trace, trace.context[-_LAST_RESORT_STEPS:], _LAST_RESORT_STEPS)


def shed_trace(trace: TraceBuffer, check: Check) -> Actions:
    """Scores for half a trace would mislead, so all of it is shed. A long trace recovers."""
    return [actions.Shed(trace, check.now + check.limits.hold_seconds)]


# In order. Each rule sees the trace as the one before left it, if it is still active.
RULES: dict[Trigger, Sequence[Callable[[TraceBuffer, Check], Actions]]] = {
    Trigger.TIMER: (
        close_silent_trace,
        close_overdue_trace,
        release_settled_runs,
        release_overdue_spans,
        close_expired_runs,
    ),
    Trigger.FLUSH: (
        close_complete_trace,
        release_ended_runs,
        release_held_spans,
        close_expired_runs,
    ),
    Trigger.TIMER_WITH_BACKLOG: (release_overdue_spans,),
    Trigger.FLUSH_WITH_BACKLOG: (release_held_spans,),
    Trigger.SHUTDOWN: (close_trace,),
    Trigger.OVERLOAD: (close_exported_runs, shed_trace),
    Trigger.CRASH_UNDER_OVERLOAD: (release_ended_runs, release_held_spans),
    Trigger.MEMORY_SHORT: (close_exported_runs, trim_to_context),
    Trigger.MEMORY_VERY_SHORT: (trim_to_last_steps,),
}


def release_unreviewed_spans(trace: TraceBuffer, now: float, limits: Limits) -> list[str]:
    """In review, each span waits as long as it may, so the root, which ended last, waits most."""
    is_due = hold_deadline(trace, limits) <= now
    return _ended_by(trace, now - limits.hold_seconds * 0.9) if is_due else []


def next_check(trace: TraceBuffer, limits: Limits, runs: Iterable[EndedRun]) -> float:
    """When a timer's rule may next apply to the trace or these runs, unless it goes idle."""
    return min(_quiet_at(trace, limits), hold_deadline(trace, limits), *[r.due_at for r in runs])


def hold_deadline(trace: TraceBuffer, limits: Limits) -> float:
    return trace.held_since + limits.hold_seconds


def _quiet_at(trace: TraceBuffer, limits: Limits) -> float:
    if trace.state is TraceState.INCOMPLETE:
        return math.inf
    quiet_at = trace.active_at + limits.quiet_seconds
    if trace.state is TraceState.AWAITING_CALLER:
        return max(quiet_at, trace.called_root_arrived_at + limits.hold_seconds)
    return quiet_at


def _ended_by(trace: TraceBuffer, cutoff: float) -> list[str]:
    return [span_id for span_id, span in trace.held.items() if span.ended_at <= cutoff]


def _runs(trace: TraceBuffer, state: RunState) -> list[str]:
    return [root_id for root_id, run in trace.runs.items() if run.state is state]


def _due_runs(trace: TraceBuffer, state: RunState, now: float) -> list[str]:
    return [root_id for root_id in _runs(trace, state) if trace.runs[root_id].due_at <= now]


def _trim(trace: TraceBuffer, step_ids: list[str], most_errors: int) -> Actions:
    """Keep these steps, the latest errors, and all that links them or is unfinished."""
    tree = trace.tree
    errors = [span_id for span_id, span in tree.ended.items() if span.step.failed][-most_errors:]
    unfinished = *trace.held, *trace.runs, *tree.open
    kept = tree.with_ancestors([*step_ids, *errors, *unfinished, *tree.roots])
    return [] if tree.ended.keys() <= kept.keys() else [actions.Trim(trace, kept)]


def _release_spans(trace: TraceBuffer, check: Check, span_ids: list[str]) -> Actions:
    if not span_ids:
        return []
    tree = trace.tree
    runs = tree.subtrees(filter(tree.may_be_run_root, trace.held))
    steps = [each for each in trace.context if each in tree.ended]
    scope: Iterable[str] = tree.with_ancestors([*runs, *steps, *trace.held])
    if (
        check.limits.source is SpanSource.PROCESSOR
    ):  # Elsewhere a missing parent is likely still open.
        scope = tree.known(scope)
    return [actions.ReleaseSpans(trace, scope, False, span_ids)]


def _release_runs(trace: TraceBuffer, check: Check, root_ids: list[str]) -> Actions:
    tree, covered = trace.tree, set[str]()
    others: list[actions.Action] = []
    releases: dict[str, actions.Action] = {}
    for root_id in reversed(root_ids):  # Outer spans mostly end last.
        if root_id in covered or _has_agent(trace, check, tree.ancestors(root_id)):
            others.append(actions.DropRun(trace, root_id))
            continue
        run = tree.subtrees([root_id])
        still_open = [each for each in run if each in tree.open]
        deadline = trace.runs[root_id].ended_at + check.limits.hold_seconds
        if still_open and deadline > check.now:
            until = min(deadline, check.now + SETTLE_SECONDS)
            others.append(actions.DeferRun(trace, root_id, until))
        elif _has_agent(trace, check, still_open):
            others.append(actions.DropRun(trace, root_id))
        else:
            covered.update(run)
            for inner_id in run:  # Or a run that outlived the span above it would count twice.
                releases.pop(inner_id, None)
            scope = tree.known(tree.with_ancestors(run))
            complete = not (still_open or trace.has_gaps)
            releases[root_id] = actions.ReleaseRun(trace, scope, complete, root_id, run)
    return [*others, *releases.values()]


def _has_agent(trace: TraceBuffer, check: Check, span_ids: Iterable[str]) -> bool:
    """Whether one of the spans is an agent's, or is open and may turn out to be."""
    for span_id in filter(trace.tree.__contains__, span_ids):
        span = trace.tree.ended.get(span_id) or check.peek(trace, span_id)
        may_change = span_id in trace.tree.open and span.scope.startswith(_LATE_DESCRIBERS)
        if span.is_agent or (may_change and not span.is_step):
            return True
    return False
