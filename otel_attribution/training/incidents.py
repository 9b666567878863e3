"""Keep an incident among unlabelled runs out of the thresholds, until it has lasted for days.

On its first day, a new kind of heavy run looks like an incident. Only time tells them apart.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress
from math import inf, log

import numpy as np

from otel_attribution.scoring.manifest import DailyHighs
from otel_attribution.scoring.residuals import COSTS
from otel_attribution.scoring.surprise import Reals
from otel_attribution.training.calibration import Filter
from otel_attribution.training.cross_validation import Mask, OutOfFoldExample
from otel_attribution.training.examples import Example

# An incident over a weekend touches four days.
STEADY_DAYS, _KEPT_DAYS = 5, 14
_NS_PER_DAY = 86_400 * 10**9
# What fewer runs than this do is never steady: any app has a few faults every day.
_RARE_SHARE = 0.01
_WIDE_GAP, _MAX_GROUP_SHARE = log(4), 0.1
_PEAK_SHARE = 0.02
# A group over this share that occurs in each of so many parts of the recording is no incident.
_COMMON_SHARE, _PARTS = 0.05, 4
# If mere false alarms were set aside, each refit would lower the thresholds further.
_EXTREME = log(2)
_UNEXPECTED = log(2.5)
_HANDFUL = 10  # Conversations.
# A run's highest amount of each cost, and its highest against what is expected of the action.
_COLUMNS = [(cost, view) for view in ("peak", "excess") for cost in COSTS]


def foreign_tool_runs(examples: Sequence[Example]) -> list[Example]:
    """Those with a tool that the old bundle flags, and that no deploy seems to have added."""
    conversations: dict[str, set[int]] = defaultdict(set)
    for example in examples:
        for tool in example.old.new_tools:
            conversations[tool].add(example.conversation)
    cleared = {tool for example in examples if example.success for tool in example.old.new_tools}
    found = [
        example
        for example in examples
        if example.success is None
        and any(
            tool in example.old.unoffered_tools or len(conversations[tool]) < _HANDFUL
            for tool in example.old.new_tools - cleared
        )
    ]
    days = Counter(map(_day, examples))
    recent = sorted(days)[-_KEPT_DAYS:]
    counts = Counter(day for day in map(_day, found) if day in recent)
    is_steady = sum(counts[day] > _RARE_SHARE * days[day] for day in counts) >= STEADY_DAYS
    return [] if is_steady else found


def set_aside_costly(
    held_out: Sequence[OutOfFoldExample], earlier: DailyHighs, uses: Filter
) -> DailyHighs:
    """Runs past a wide gap, or flagged by the old bundle. Gives the highs for the next refit."""
    healthy = [each for each in held_out if each.example.healthy]
    healthy.sort(key=lambda each: each.example.prepared.parsed.steps[0].start_ns)
    examples = [each.example for each in healthy]
    heights, days = np.array(list(map(_heights, healthy))), np.array(list(map(_day, examples)))
    is_suspect = np.array([example.old.is_costly for example in examples])
    for (cost, view), column in zip(_COLUMNS, heights.T, strict=True):
        if not uses(cost.name):
            column[:] = np.nan
        is_suspect |= _is_past_gap(column)
        if (cost.family, view) == ("cost", "peak"):  # Tokens have a short tail, unlike durations.
            is_suspect |= column > _high(column, _PEAK_SHARE) + _WIDE_GAP
    is_suspect &= np.array([example.success is None for example in examples])

    highs: DailyHighs = {}
    limits = []
    for (cost, view), column in zip(_COLUMNS, heights.T, strict=True):
        name, known = f"{cost.name}.{view}", ~np.isnan(column)
        by_day = dict(earlier.get(name, ()))
        for day in np.unique(days[known])[-_KEPT_DAYS:].tolist():
            by_day[day] = round(_high(column[days == day]), 2)
        highs[name] = sorted(by_day.items())[-_KEPT_DAYS:]
        steady = sorted((high for _, high in highs[name]), reverse=True)[STEADY_DAYS - 1 :]
        limits.append(max([_high(column[~is_suspect]), *steady]) + _EXTREME)

    # An action that is always heavy lifts no threshold on the others.
    is_expected = np.tile(heights[:, len(COSTS) :] <= _UNEXPECTED, 2)
    beyond = np.where(is_expected | np.isnan(heights), -inf, heights - limits)
    for example, own in compress(zip(examples, beyond, strict=True), is_suspect):
        if own.max() > 0:
            example.set_aside = _COLUMNS[own.argmax()][0].name
    return highs


def _heights(each: OutOfFoldExample) -> Reals:
    excess = np.fmax.reduce(each.features.excess)
    if each.example.old.excess is not None:  # An incident may be most of a rare action's steps.
        excess = np.fmax(excess, each.example.old.excess)
    return np.concatenate([np.fmax.reduce(each.features.prepared.vae_inputs.usage), excess])


def _is_past_gap(column: Reals) -> Mask:
    """The runs are in the order of time."""
    known = np.sort(column[~np.isnan(column)])
    highest = known[-int(_MAX_GROUP_SHARE * len(known)) - 1 :]
    for edge in highest[:-1][np.diff(highest) > _WIDE_GAP]:
        group: Mask = column > edge
        is_throughout = all(part.any() for part in np.array_split(group, _PARTS))
        if not (is_throughout and group.sum() > _COMMON_SHARE * len(known)):
            return group
    return np.zeros(len(column), np.bool_)


def _high(column: Reals, share: float = _RARE_SHARE) -> float:
    """What all but that share of the runs stay under."""
    known = np.sort(column[~np.isnan(column)])
    return float(known[-int(share * len(known)) - 1]) if len(known) else inf


def _day(example: Example) -> int:
    return example.prepared.parsed.steps[0].start_ns // _NS_PER_DAY
