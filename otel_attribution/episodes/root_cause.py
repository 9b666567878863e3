"""The root cause of a stored episode, for those written without a signal, advice and issue id."""

from otel_attribution.attribution.root_cause import root_cause
from otel_attribution.schemas.episode import Clue, Episode, FailureAnnotation
from otel_attribution.schemas.report import JUDGE_SIGNAL, NO_SIGNAL, RootCause
from otel_attribution.schemas.steps import Step, StepKind, ToolCall
from otel_attribution.scoring.vae_inputs import REPLY

_KINDS = {kind.value: kind for kind in StepKind}


def stored_root_cause(episode: Episode) -> RootCause | None:
    """None if the episode blames no step."""
    if (step := blamed_step(episode)) is None:
        return None
    annotation = episode.failure_annotation
    return root_cause(
        step,
        annotation.signal or _signal(annotation),
        annotation.primary_failure_mode or "",
        annotation.human_interpretable_summary or "",
        annotation.confidence or 0.0,
    )


def blamed_step(episode: Episode) -> Step | None:
    """As much of it as an issue id is made from."""
    number = episode.failure_annotation.root_cause_step
    stored = next((step for step in episode.execution_trace if step.step == number), None)
    if stored is None:
        return None
    choices = [
        choice
        for choice in episode.decision_trace
        if choice.step == number and choice.decision_type == "tool_choice"
    ]
    return Step(
        stored.span_id or "",
        -1,
        _KINDS.get(stored.kind or "", StepKind.WORKFLOW),
        stored.agent or "",
        stored.action,
        0,
        None,
        tool_calls=tuple(
            ToolCall(choice.selected, "")
            for choice in choices
            if choice.selected and choice.selected != REPLY
        ),
        tools_offered=tuple(tool for choice in choices for tool in choice.options_considered or ()),
    )


def _signal(annotation: FailureAnnotation) -> str:
    """A summary begins with the reason of the evidence behind it."""
    if annotation.source == "judge":
        return JUDGE_SIGNAL
    summary = annotation.human_interpretable_summary or ""

    def fit(item: Clue) -> tuple[int, bool, float]:
        # Only a few pieces of each signal are stored, so the blamed step's may not be among them.
        quoted = len(item.reason) if summary.startswith(item.reason) else 0
        return quoted, item.step == annotation.root_cause_step, item.strength

    best = max(annotation.evidence or (), key=fit, default=None)
    return best.signal if best and any(fit(best)[:2]) else NO_SIGNAL
