"""Follow errors through a run: where each began, where it passed, and whether it ended the run."""

from otel_attribution.ingest.interruptions import is_timeout
from otel_attribution.ingest.tree.parents import Node, step_parents
from otel_attribution.schemas.steps import ErrorKind, Run, Step, StepKind

_STOPS = (ErrorKind.PAUSE, ErrorKind.BLOCKED)
_CANCELLED_BY_TIMEOUT = "CancelledError: an enclosing span timed out"


def drop_propagating_internal_spans(nodes: list[Node]) -> None:
    """A framework's internal span stays a step only if an error began in it."""
    if not any(node.is_step and node.span.is_internal for node in nodes):
        return
    above = step_parents(nodes)
    has_error_beneath: set[Node | None] = set()
    for node in reversed(nodes):
        if node.is_step and node.step.error is not None:
            if node.span.is_internal and node in has_error_beneath:
                node.is_step = False
            has_error_beneath.add(above[node])


def classify_errors(run: Run, whole: bool, timed_out: bool = False) -> None:
    """Set each step's `error` and `recovered`, `crashed` and `cancelled`.

    `whole` if no span is missing, and `timed_out` if a span above the run shows a timeout.
    """
    steps = run.steps
    if not any(step.error for step in steps):
        return
    _resolve_interruptions(run, timed_out)
    if not any(step.failed for step in steps):
        return
    passed_on = _mark_propagated(steps)
    top = steps[0]
    fatal = [top.failed and whole] + [False] * (len(steps) - 1)
    for index, step in enumerate(steps[1:], 1):
        fatal[index] = passed_on[index] and fatal[step.parent]
    run.crashed = fatal[0] and top.error is not ErrorKind.RETURNED
    last_start = max(step.start_ns for step in steps)
    last_success = {(s.kind, s.operator): i for i, s in enumerate(steps) if _has_succeeded(s)}
    for index, step in enumerate(steps):
        if step.error in (ErrorKind.RAISED, ErrorKind.RETURNED) and not fatal[index]:
            followed = step.end_ns is not None and step.start_ns < last_start >= step.end_ns
            absorbed = top.output or _absorbs(steps[step.parent], step)
            step.recovered = index > 0 and bool(followed or absorbed)
            is_retried = last_success.get((step.kind, step.operator), -1) > index
            step.resolved = step.recovered and (is_retried or _absorbs(steps[step.parent], step))
    run.crashed = run.crashed or (whole and _ended_by_error(run))


def was_interrupted(run: Run) -> bool:
    """Whether the run was cancelled, paused or turned away, and so owes no answer."""
    return run.cancelled or any(step.error in _STOPS for step in run.steps)


def _resolve_interruptions(run: Run, timed_out: bool) -> None:
    """A cancellation beneath a timeout is the failure, and an error that says nothing is not."""
    steps = run.steps
    for step in reversed(steps[1:]):
        parent = steps[step.parent]
        is_interrupted = step.error is not None and not step.failed
        if is_interrupted and parent.failed and parent.error_message in (None, step.error_message):
            parent.error = step.error
    if not any(step.error is ErrorKind.CANCELLED for step in steps):
        return
    last = max(steps[1:] or steps, key=lambda step: step.end_ns or 0)
    run.cancelled = ErrorKind.CANCELLED in (steps[0].error, None if steps[0].output else last.error)
    beneath_timeout = {-1: timed_out and not any(step.failed for step in steps)}
    explained = {step.parent for step in steps if step.failed}  # By a child's own failure.
    for index, step in enumerate(steps):
        if beneath_timeout[step.parent] and step.error is ErrorKind.CANCELLED:
            step.error, step.error_message = ErrorKind.RAISED, _CANCELLED_BY_TIMEOUT
        beneath_timeout[index] = beneath_timeout[step.parent] or (
            step.failed and index not in explained and is_timeout(step.error_message)
        )


def _absorbs(parent: Step, child: Step) -> bool:
    """A call that ends well has dealt with its own failures, as by a retry."""
    is_call = parent.kind in (StepKind.LLM, StepKind.TOOL) and parent.agent == child.agent
    return is_call and _has_succeeded(parent)


def _has_succeeded(step: Step) -> bool:
    return step.end_ns is not None and step.error is None


def _mark_propagated(steps: list[Step]) -> list[bool]:
    """Mark the errors that came from a child, and return which steps passed theirs on."""
    last_start = [0] * len(steps)
    for step in steps[1:]:
        last_start[step.parent] = max(last_start[step.parent], step.start_ns)
    passed_on = [False] * len(steps)
    returned = [step.error is ErrorKind.RETURNED for step in steps]
    for index in range(len(steps) - 1, 0, -1):
        child = steps[index]
        parent = steps[child.parent]
        if not (child.failed and parent.failed) or (returned[index] and not returned[child.parent]):
            continue
        # Frameworks wrap exceptions, so a failure that no sibling followed counts as passed on.
        # An equal message counts only for the last such child: earlier ones were retried.
        was_last = child.start_ns == last_start[child.parent] or (
            child.end_ns is None or child.end_ns > last_start[child.parent]
        )
        same = parent.error is not ErrorKind.PROPAGATED and _is_same_error(child, parent)
        if was_last or same:
            passed_on[index], parent.error = True, ErrorKind.PROPAGATED
    for step in steps[1:]:
        if step.error is ErrorKind.CANCELLED and steps[step.parent].error is ErrorKind.PROPAGATED:
            step.error = ErrorKind.PROPAGATED  # An effect of the failure above it, not a cause.
    return passed_on


def _is_same_error(child: Step, parent: Step) -> bool:
    text = (child.error_message or "").rpartition(": ")[2]
    return bool(text) and text in (parent.error_message or "")


def _ended_by_error(run: Run) -> bool:
    """The app caught the error outside the run: nothing came after it, and there is no answer."""
    top, *steps = run.steps
    if not run.ended or top.output or (run.outcome and run.outcome.success):
        return False
    if not any(step.kind is StepKind.LLM for step in steps):
        return False  # The model may have gone on unseen.
    parents = {step.parent for step in steps}
    leaves = [step for index, step in enumerate(steps, 1) if index not in parents]
    last = max(leaves, key=lambda step: (step.end_ns or 0, step.start_ns))
    if was_interrupted(run):
        return False
    if last.error is ErrorKind.RAISED and not last.recovered:
        return True
    # An agent that failed by itself, as on running out of turns, under a top that stays silent.
    final = max((step for step in steps if step.parent == 0), key=lambda step: step.end_ns or 0)
    return final.kind is StepKind.AGENT and final.failed
