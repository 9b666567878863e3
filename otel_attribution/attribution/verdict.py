"""From a run's features to its verdict: the flag, the root cause, and each step's report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from otel_attribution._internal.gil import pause
from otel_attribution.attribution.chain import mark_chain
from otel_attribution.attribution.confidence import confidence, confidence_features
from otel_attribution.attribution.evidence import gather_evidence
from otel_attribution.attribution.ranker import (
    RankerInput,
    Ranking,
    rank_steps,
    ranker_input,
    ranker_weights,
)
from otel_attribution.attribution.root_cause import root_cause
from otel_attribution.attribution.summary import explain
from otel_attribution.error_graph.inference import Links
from otel_attribution.schemas.report import (
    FEEDBACK_SIGNAL,
    NO_SIGNAL,
    Evidence,
    RootCause,
    RunReport,
    StepReport,
)
from otel_attribution.schemas.steps import Run, Step
from otel_attribution.scoring.baseline import Scores, Weights
from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.manifest import Manifest

DIGITS = 4
# Inside a flagged run, a step with evidence is flagged from this score up.
STEP_THRESHOLD = 0.99
# One family of evidence can flag a run whose other parts are ordinary.
_FLAGGED_SCORE = 0.99


@dataclass(slots=True)
class Verdict:
    run: RunReport
    steps: list[StepReport]  # In the run's order, without ranks.
    order: Callable[[], list[int]]  # The steps by rank. A live app seldom needs it.
    calibrated: bool


def reach_verdicts(runs: list[RunFeatures], manifest: Manifest, links: Links) -> Iterator[Verdict]:
    baselines, scored = manifest.baselines, {}
    for familiarity in {run.familiarity for run in runs}:
        alike = [run for run in runs if run.familiarity == familiarity]
        scored[familiarity] = iter(baselines.get(familiarity, baselines["new_app"]).score(alike))
    scores = [next(scored[run.familiarity]) for run in runs]
    return map(partial(_verdict, manifest, links), runs, scores)


def _verdict(manifest: Manifest, links: Links, features: RunFeatures, scores: Scores) -> Verdict:
    parsed, calibration = features.prepared.parsed, manifest.calibration
    run = parsed.run
    pause()
    calibrated = calibration is not None and features.familiarity != "new_app"
    # The thresholds hold for whole runs, so a part of one is flagged on hard evidence alone.
    soft = calibrated and run.ended and not run.has_gaps
    alarms = scores.alarms if soft else []
    evidence = gather_evidence(features, scores.surprises, calibration, alarms)
    steps = [_report(run, *each) for each in zip(run.steps, scores.steps, evidence, strict=True)]

    def rank() -> tuple[RankerInput, Ranking]:
        ranked = ranker_input(features, scores.surprises, evidence, alarms)
        return ranked, rank_steps(ranked, ranker_weights(manifest, features.table))

    # The app's own word on the outcome goes before hard evidence. A good run can still be unusual.
    is_hard = any(pieces[0].hard for pieces in evidence if pieces)
    certain = is_hard if run.success is None else not run.success
    feedback = run.outcome if run.outcome and run.outcome.is_feedback else None
    anomalous = certain or (soft and scores.unusual and not feedback)
    score = 1.0 if certain else round(max(scores.run, _FLAGGED_SCORE * anomalous), DIGITS)
    verdict = RunReport(steps[0].span_id, score, anomalous)
    if not anomalous:
        return Verdict(verdict, steps, lambda: rank()[1].order, calibrated)
    ranked, ranking = rank()
    cause = ranking.order[0]
    if ranking.is_named:
        verdict.source = "feedback"
    for step in steps:
        if step.evidence and (step.evidence[0].hard or (soft and step.score >= STEP_THRESHOLD)):
            step.anomalous, step.reason = True, step.evidence[0].reason
    verdict.root_cause = _blame(steps[cause], ranked, ranking, manifest.confidence)
    chain = mark_chain(parsed, steps, cause, links)
    verdict.chain = list(chain.categories)
    verdict.root_cause.summary = chain.explain(verdict.root_cause.summary)
    return Verdict(verdict, steps, lambda: ranking.order, calibrated)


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


def _blame(report: StepReport, run: RankerInput, ranking: Ranking, weights: Weights) -> RootCause:
    parsed, evidence = run.features.prepared.parsed, ranking.evidence
    step = parsed.steps[ranking.order[0]]
    summary, category, advice = explain(run, ranking)
    signal = evidence.signal if evidence else FEEDBACK_SIGNAL if ranking.is_named else NO_SIGNAL
    report.anomalous, report.role = True, "root_cause"
    report.category, report.reason = category, evidence.reason if evidence else summary
    chance = 1.0 if ranking.is_named else confidence(confidence_features(run, ranking), weights)
    return root_cause(step, signal, category, summary, round(chance, 2), advice)
