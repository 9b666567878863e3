"""What an app usually does, as counts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import log

import numpy as np
from pydantic import BaseModel

from otel_attribution.scoring.encoders import Floats
from otel_attribution.scoring.features import MEASURES, Features
from otel_attribution.scoring.vae import MIN_SPREADS, usage_terms

MAX_ACTIONS = 512
_END = ""
_MIN_SAMPLES = 5
_UNSEEN_COUNT = 0.02
# The median absolute deviation of a Gaussian, in standard deviations.
_MAD = 0.6745


class Habit(BaseModel):
    followers: dict[str, int]  # How often each action came next beside it; "" is none.
    usage: dict[str, tuple[float, float]]  # By measure: the logarithm's centre and spread.


Habits = dict[str, Habit]


def learn_habits(runs: Sequence[Features]) -> Habits:
    followers: dict[str, Counter[str]] = defaultdict(Counter)
    usage: dict[str, list[Floats]] = defaultdict(list)
    for run in runs:
        for _, action, follower in _turns(run):
            followers[action][follower] += 1
        for action, used in zip(run.actions, run.usage, strict=True):
            usage[action].append(used)
    common = set(sorted(usage, key=lambda action: -len(usage[action]))[:MAX_ACTIONS])
    return {
        action: Habit(
            followers={k: n for k, n in followers[action].items() if k in common or k == _END},
            usage=_typical(np.array(usage[action])),
        )
        for action in sorted(common)
    }


def new_turns(habits: Habits, run: Features) -> Floats:
    """For a step that never followed its elder sibling, the logarithm of the chances it had."""
    novel = np.zeros(len(run.actions), np.float32)
    for index, action, follower in _turns(run):
        if (habit := habits.get(action)) and follower not in habit.followers:
            novel[index] = max(novel[index], log(sum(habit.followers.values()) + 1))
    return novel


def habit_residuals(habits: Habits, run: Features) -> dict[str, Floats]:
    """Stand in for the terms of a VAE that was not trained on this app."""
    terms = {name: np.full(len(run.actions), np.nan, np.float32) for name in ("action", "stop")}
    for index, action, follower in _turns(run):
        if habit := habits.get(action):
            count = habit.followers.get(follower, _UNSEEN_COUNT)
            surprise = log((sum(habit.followers.values()) + 1) / count)
            terms["stop" if follower == _END else "action"][index] = surprise
    unknown = (np.nan, np.nan)
    usages = (habits[action].usage if action in habits else {} for action in run.actions)
    typical = np.array([[usage.get(m, unknown) for m in MEASURES] for usage in usages], np.float32)
    return terms | usage_terms(run.usage - typical[:, :, 0], typical[:, :, 1])


def _turns(run: Features) -> Iterator[tuple[int, str, str]]:
    """A step, the action before it and its own; and for a last child, its own and _END.

    Siblings are compared, and not neighbours in time, so that parallel agents do not mix.
    Errors are too rare to have habits, so whatever follows one is left out.
    """
    actions, failed, youngest = run.actions.tolist(), run.failed.tolist(), dict[int, int]()
    for index, parent in enumerate(run.parents.tolist()):
        if parent >= 0:
            elder = youngest.get(parent, parent)
            if elder == parent or not failed[elder]:
                yield index, actions[elder], actions[index]
            youngest[parent] = index
    if run.stop[-1] == 1:
        yield from ((index, actions[index], _END) for index in youngest.values())


def _typical(usage: Floats) -> dict[str, tuple[float, float]]:
    typical = {}
    for measure, column, floor in zip(MEASURES, usage.T, MIN_SPREADS, strict=True):
        if len(values := column[np.isfinite(column)]) >= _MIN_SAMPLES:
            centre = float(np.median(values))
            typical[measure] = (centre, float(floor + np.median(abs(values - centre)) / _MAD))
    return typical
