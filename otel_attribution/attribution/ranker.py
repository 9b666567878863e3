"""What the ranker knows about each step: its role, its signals and its residuals."""

from collections import defaultdict

import numpy as np

from otel_attribution.attribution.position_features import position_features
from otel_attribution.scoring.baseline import ALARMS, NOTABLE
from otel_attribution.scoring.feature_extractor import COLUMNS, RunFeatures
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.scoring.surprise import Reals

_MILD = ("vae", "action", "content", "unusual_call", "unusual_argument")
_MEASURED = [*SIGNALS, *_MILD, *(f"rare_{name}" for name in ALARMS), "on_task"]
_SIGNAL_COLUMNS, _MILD_COLUMNS, _ALARM_COLUMNS = (
    [COLUMNS[name] for name in names] for names in (SIGNALS, _MILD, ALARMS)
)


def ranker_features(features: RunFeatures, surprises: Reals) -> tuple[list[str], Reals]:
    """The traits' names, and a row of values for each. A trait that is left out is 0."""
    prepared = features.prepared
    played: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(surprises))
    for index, name, value in position_features(prepared.parsed):
        played[name][index] = value
    rows = [
        features.values[:, _SIGNAL_COLUMNS].T,
        surprises[:, _MILD_COLUMNS].T.clip(0, NOTABLE) / NOTABLE,
        _rarities(surprises[:, _ALARM_COLUMNS]).T,
        [prepared.vae_inputs.on_task],
        list(played.values()),
    ]
    return [*_MEASURED, *played], np.concatenate(rows)


def _rarities(surprises: Reals) -> Reals:
    # Concave, so that no one residual outweighs a crash.
    rare = 4 * np.log1p(np.maximum(surprises - NOTABLE, 0) / 4)
    # Once a run has left the usual path, the rest of it is odd as a consequence.
    strayed = np.maximum.accumulate(rare.sum(axis=1))
    rare[1:] /= 1 + (strayed[:-1, None] / 4) ** 2
    return rare
