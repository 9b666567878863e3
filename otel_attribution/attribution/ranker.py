"""The ranker orders a run's steps: hard evidence first, then by a linear model with a softmax."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from otel_attribution.attribution.position_features import OUTAGE, position_features
from otel_attribution.schemas.report import Evidence
from otel_attribution.schemas.steps import Step
from otel_attribution.scoring.baseline import NOTABLE, Weights
from otel_attribution.scoring.families import Alarm
from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.feature_table import SIGNAL_COLUMNS, FeatureTable, kind_of
from otel_attribution.scoring.features import Feature
from otel_attribution.scoring.manifest import Manifest
from otel_attribution.scoring.parsed_run import ParsedRun, is_call
from otel_attribution.scoring.residuals import COSTS, RESIDUALS
from otel_attribution.scoring.signals.requests import failed_requests
from otel_attribution.scoring.surprise import Reals

# Evidence explains a step only if it adds this much to its logit. Less would be a coincidence.
_EXPLAINS = 1.0
_INFERRED = ("content", "path", "outcome")
_RANKED = {each.name: column for column, each in enumerate(RESIDUALS) if each.is_ranked}


@dataclass(slots=True)
class RankerInput:
    features: RunFeatures
    evidence: list[list[Evidence]]  # By step.
    rows: dict[str, Reals]  # By feature, a value a step. One that is left out is 0.
    alarm: Alarm | None  # The plainest of those that calibration raised.

    @property
    def is_measured(self) -> bool:
        """Whether the run is flagged for a cost, a time or a tool, whose step is beyond doubt."""
        has_failed = self.features.prepared.parsed.run.success is False
        return self.alarm is not None and self.alarm.family not in _INFERRED and not has_failed


@dataclass(slots=True)
class Ranking:
    order: list[int]  # The likeliest cause first.
    probabilities: Reals  # By step, from the linear model alone.
    evidence: Evidence | None  # What explains the first step; None if it is a guess.
    hard: Evidence | None  # The run's foremost hard evidence, which may be a later step's.
    is_named: bool  # Feedback named the first step.


def ranker_prior(features: Collection[Feature]) -> Weights:
    prior = {each.name: each.ranker_prior for each in features}
    prior |= {f"rare_{each.name}": min(each.alarm_share, 1.0) for each in features}
    return {name: weight for name, weight in prior.items() if weight}


def ranker_weights(manifest: Manifest, table: FeatureTable) -> Weights:
    unknown = manifest.unknown_signals(table)
    return ranker_prior(unknown) | manifest.ranker if unknown else manifest.ranker


def ranker_input(
    features: RunFeatures,
    surprises: Reals,
    evidence: list[list[Evidence]],
    alarms: Sequence[Alarm] = (),
) -> RankerInput:
    parsed, table = features.prepared.parsed, features.table
    positions: dict[str, Reals] = defaultdict(lambda: np.zeros(len(surprises)))
    for index, name, value in position_features(parsed):
        positions[name][index] = value
    if features.familiarity == "new_app":
        # With nothing to compare it with, a slow or costly step is no likelier to be at fault.
        surprises = surprises.copy()
        surprises[:, [table.columns[cost.name] for cost in COSTS]] = 0
    measured = [
        features.values[:, SIGNAL_COLUMNS].T,
        surprises[:, list(_RANKED.values())].T.clip(0, NOTABLE) / NOTABLE,
        _rarities(surprises[:, table.alarm_columns]).T,
        [features.prepared.vae_inputs.on_task],
    ]
    matrix = np.concatenate(measured)
    # An error that a request caused is evidence against the request, which has a signal for it.
    matrix[:, [each.failed for each in failed_requests(parsed)]] = 0
    rows = dict(zip(_measured_names(table), matrix, strict=True))
    return RankerInput(features, evidence, rows | positions, alarms[0] if alarms else None)


def rank_steps(run: RankerInput, weights: Weights) -> Ranking:
    logits = np.array([weights.get(name, 0.0) for name in run.rows]) @ np.array(
        [*run.rows.values()]
    )
    probabilities = np.exp(logits - np.logaddexp.reduce(logits))
    order: list[int] = (-logits).argsort(kind="stable").tolist()
    parsed, hard = run.features.prepared.parsed, _hard_evidence(run)
    if (named := _named_by_feedback(parsed)) is not None:
        cause, evidence = named, dict(hard[::-1]).get(named) or _explanation(run, weights, named)
    elif hard:
        cause, evidence = _faulty_request(run, weights, *hard[0], order[0]) or hard[0]
    else:
        cause, evidence = order[0], _explanation(run, weights, order[0])
        if (alarm := run.alarm) and _leads(run, alarm, cause if evidence else None):
            own = (piece for piece in run.evidence[alarm.step] if piece.signal == alarm.signal)
            cause, evidence = alarm.step, next(own, None)
    order = list(dict.fromkeys([cause, *(step for step, _ in hard), *order]))
    return Ranking(order, probabilities, evidence, hard[0][1] if hard else None, named is not None)


def _leads(run: RankerInput, alarm: Alarm, explained: int | None) -> bool:
    """Whether an alarm's step goes before the one that the linear model has evidence for."""
    if alarm.family == "outcome":  # It says no more than a reported failure does.
        return explained is None and run.features.prepared.parsed.run.success is not False
    is_earlier = explained is None or (alarm.family == "content" and alarm.step < explained)
    return run.is_measured or is_earlier


def _named_by_feedback(parsed: ParsedRun) -> int | None:
    outcome = parsed.run.outcome
    named = outcome.root_cause_span_id if outcome and outcome.is_feedback else None
    return next((index for index, step in enumerate(parsed.steps) if step.span_id == named), None)


def _hard_evidence(run: RankerInput) -> list[tuple[int, Evidence]]:
    """Each signal's first, in order of precedence."""
    first: dict[str, tuple[int, Evidence]] = {}
    for index, pieces in enumerate(run.evidence):
        for piece in pieces:
            if piece.hard:
                first.setdefault(piece.signal, (index, piece))
    precedence = run.features.table.hard_weights
    return sorted(first.values(), key=lambda found: -precedence[found[1].signal])


def _explanation(
    run: RankerInput, weights: Weights, index: int, least: float = _EXPLAINS
) -> Evidence | None:
    """The step's evidence that did most to raise it, if that was enough."""

    def part(name: str) -> float:
        return weights.get(name, 0.0) * run.rows[name].item(index) if name in run.rows else 0.0

    def support(piece: Evidence) -> float:
        return part(piece.signal) + part(f"rare_{piece.signal}")

    best = max(run.evidence[index], key=support, default=None)
    return best if best and support(best) + part(OUTAGE) >= least else None


def _faulty_request(
    run: RankerInput, weights: Weights, index: int, hard: Evidence, likeliest: int
) -> tuple[int, Evidence] | None:
    """A loop or a dead end that began with a faulty request is that request's symptom."""
    parsed, kind = run.features.prepared.parsed, kind_of(hard.signal)
    request, least = None, _EXPLAINS
    if kind == "repetition" and is_call(parsed.steps[index]):
        request = parsed.callers[_first_alike(parsed, index)]
    elif kind == "dead_end" and parsed.steps[index].failed:
        request = next((e.caller for e in failed_requests(parsed) if e.failed == index), None)
        least = 0.0  # The error itself shows that the request was faulty.
    elif kind == "dead_end" and likeliest < index:
        request = likeliest
    if request is None or (fault := _explanation(run, weights, request, least)) is None:
        return None
    return request, fault


def _first_alike(parsed: ParsedRun, index: int) -> int:
    """The first call to the same tool with the same arguments, or with the same error."""
    step = parsed.steps[index]

    def is_alike(other: Step) -> bool:
        failed_alike = step.failed and other.error_message == step.error_message
        return failed_alike or other.call_digest == step.call_digest

    same_tool = (each for each in parsed.calls if parsed.steps[each].operator == step.operator)
    return next(each for each in same_tool if is_alike(parsed.steps[each]))


@lru_cache(1)
def _measured_names(table: FeatureTable) -> list[str]:
    rare = [f"rare_{each.name}" for each in table.alarms]
    return [*(each.name for each in table.signals), *_RANKED, *rare, "on_task"]


def _rarities(surprises: Reals) -> Reals:
    # Concave, so that no one residual outweighs all else.
    rare = 4 * np.log1p(np.maximum(surprises - NOTABLE, 0) / 4)
    # Once a run has left the usual path, the rest of it is anomalous as a consequence.
    earlier = np.maximum.accumulate(rare.sum(axis=1))
    rare[1:] /= 1 + (earlier[:-1, None] / 4) ** 2
    return rare
