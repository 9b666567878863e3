"""From an observed run to its verdict: the flag, the root cause, and each step's report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from otel_attribution._internal.gil import pause
from otel_attribution.attribution.chain import mark_chain
from otel_attribution.attribution.evidence import gather_evidence
from otel_attribution.attribution.ranker import ranker_features
from otel_attribution.bundle import Bundle
from otel_attribution.error_graph.inference import Links
from otel_attribution.schemas.report import Evidence, RootCause, RunReport, StepReport
from otel_attribution.schemas.steps import Run, Step, StepKind
from otel_attribution.scoring.baseline import Scores, Weights
from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.surprise import Reals

DIGITS = 4
# Inside a flagged run, a step with evidence is flagged from this score up.
STEP_THRESHOLD = 0.99
# Added to the ranker's output. Either outweighs soft evidence, and a loop explains a later crash.
_HARD_WEIGHTS = {"repeat": 30.0, "crash": 20.0}


@dataclass(slots=True)
class Verdict:
    run: RunReport
    steps: list[StepReport]  # In the run's order, without ranks.
    blame: Callable[[], Reals]  # Each step's log probability of being the cause, if the run failed.
    calibrated: bool


def reach_verdicts(batch: list[RunFeatures], bundle: Bundle, links: Links) -> Iterator[Verdict]:
    scores = [bundle.baseline(each.familiarity).score(each) for each in batch]
    return map(partial(_verdict, bundle, links), batch, scores)


def _verdict(bundle: Bundle, links: Links, features: RunFeatures, scores: Scores) -> Verdict:
    parsed, calibration = features.prepared.parsed, bundle.manifest.calibration
    run = parsed.run
    pause()
    calibrated = calibration is not None and features.familiarity != "new_app"
    polling_tools = calibration.polling_tools if calibration else []
    evidence = gather_evidence(features, scores.surprises, polling_tools)
    steps = [_report(run, *each) for each in zip(run.steps, scores.steps, evidence, strict=True)]
    hard = _hard_weights(evidence)
    blame = partial(_blame, features, scores.surprises, bundle.manifest.ranker, hard)
    certain = run.success is False or bool(hard.any())
    # The thresholds hold for whole runs, so a prefix is flagged on hard evidence alone.
    anomalous = certain or (calibrated and run.ended and scores.unusual)
    score = 1.0 if certain else round(scores.run, DIGITS)
    verdict = RunReport(steps[0].span_id, score, anomalous)
    if not anomalous:
        return Verdict(verdict, steps, blame, calibrated)
    chances = blame()
    cause = int(chances.argmax())
    _flag_steps(steps, soft=calibrated and run.ended)
    verdict.root_cause = _mark_cause(steps[cause], run.steps[cause], float(chances[cause]))
    chain = mark_chain(parsed, steps, cause, links)
    verdict.chain = list(chain.categories)
    verdict.root_cause.summary = chain.explain(verdict.root_cause.summary)
    return Verdict(verdict, steps, lambda: chances, calibrated)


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


def _hard_weights(evidence: list[list[Evidence]]) -> Reals:
    """Only the first step with each kind of hard evidence gets its whole weight."""
    weights = np.zeros(len(evidence))
    seen = set()
    for index, pieces in enumerate(evidence):
        if pieces and pieces[0].hard:
            signal = pieces[0].signal
            weights[index] = _HARD_WEIGHTS[signal] / (2 if signal in seen else 1)
            seen.add(signal)
    return weights


def _blame(features: RunFeatures, surprises: Reals, ranker: Weights, hard: Reals) -> Reals:
    names, rows = ranker_features(features, surprises)
    logits = np.array([ranker.get(name, 0.0) for name in names]) @ rows + hard
    return np.asarray(logits - np.logaddexp.reduce(logits))


def _flag_steps(steps: list[StepReport], soft: bool) -> None:
    for step in steps:
        if step.evidence and (step.evidence[0].hard or (soft and step.score >= STEP_THRESHOLD)):
            step.anomalous, step.reason = True, step.evidence[0].reason


def _mark_cause(report: StepReport, step: Step, blame: float) -> RootCause:
    if report.evidence:
        category, reason = report.evidence[0].category, report.evidence[0].reason
    else:
        decided = step.tool_calls or step.kind is not StepKind.LLM
        category = "Tool Selection Errors" if decided else "Instruction Non-compliance"
        reason = "the likeliest cause by its part in the run; no signal points at it"
    report.anomalous, report.role = True, "root_cause"
    report.category, report.reason = category, reason
    return RootCause(step.span_id, step.agent, category, reason, round(float(np.exp(blame)), 2))
