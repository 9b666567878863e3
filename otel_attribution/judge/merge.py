"""Merge a judge's verdict into the model's report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from otel_attribution.attribution.root_cause import root_cause
from otel_attribution.judge.verdicts import JudgeRunVerdict, JudgeVerdict
from otel_attribution.schemas.report import (
    JUDGE_SIGNAL,
    NO_SIGNAL,
    Analysis,
    JudgedError,
    RunReport,
    StepReport,
    worst,
)
from otel_attribution.schemas.steps import ErrorKind, Run

_OBSERVED = "suggested by a link that is observed, not validated"


def apply_verdict(analysis: Analysis, verdict: JudgeVerdict, quote: bool) -> Analysis:
    """A new analysis. Without `quote` it holds none of the judge's words, which may be private."""
    report = analysis.report
    errors = verdict.errors if quote else [replace(e, evidence="") for e in verdict.errors]
    steps = {step.span_id: replace(step) for step in report.steps}
    judged = {run.span_id: run for run in verdict.runs}
    runs = [
        _apply_to_run(run, before, judged[before.span_id], errors, steps)
        if before.span_id in judged
        else before
        for run, before in zip(analysis.trace.runs, report.runs, strict=True)
    ]
    _rank(analysis.trace.runs, runs, verdict, steps)
    overall = worst(runs)
    after = replace(
        report,
        score=overall.score,
        anomalous=overall.anomalous,
        root_cause=overall.root_cause,
        source=overall.source,
        errors=errors,
        steps=list(steps.values()),
        runs=runs,
    )
    return replace(analysis, report=after)


def _apply_to_run(
    run: Run,
    before: RunReport,
    verdict: JudgeRunVerdict,
    errors: Sequence[JudgedError],
    steps: Mapping[str, StepReport],
) -> RunReport:
    own = {step.span_id: steps[step.span_id] for step in run.steps}
    errors = sorted((e for e in errors if e.span_id in own), key=lambda e: (e.step, -e.confidence))
    cause = next((error for error in errors if error.span_id == verdict.root_cause_span_id), None)
    # The judge saw only part of the run, so it can raise a flag and never lower one.
    if cause is None or not (verdict.failed or before.anomalous):
        return before if before.anomalous else replace(before, source="judge")
    for step in own.values():
        _clear_role(step)
    for error in reversed(errors):  # So that a step keeps its most confident error.
        step = own[error.span_id]
        step.anomalous, step.category, step.reason = True, error.category, _reason(error)
        step.role, step.caused_by = "downstream" if error.caused_by else None, error.caused_by
    blamed = own[cause.span_id]
    blamed.role, blamed.caused_by = "root_cause", None
    _mark_propagated(run, own)
    chain = _chain(cause, errors)
    summary = _reason(cause)
    if observed := [error.category for error in chain if error.edge == "observed"]:
        summary += f"; {observed[0]} was {_OBSERVED}"
    blamed_step = next(step for step in run.steps if step.span_id == cause.span_id)
    signal = _signal(before, cause)
    return replace(
        before,
        anomalous=True,
        root_cause=root_cause(blamed_step, signal, cause.category, summary, cause.confidence),
        chain=list(dict.fromkeys(error.category for error in chain)),
        source="judge",
    )


def _signal(before: RunReport, cause: JudgedError) -> str:
    """A judge that agrees with the evidence leaves the run in the same issue."""
    earlier = before.root_cause
    if earlier and earlier.span_id == cause.span_id and earlier.signal != NO_SIGNAL:
        return earlier.signal
    return JUDGE_SIGNAL


def _clear_role(step: StepReport) -> None:
    """What the signals found still stands; what was inferred from the old cause does not."""
    if step.role:
        step.anomalous = step.anomalous and any(piece.hard for piece in step.evidence)
        step.reason = step.evidence[0].reason if step.anomalous else None
    step.role = step.category = step.caused_by = None


def _reason(error: JudgedError) -> str:
    reason = error.evidence or f"the judge found an error here: {error.category}"
    return f"{reason} ({_OBSERVED})" if error.edge == "observed" else reason


def _mark_propagated(run: Run, steps: Mapping[str, StepReport]) -> None:
    for step in reversed(run.steps[1:]):
        parent = run.steps[step.parent]
        below, above = steps[step.span_id], steps[parent.span_id]
        if (
            step.failed
            and below.role
            and parent.error is ErrorKind.PROPAGATED
            and not above.category
        ):
            above.role, above.category, above.caused_by = "downstream", below.category, step.span_id


def _chain(cause: JudgedError, errors: Sequence[JudgedError]) -> list[JudgedError]:
    chain = [cause]
    for error in errors:
        if any(error.caused_by == link.span_id for link in chain):
            chain.append(error)
    return chain


def _rank(
    runs: Sequence[Run],
    reports: Sequence[RunReport],
    verdict: JudgeVerdict,
    steps: Mapping[str, StepReport],
) -> None:
    """Worst run first; in each the judge's cause, its other errors, and then the ranker's order."""
    weights = {
        e.span_id: 1 + e.confidence for e in sorted(verdict.errors, key=lambda e: e.confidence)
    }
    weights.update((run.root_cause_span_id, 3) for run in verdict.runs if run.root_cause_span_id)
    weights.update((run.root_cause.span_id, 4) for run in reports if run.root_cause)
    pairs = sorted(zip(reports, runs, strict=True), key=lambda p: (not p[0].anomalous, -p[0].score))
    rank = 0
    for _, run in pairs:
        own = [steps[step.span_id] for step in run.steps]
        for step in sorted(own, key=lambda step: (-weights.get(step.span_id, 0), step.rank)):
            step.rank = rank = rank + 1
