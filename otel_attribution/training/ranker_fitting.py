"""Fit the ranker, and its confidence, to the runs with a labelled cause."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from otel_attribution.attribution.confidence import (
    CONFIDENCE_PRIOR,
    confidence_features,
    same_action,
)
from otel_attribution.attribution.evidence import gather_evidence
from otel_attribution.attribution.position_features import OUTAGE
from otel_attribution.attribution.ranker import RankerInput, rank_steps, ranker_input
from otel_attribution.scoring.baseline import Baseline, Weights
from otel_attribution.scoring.feature_extractor import Familiarity
from otel_attribution.scoring.surprise import Reals
from otel_attribution.training.calibration import Filter
from otel_attribution.training.cross_validation import OutOfFoldExample
from otel_attribution.training.linear import fit_logistic, fit_ranker

# With fewer labelled causes than this, the confidence stays as it was.
MIN_CALIBRATING_RUNS = 50
_MIN_APPS = 3
# How hard a weight is held near its prior. Most signals fire in too few labelled runs to be
# learned from them, and a weight that stage two must not move is held outright.
_POSITION_L2, _EVIDENCE_L2, _FIXED_L2, _CONFIDENCE_L2 = 2.0, 15.0, 1e6, 2.0
# An injected fault counts for this much of a real one.
_INJECTED_WEIGHT = 0.25


@dataclass(slots=True)
class LabelledCause:
    run: RankerInput
    causes: Reals  # By step; they sum to 1, and the root cause has the most.
    app: str
    fold: int
    is_injected: bool

    def is_root_cause(self, index: int) -> bool:
        action = same_action(self.run.features.prepared.parsed, index)
        return bool(self.causes[action].max() == self.causes.max())


def fit_ranking(
    held_out: Sequence[OutOfFoldExample],
    baselines: Mapping[Familiarity, Baseline],
    ranker: Weights,
    confidence: Weights,
    uses: Filter,
) -> tuple[Weights, Weights]:
    """The ranker's weights and the confidence's, refitted from the given ones."""
    labelled = list(labelled_causes(held_out, baselines))
    return (
        fit_ranker_weights(labelled, ranker, uses),
        fit_confidence(labelled, ranker, confidence, uses),
    )


def labelled_causes(
    held_out: Sequence[OutOfFoldExample], baselines: Mapping[Familiarity, Baseline]
) -> Iterator[LabelledCause]:
    for each in held_out:
        if weights := each.example.cause_weights:
            features = each.features
            surprises = baselines[features.familiarity].surprises(features)
            yield LabelledCause(
                ranker_input(features, surprises, gather_evidence(features, surprises, None)),
                np.array([weights.get(index, 0.0) for index in range(len(surprises))]),
                features.prepared.parsed.run.service or "",
                each.fold,
                each.example.synthetic,
            )


def fit_ranker_weights(labelled: Sequence[LabelledCause], prior: Weights, uses: Filter) -> Weights:
    """An injector picks its step at random, so its faults teach the weights of evidence alone."""
    weights = {name: weight for name, weight in prior.items() if uses(name)}
    real = [each for each in labelled if not each.is_injected]
    if real:
        weights = _fit(real, weights, weights, _POSITION_L2, uses)
    if len(real) < len(labelled):
        weights = _fit(labelled, prior, weights, _FIXED_L2, uses)
    return weights


def fit_confidence(
    labelled: Sequence[LabelledCause], ranker: Weights, prior: Weights, uses: Filter
) -> Weights:
    """Each run is ranked by weights that were fitted without its app or, in one app, its fold."""
    if len(labelled) < MIN_CALIBRATING_RUNS:
        return prior
    by_app = len({each.app for each in labelled}) >= _MIN_APPS
    groups = [each.app if by_app else str(each.fold) for each in labelled]
    rankers = {}
    for group in set(groups):
        others = [each for each, own in zip(labelled, groups, strict=True) if own != group]
        rankers[group] = fit_ranker_weights(others, ranker, uses)
    rankings = [rank_steps(e.run, rankers[g]) for e, g in zip(labelled, groups, strict=True)]
    pairs = list(zip(labelled, rankings, strict=True))
    rows = [confidence_features(each.run, ranking) for each, ranking in pairs]
    right = [each.is_root_cause(ranking.order[0]) for each, ranking in pairs]
    # No guess finds a step that an injector picked at random, which says nothing of real failures.
    counts = _run_weights(labelled) * [bool(r.evidence) or not e.is_injected for e, r in pairs]
    start = {name: 0.0 for row in rows for name in row} | CONFIDENCE_PRIOR | prior
    return fit_logistic(rows, right, counts, start, _CONFIDENCE_L2)


def _fit(
    labelled: Sequence[LabelledCause],
    evidence_prior: Weights,
    position_prior: Weights,
    position_l2: float,
    uses: Filter,
) -> Weights:
    runs = [each.run.rows for each in labelled]
    columns, prior, l2 = labelled[0].run.features.table.columns, {}, {}
    for name in filter(uses, set(position_prior).union(*runs)):
        is_evidence = name == OUTAGE or name.removeprefix("rare_") in columns
        prior[name] = (evidence_prior if is_evidence else position_prior).get(name, 0.0)
        l2[name] = _EVIDENCE_L2 if is_evidence else position_l2
    causes = [e.causes * weight for e, weight in zip(labelled, _run_weights(labelled), strict=True)]
    return fit_ranker(runs, causes, prior, l2)


def _run_weights(labelled: Sequence[LabelledCause]) -> Reals:
    """An app with four times the labels counts twice as much, so that no one app decides."""
    counts = Counter(each.app for each in labelled if not each.is_injected)
    mean = counts.total() / max(len(counts), 1)
    return np.array(
        [_INJECTED_WEIGHT if e.is_injected else (mean / counts[e.app]) ** 0.5 for e in labelled]
    )
