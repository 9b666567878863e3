"""What an app usually does, as counts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import log, nan

import numpy as np
from pydantic import BaseModel

from otel_attribution._internal.caching import cached_property
from otel_attribution.scoring.residuals import ACTION, NEW_TURN, STOP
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
    usage: dict[str, tuple[float, float]]  # By measure: the logarithm's center and spread.

    @cached_property
    def typical(self) -> list[float]:
        """The center and the spread of each of MEASURES in turn."""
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
) -> Mapping[str, Floats | list[float]]:
    """For a step that never followed its previous sibling, the log of the chances that it had.

    With `replaces_vae`, also the residuals of a VAE that was not trained on this app.
    """
    count = len(run.actions)
    new_turns, actions, stops = [0.0] * count, [nan] * count, [nan] * count
    for index, action, follower in _transitions(run):
        if counts := transition_counts.get(action):
            chances = sum(counts.followers.values()) + 1
            if follower not in counts.followers:
                new_turns[index] = max(new_turns[index], log(chances))
            surprises = stops if follower == _END else actions
            surprises[index] = log(chances / counts.followers.get(follower, _UNSEEN_COUNT))
    if not replaces_vae:
        return {NEW_TURN.name: new_turns}
    rows = [transition_counts.get(action, _NO_COUNTS).typical for action in run.actions.tolist()]
    centers, spreads = np.array(rows, np.float32).reshape(count, -1, 2).transpose(2, 0, 1)
    counted = {NEW_TURN.name: new_turns, ACTION.name: actions, STOP.name: stops}
    return counted | usage_residuals(run.usage - centers, spreads)


def _transitions(run: VaeInputs) -> Iterator[tuple[int, str, str]]:
    """A step, the action before it and its own; and for a last child, its own and _END.

    Siblings are compared, and not neighbours in time, so that parallel agents do not mix.
    Errors are too rare to count, so whatever follows one is left out.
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
