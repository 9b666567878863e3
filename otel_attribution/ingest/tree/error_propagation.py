"""Follow errors through a run: where each began, where it passed, and whether it ended the run."""

from otel_attribution.ingest.tree.parents import Node, step_parents
from otel_attribution.schemas.steps import ErrorKind, Run, Step, StepKind

_CANCELLED = "CancelledError"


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


def classify_errors(run: Run, whole: bool) -> None:
    """Set each step's `error` and `recovered`, and `crashed`. `whole` if no span is missing."""
    steps = run.steps
    if not any(step.failed for step in steps):
        return
    passed_on = _mark_propagated(steps)
    top = steps[0]
    fatal = [top.failed and whole] + [False] * (len(steps) - 1)
    for index, step in enumerate(steps[1:], 1):
        fatal[index] = passed_on[index] and fatal[step.parent]
    run.crashed = fatal[0] and top.error is not ErrorKind.RETURNED
    last_start = max(step.start_ns for step in steps)
    for index, step in enumerate(steps):
        if step.error in (ErrorKind.RAISED, ErrorKind.RETURNED) and not fatal[index]:
            followed = step.end_ns is not None and step.start_ns < last_start >= step.end_ns
            absorbed = top.output or _absorbs(steps[step.parent], step)
            step.recovered = index > 0 and bool(followed or absorbed)
    run.crashed = run.crashed or (whole and _ended_by_error(run))


def _absorbs(parent: Step, child: Step) -> bool:
    """A call that ends well has dealt with its own failures, as by a retry."""
    is_call = parent.kind in (StepKind.LLM, StepKind.TOOL) and parent.agent == child.agent
    return is_call and parent.end_ns is not None and parent.error is None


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
        if (was_last or same) and not _was_cancelled_by(child, parent):
            passed_on[index], parent.error = True, ErrorKind.PROPAGATED
    for step in steps[1:]:
        parent = steps[step.parent]
        if step.failed and _was_cancelled_by(step, parent):
            step.error = ErrorKind.PROPAGATED  # An effect of the failure above it, not a cause.
    return passed_on


def _is_same_error(child: Step, parent: Step) -> bool:
    text = (child.error_message or "").rpartition(": ")[2]
    return bool(text) and text in (parent.error_message or "")


def _was_cancelled_by(child: Step, parent: Step) -> bool:
    return (child.error_message or "").startswith(_CANCELLED) and (
        parent.error is ErrorKind.PROPAGATED
        and not (parent.error_message or "").startswith(_CANCELLED)
    )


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
    if any(step.error is ErrorKind.PAUSE for step in steps):
        return False
    if last.error is ErrorKind.RAISED and not last.recovered:
        return True
    # An agent that failed by itself, as on running out of turns, under a top that stays silent.
    final = max((step for step in steps if step.parent == 0), key=lambda step: step.end_ns or 0)
    return final.kind is StepKind.AGENT and final.failed
