"""From a run's features to its verdict: the flag, the root cause, and each step's report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import exp

import numpy as np

from otel_attribution._internal.gil import pause
from otel_attribution.attribution.chain import mark_chain
from otel_attribution.attribution.evidence import gather_evidence
from otel_attribution.attribution.ranker import rank_steps
from otel_attribution.attribution.root_cause import root_cause
from otel_attribution.error_graph.inference import Links
from otel_attribution.schemas.report import (
    FEEDBACK_SIGNAL,
    NO_SIGNAL,
    Evidence,
    RootCause,
    RunReport,
    StepReport,
)
from otel_attribution.schemas.steps import Run, Step, StepKind
from otel_attribution.scoring.baseline import Scores
from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.manifest import Manifest
from otel_attribution.scoring.surprise import Reals

DIGITS = 4
# Inside a flagged run, a step with evidence is flagged from this score up.
STEP_THRESHOLD = 0.99
_OVERRULED = 100.0  # The other steps keep their order, behind one that feedback names.


@dataclass(slots=True)
class Verdict:
    run: RunReport
    steps: list[StepReport]  # In the run's order, without ranks.
    log_probabilities: Callable[[], Reals]  # The ranker's output. A live app seldom needs it.
    calibrated: bool


def reach_verdicts(runs: list[RunFeatures], manifest: Manifest, links: Links) -> Iterator[Verdict]:
    baselines = manifest.baselines
    scores = [baselines.get(run.familiarity, baselines["new_app"]).score(run) for run in runs]
    return map(partial(_verdict, manifest, links), runs, scores)


def _verdict(manifest: Manifest, links: Links, features: RunFeatures, scores: Scores) -> Verdict:
    parsed, calibration = features.prepared.parsed, manifest.calibration
    run = parsed.run
    pause()
    calibrated = calibration is not None and features.familiarity != "new_app"
    alarms = scores.alarms if calibrated and run.ended else []
    evidence = gather_evidence(features, scores.surprises, calibration, alarms)
    steps = [_report(run, *each) for each in zip(run.steps, scores.steps, evidence, strict=True)]
    rank = partial(rank_steps, features, scores.surprises, evidence, manifest)
    # The app's own word on the outcome goes before hard evidence. A good run can still be unusual.
    is_hard = any(pieces[0].hard for pieces in evidence if pieces)
    certain = is_hard if run.success is None else not run.success
    # The thresholds hold for whole runs, so a prefix is flagged on hard evidence alone.
    soft = calibrated and run.ended
    feedback = run.outcome if run.outcome and run.outcome.is_feedback else None
    anomalous = certain or (soft and scores.unusual and not feedback)
    score = 1.0 if certain else round(scores.run, DIGITS)
    verdict = RunReport(steps[0].span_id, score, anomalous)
    if not anomalous:
        return Verdict(verdict, steps, rank, calibrated)
    logits = rank()
    if alarms and not is_hard:
        logits[alarms[0].step] = logits.max() + 1
        logits -= np.logaddexp.reduce(logits)
    if feedback and feedback.root_cause_span_id:
        verdict.source = "feedback"
        is_named = [step.span_id == feedback.root_cause_span_id for step in steps]
        logits = np.where(is_named, 0.0, logits - _OVERRULED)
    cause = int(logits.argmax())
    for step in steps:
        if step.evidence and (step.evidence[0].hard or (soft and step.score >= STEP_THRESHOLD)):
            step.anomalous, step.reason = True, step.evidence[0].reason
    verdict.root_cause = _mark_cause(
        steps[cause], run.steps[cause], float(logits[cause]), verdict.source == "feedback"
    )
    chain = mark_chain(parsed, steps, cause, links)
    verdict.chain = list(chain.categories)
    verdict.root_cause.summary = chain.explain(verdict.root_cause.summary)
    return Verdict(verdict, steps, lambda: logits, calibrated)


def _report(run: Run, step: Step, score: float, evidence: list[Evidence]) -> StepReport:
    return StepReport(
        step.span_id,
        run.steps[step.parent].span_id if step.parent >= 0 else None,
        step.kind,
        step.agent,
        step.operator,
        step.input_tokens,
        step.output_tokens,
        step.failed,
        round(score, DIGITS),
        rank=0,
        evidence=evidence,
    )


def _mark_cause(
    report: StepReport, step: Step, log_probability: float, is_named: bool
) -> RootCause:
    if report.evidence:
        piece = report.evidence[0]
        signal, category, reason = piece.signal, piece.category, piece.reason
    else:
        decided = step.tool_calls or step.kind is not StepKind.LLM
        category = "Tool Selection Errors" if decided else "Instruction Non-compliance"
        signal, reason = NO_SIGNAL, "a guess from its place in the run; no signal points at it"
        if is_named:
            signal, reason = FEEDBACK_SIGNAL, "feedback names this step; no signal points at it"
    report.anomalous, report.role = True, "root_cause"
    report.category, report.reason = category, reason
    return root_cause(step, signal, category, reason, round(exp(log_probability), 2))
