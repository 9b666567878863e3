"""Fit the ranker, and its confidence, to the runs with a labelled cause."""

from collections.abc import Mapping, Sequence

import numpy as np

from otel_attribution.attribution.ranker import ranker_features
from otel_attribution.scoring.baseline import Baseline, Weights
from otel_attribution.scoring.feature_extractor import Familiarity
from otel_attribution.training.calibration import Filter
from otel_attribution.training.cross_validation import OutOfFoldExample
from otel_attribution.training.linear import fit_ranker


def fit_ranking(
    held_out: Sequence[OutOfFoldExample],
    baselines: Mapping[Familiarity, Baseline],
    ranker: Weights,
    confidence: Weights,
    uses: Filter,
) -> tuple[Weights, Weights]:
    """The ranker's weights and the confidence's, refitted from the given ones."""
    prior = {name: weight for name, weight in ranker.items() if uses(name)}
    runs, causes = [], []
    for each in held_out:
        if weights := each.example.cause_weights:
            surprises = baselines[each.features.familiarity].surprises(each.features)
            runs.append(dict(zip(*ranker_features(each.features, surprises), strict=True)))
            causes.append(np.array([weights.get(index, 0.0) for index in range(len(surprises))]))
    if not runs:
        return prior, confidence
    zeros = {name: 0.0 for name in set().union(*runs) if uses(name)}
    return fit_ranker(runs, causes, zeros | prior), confidence
