"""The ranker: a linear model with a softmax over a run's steps, which finds the root cause."""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

import numpy as np

from otel_attribution.attribution.position_features import position_features
from otel_attribution.schemas.report import Evidence
from otel_attribution.scoring.baseline import NOTABLE, Weights
from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.feature_table import SIGNAL_COLUMNS, FeatureTable
from otel_attribution.scoring.features import Feature
from otel_attribution.scoring.manifest import Manifest
from otel_attribution.scoring.residuals import RESIDUALS
from otel_attribution.scoring.surprise import Reals

_RANKED = {each.name: column for column, each in enumerate(RESIDUALS) if each.is_ranked}


def ranker_prior(features: Collection[Feature]) -> Weights:
    prior = {each.name: each.ranker_prior for each in features}
    prior |= {f"rare_{each.name}": min(each.alarm_share, 1.0) for each in features}
    return {name: weight for name, weight in prior.items() if weight}


def rank_steps(
    features: RunFeatures, surprises: Reals, evidence: list[list[Evidence]], manifest: Manifest
) -> Reals:
    """Each step's log probability of being the root cause, if the run failed."""
    unknown = manifest.unknown_signals(features.table)
    weights = ranker_prior(unknown) | manifest.ranker if unknown else manifest.ranker
    names, rows = ranker_features(features, surprises)
    logits = np.array([weights.get(name, 0.0) for name in names]) @ rows
    seen = set()  # Only the first step with each signal's hard evidence gets its whole weight.
    for index, pieces in enumerate(evidence):
        if pieces and pieces[0].hard:
            name = pieces[0].signal
            logits[index] += features.table.hard_weights[name] / (2 if name in seen else 1)
            seen.add(name)
    return np.asarray(logits - np.logaddexp.reduce(logits))


def ranker_features(features: RunFeatures, surprises: Reals) -> tuple[list[str], Reals]:
    """The features' names, and for each a row with a value a step. One that is left out is 0."""
    prepared, table = features.prepared, features.table
    positions: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(surprises))
    for index, name, value in position_features(prepared.parsed):
        positions[name][index] = value
    rows = [
        features.values[:, SIGNAL_COLUMNS].T,
        surprises[:, list(_RANKED.values())].T.clip(0, NOTABLE) / NOTABLE,
        _rarities(surprises[:, table.alarm_columns]).T,
        [prepared.vae_inputs.on_task],
        list(positions.values()),
    ]
    return [*_measured_names(table), *positions], np.concatenate(rows)


@lru_cache(1)
def _measured_names(table: FeatureTable) -> list[str]:
    rare = [f"rare_{each.name}" for each in table.alarms]
    return [*(each.name for each in table.signals), *_RANKED, *rare, "on_task"]


def _rarities(surprises: Reals) -> Reals:
    # Concave, so that no one residual outweighs hard evidence.
    rare = 4 * np.log1p(np.maximum(surprises - NOTABLE, 0) / 4)
    # Once a run has left the usual path, the rest of it is anomalous as a consequence.
    earlier = np.maximum.accumulate(rare.sum(axis=1))
    rare[1:] /= 1 + (earlier[:-1, None] / 4) ** 2
    return rare
