"""The layer that says what is suspected: the report, in the episode format's terms."""

from itertools import chain

from otel_attribution.episodes.privacy import TextFilter, name
from otel_attribution.schemas.episode import Cause, Clue, FailureAnnotation
from otel_attribution.schemas.report import RootCause, RunReport, StepReport
from otel_attribution.schemas.steps import Run, Step, StepKind

# A category that places the cause, whichever kind of step shows it.
_CATEGORY_CAUSES: dict[str, Cause] = {
    "Tool Selection Errors": "routing",
    "Task Orchestration": "routing",
    "Poor Information Retrieval": "memory",
    "Incorrect Memory Usage": "memory",
    "Context Handling Failures": "memory",
    "Language-only": "model",
    "Tool-related": "model",
    "Tool Output Misinterpretation": "model",
    "Tool Definition Issues": "tool",
    "Environment Setup Errors": "tool",
    "Incorrect Problem Identification": "interaction",
    "Goal Deviation": "interaction",
}
_KIND_CAUSES: dict[StepKind, Cause] = {
    StepKind.LLM: "model",
    StepKind.TOOL: "tool",
    StepKind.RETRIEVAL: "memory",
    StepKind.GUARDRAIL: "evaluation",
    StepKind.AGENT: "interaction",
    StepKind.WORKFLOW: "routing",
}
_EVIDENCE_PER_SIGNAL = 3


def failure_annotation(
    run: Run,
    report: RunReport,
    steps: list[StepReport],
    model_version: str,
    filter_text: TextFilter,
) -> FailureAnnotation:
    """`steps` are the reports on `run.steps`, in that order."""
    evidence = _strongest_evidence(steps)
    cause = report.root_cause
    ids = [step.span_id for step in run.steps]
    index = ids.index(cause.span_id) if cause and cause.span_id in ids else None
    modes = [*report.chain, *(step.category for step in steps if step.category)]
    modes += [step.evidence[0].category for step in steps if step.anomalous and step.evidence]
    primary = cause.category if cause else None
    return FailureAnnotation(
        primary_failure_mode=primary,
        secondary_failure_modes=[mode for mode in dict.fromkeys(modes) if mode != primary],
        suspected_cause=None
        if index is None
        else _suspected_cause(run.steps[index], primary or ""),
        human_interpretable_summary=_summary(cause, report, filter_text) if cause else None,
        confidence=cause.confidence if cause else None,
        root_cause_step=None if index is None else index + 1,
        signal=cause.signal if cause else None,
        advice=cause.advice if cause else None,
        issue=cause.issue if cause else None,
        evidence=evidence,
        source=report.source,
        model_version=model_version,
    )


def _suspected_cause(step: Step, category: str) -> Cause:
    if category == "Resource Abuse" and step.kind is not StepKind.LLM:
        return "routing"  # In a loop the tool works; the fault is in choosing it again.
    if category == "Poor Information Retrieval" and step.kind is StepKind.TOOL:
        return "tool"
    return _CATEGORY_CAUSES.get(category) or _KIND_CAUSES[step.kind]


def _summary(cause: RootCause, report: RunReport, filter_text: TextFilter) -> str:
    if report.source == "model":
        return name(cause.summary)
    # A judge has read the run's text, and may quote it.
    return filter_text(cause.summary) or f"{cause.category} in {name(cause.agent)}"


def _strongest_evidence(steps: list[StepReport]) -> list[Clue]:
    """Each signal's strongest evidence: a long loop would otherwise give thousands."""
    found = [(number, item) for number, step in enumerate(steps, 1) for item in step.evidence]
    by_signal: dict[str, list[Clue]] = {}
    for number, item in sorted(found, key=lambda pair: -pair[1].value):
        kept = by_signal.setdefault(item.signal, [])
        if len(kept) < _EVIDENCE_PER_SIGNAL:
            kept.append(
                Clue(
                    step=number,
                    signal=item.signal,
                    strength=item.value,
                    category=item.category,
                    reason=name(item.reason),
                )
            )
    return sorted(chain(*by_signal.values()), key=lambda item: item.step)
