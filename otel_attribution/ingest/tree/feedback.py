"""Give each run the feedback that came after it, which takes precedence over any other outcome."""

from collections.abc import Iterable
from dataclasses import replace

from otel_attribution.ingest.parsed_span import OUTCOME_EVENTS, ParsedSpan
from otel_attribution.ingest.tree.outcomes import read_outcome
from otel_attribution.ingest.tree.parents import Node
from otel_attribution.schemas.steps import Feedback, Outcome, Run

WITHOUT_RUN = "this trace has feedback and no run; pass the files that hold the run too"
UNKNOWN_STEP = "feedback names a span that is in no run of its trace, so it blames no step"


def gather_feedback(spans: Iterable[ParsedSpan], has_runs: bool) -> list[Feedback]:
    """Oldest first. Without runs, an outcome that was recorded on any span is feedback too."""
    found: dict[str, Feedback] = {}
    for span in spans:
        if span.feedback:
            found[span.span_id] = span.feedback
        elif span.events and not has_runs:
            events = [event for event in span.events if event.name in OUTCOME_EVENTS]
            if (outcome := read_outcome(events)) and outcome.success is not None:
                time_ns, outcome.is_feedback = events[-1].time_ns, True
                found[span.span_id] = Feedback(span.span_id, span.span_id, time_ns, outcome)
    return sorted(found.values(), key=lambda each: (each.time_ns, each.span_id))


def attach_feedback(
    feedback: list[Feedback], owners: dict[Node, Node], runs: dict[Node, Run]
) -> list[str]:
    """Returns warnings. `owners` maps a span to its nearest step, and `runs` a step to its run."""
    if not (feedback and runs):
        return [WITHOUT_RUN] if feedback else []
    steps = {node.step.span_id: owner for node, owner in owners.items()}
    all_runs = [run for node, run in runs.items() if node.step.parent < 0]
    warnings = []
    for each in feedback:
        named = each.outcome.root_cause_span_id
        blamed = steps.get(named or "")
        if named and blamed is None:
            warnings.append(UNKNOWN_STEP)
        if inside := blamed or steps.get(each.parent_id or ""):
            targets = [runs[inside]]
        else:
            targets = [run for run in all_runs if run.local_root_id == each.parent_id] or all_runs
        # A run's top span only says which run is meant.
        cause = blamed.step.span_id if blamed and blamed.step.parent >= 0 else None
        for run in targets:
            run.outcome = _updated(run.outcome or Outcome(None), each.outcome, cause)
    return warnings


def _updated(old: Outcome, new: Outcome, cause: str | None) -> Outcome:
    """What was said of the run stays, unless the new feedback contradicts it."""
    if new.success is not None and old.success not in (None, new.success):
        old = Outcome(None, rubric=old.rubric)
    success = old.success if new.success is None else new.success
    return replace(
        old,
        success=success,
        score=old.score if new.score is None else new.score,
        label=new.label or old.label,
        is_feedback=old.is_feedback or new.success is not None,
        root_cause_span_id=(cause or old.root_cause_span_id) if success is False else None,
    )
