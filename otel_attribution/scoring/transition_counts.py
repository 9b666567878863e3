"""What an app usually does, as counts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import log, nan

import numpy as np
from pydantic import BaseModel

from otel_attribution._internal.caching import cached_property
from otel_attribution.scoring.text.encoders import Floats
from otel_attribution.scoring.vae import MIN_SPREADS, usage_residuals
from otel_attribution.scoring.vae_inputs import MEASURES, VaeInputs

MAX_ACTIONS = 512
_END = ""
_MIN_SAMPLES = 5
_UNSEEN_COUNT = 0.02
# The median absolute deviation of a Gaussian, in standard deviations.
_MAD = 0.6745


class TransitionCount(BaseModel, ignored_types=(cached_property,)):
    followers: dict[str, int]  # How often each action came next beside it; "" is none.
    usage: dict[str, tuple[float, float]]  # By measure: the logarithm's centre and spread.

    @cached_property
    def typical(self) -> list[float]:
        """The centre and the spread of each of MEASURES in turn."""
        return [value for measure in MEASURES for value in self.usage.get(measure, (nan, nan))]


TransitionCounts = dict[str, TransitionCount]
_NO_COUNTS = TransitionCount(followers={}, usage={})


def count_transitions(runs: Sequence[VaeInputs]) -> TransitionCounts:
    followers: dict[str, Counter[str]] = defaultdict(Counter)
    usage: dict[str, list[Floats]] = defaultdict(list)
    for run in runs:
        for _, action, follower in _transitions(run):
            followers[action][follower] += 1
        for action, used in zip(run.actions, run.usage, strict=True):
            usage[action].append(used)
    common = set(sorted(usage, key=lambda action: -len(usage[action]))[:MAX_ACTIONS])
    return {
        action: TransitionCount(
            followers={k: n for k, n in followers[action].items() if k in common or k == _END},
            usage=_typical(np.array(usage[action])),
        )
        for action in sorted(common)
    }


def transition_residuals(
    transition_counts: TransitionCounts, run: VaeInputs, replaces_vae: bool
) -> dict[str, Floats]:
    """`new_turn`: for a step that never followed its elder sibling, the log of the chances it had.

    With `replaces_vae`, also the terms of a VAE that was not trained on this app.
    """
    count = len(run.actions)
    residuals = {"new_turn": [0.0] * count, "action": [nan] * count, "stop": [nan] * count}
    for index, action, follower in _transitions(run):
        if counts := transition_counts.get(action):
            chances = sum(counts.followers.values()) + 1
            if follower not in counts.followers:
                residuals["new_turn"][index] = max(residuals["new_turn"][index], log(chances))
            surprise = log(chances / counts.followers.get(follower, _UNSEEN_COUNT))
            residuals["stop" if follower == _END else "action"][index] = surprise
    if not replaces_vae:
        return {"new_turn": np.array(residuals["new_turn"], np.float32)}
    rows = [transition_counts.get(action, _NO_COUNTS).typical for action in run.actions.tolist()]
    centers, spreads = np.array(rows, np.float32).reshape(count, -1, 2).transpose(2, 0, 1)
    arrays = {name: np.array(values, np.float32) for name, values in residuals.items()}
    return arrays | usage_residuals(run.usage - centers, spreads)


def _transitions(run: VaeInputs) -> Iterator[tuple[int, str, str]]:
    """A step, the action before it and its own; and for a last child, its own and _END.

    Siblings are compared, and not neighbours in time, so that parallel agents do not mix.
    Errors are too rare to have habits, so whatever follows one is left out.
    """
    actions, failed, last_child = run.actions.tolist(), run.failed.tolist(), dict[int, int]()
    for index, parent in enumerate(run.parents.tolist()):
        if parent >= 0:
            previous = last_child.get(parent, parent)
            if previous == parent or not failed[previous]:
                yield index, actions[previous], actions[index]
            last_child[parent] = index
    if run.stop[-1] == 1:
        yield from ((index, actions[index], _END) for index in last_child.values())


def _typical(usage: Floats) -> dict[str, tuple[float, float]]:
    typical = {}
    for measure, column, floor in zip(MEASURES, usage.T, MIN_SPREADS, strict=True):
        if len(values := column[np.isfinite(column)]) >= _MIN_SAMPLES:
            center = float(np.median(values))
            typical[measure] = (center, float(floor + np.median(abs(values - center)) / _MAD))
    return typical
