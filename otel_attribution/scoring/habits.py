"""What an app usually does, as counts. They stand in for a VAE that was not trained on the app."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import log

import numpy as np
from pydantic import BaseModel

from otel_attribution.scoring.encoders import Floats
from otel_attribution.scoring.features import MEASURES, Features
from otel_attribution.scoring.vae import MIN_SPREADS

MAX_ACTIONS = 512
_END = ""
_MIN_SAMPLES = 5
_UNSEEN_COUNT = 0.02
# The median absolute deviation of a Gaussian, in standard deviations.
_MAD = 0.6745


class Habit(BaseModel):
    followers: dict[str, int]  # How often each action came next; "" is the end of the run.
    usage: dict[str, tuple[float, float]]  # By measure: the logarithm's centre and spread.


Habits = dict[str, Habit]


def learn_habits(runs: Sequence[Features]) -> Habits:
    followers: dict[str, Counter[str]] = defaultdict(Counter)
    usage: dict[str, list[Floats]] = defaultdict(list)
    for run in runs:
        for (action, follower), used in zip(pairwise([*run.actions, _END]), run.usage, strict=True):
            followers[action][follower] += 1
            usage[action].append(used)
    common = set(sorted(usage, key=lambda action: -len(usage[action]))[:MAX_ACTIONS])
    return {
        action: Habit(
            followers={k: n for k, n in followers[action].items() if k in common or k == _END},
            usage=_typical(np.array(usage[action])),
        )
        for action in sorted(common)
    }


def habit_residuals(habits: Habits, run: Features) -> dict[str, Floats]:
    """The terms of `Vae.residuals` that counts can give."""
    surprises = np.full(len(run.actions) + 1, np.nan, np.float32)
    typical = np.full((*run.usage.shape, 2), np.nan, np.float32)
    for index, (action, follower) in enumerate(pairwise([*run.actions, _END])):
        if habit := habits.get(action):
            count = habit.followers.get(follower, _UNSEEN_COUNT)
            surprises[index + 1] = log((sum(habit.followers.values()) + 1) / count)
            typical[index] = [habit.usage.get(measure, (np.nan, np.nan)) for measure in MEASURES]
    terms = {"action": surprises[:-1], "stop": np.where(run.stop == 1, surprises[1:], np.nan)}
    excess = run.usage - typical[:, :, 0]
    for column, measure in enumerate(MEASURES):
        terms[measure] = excess[:, column] / typical[:, column, 1]
        terms[f"{measure}_excess"] = excess[:, column]
    return terms


def _typical(usage: Floats) -> dict[str, tuple[float, float]]:
    typical = {}
    for measure, column, floor in zip(MEASURES, usage.T, MIN_SPREADS, strict=True):
        if len(values := column[np.isfinite(column)]) >= _MIN_SAMPLES:
            centre = float(np.median(values))
            typical[measure] = (centre, float(floor + np.median(abs(values - centre)) / _MAD))
    return typical
