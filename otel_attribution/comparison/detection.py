"""Which measures changed, where they changed, and which of those changes are regressions."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import exp

import numpy as np

from otel_attribution.comparison import statistics
from otel_attribution.comparison.measures import CONSTANT, USE, Series
from otel_attribution.comparison.statistics import Mask
from otel_attribution.comparison.tasks import Tasks

# A rate must move by the larger difference, or by the smaller one and by the ratio.
_LARGE_DIFFERENCE = 0.10
_SMALL_DIFFERENCE, _RATE_RATIO = 0.02, 1.5
_CONSTANT_DIFFERENCE = 0.25  # Results also repeat when the same records are asked for.
_AMOUNT_RATIO, _TIME_RATIO = 1.25, 1.5
# No mix of tasks explains such a rise in the rate of one tool's calls.
_DECISIVE_DIFFERENCE = 0.7
_MIX_Z = 1.645  # Lenient, since a missed change of mix would be blamed on the agent.
_CUTS_AS_TESTS = 50  # Neighbouring cuts give nearly the same test, so they count as this many.


@dataclass(slots=True)
class Shift:
    """A significant change in one measure, that is large enough to matter."""

    before: Series
    after: Series
    on_like_tasks: bool  # It is significant within groups of like tasks too.
    mix_differs: bool
    regression: bool = False

    @property
    def rose(self) -> bool:
        return self.after.mean > self.before.mean

    @property
    def strength(self) -> float:
        """From 0 to 1: the least change that the interval allows."""
        low, high = statistics.interval(self.before, self.after)
        if self.before.measure.is_rate:
            return low if self.rose else -high
        return 1 - (1 / low if self.rose else high)


def between_windows(testable: list[Series], after: Mask, tasks: Tasks, z: float) -> list[Shift]:
    mix_differs = tasks.shift(np.arange(len(after)), after)[0] > _MIX_Z
    found = (_shift(each, after[each.conversations], tasks, z, mix_differs) for each in testable)
    shifts = [shift for shift in found if shift]
    for shift in shifts:
        shift.regression = _is_regression(shift, shifts, tasks)
    return shifts


def over_time(testable: list[Series], tasks: Tasks, z: float) -> list[Shift]:
    """Each measure's changes, as the stretches of conversations on either side of each."""
    shifts = []
    cut_z = statistics.threshold(len(testable) * _CUTS_AS_TESTS)
    for series in testable:
        edges = [0, *_cuts(series, cut_z), len(series.totals)]
        for start, cut, end in zip(edges, edges[1:], edges[2:], strict=False):
            part = series.select(slice(start, end))
            first, last = part.conversations[[0, -1]]
            everyone = np.arange(first, last + 1)
            mix_z = tasks.shift(everyone, everyone >= series.conversations[cut])[0]
            if shift := _shift(part, np.arange(start, end) >= cut, tasks, z, mix_z > _MIX_Z):
                shifts.append(shift)
    for shift in shifts:
        reach = len(tasks.groups) / 10
        near = [s for s in shifts if abs(_onset(s) - _onset(shift)) <= reach]
        shift.regression = _is_regression(shift, near, tasks)
    return shifts


def _onset(shift: Shift) -> int:
    return int(shift.after.conversations[0])


def _cuts(series: Series, z: float) -> Iterator[int]:
    """Binary segmentation: cut where the two sides differ most, then search each side."""
    if len(series.totals) < 2:
        return
    cut, found = statistics.best_cut(series)
    if found >= z:
        yield from _cuts(series.select(slice(cut)), z)
        yield cut
        yield from (cut + later for later in _cuts(series.select(slice(cut, None)), z))


def _shift(series: Series, after: Mask, tasks: Tasks, z: float, mix_differs: bool) -> Shift | None:
    old, new = series.select(~after), series.select(after)
    if after.all() or not after.any() or not _matters(old, new):
        return None
    change = new.mean - old.mean
    overall = statistics.two_sample_test(series, after)
    within = statistics.two_sample_test(series, after, tasks.groups[series.conversations])
    on_like_tasks = within.z * np.sign(change) >= z and within.effect / change >= 0.5
    if abs(overall.z) < z and not on_like_tasks:
        return None
    return Shift(old, new, bool(on_like_tasks), mix_differs)


def _matters(before: Series, after: Series) -> bool:
    measure, (low, high) = before.measure, sorted((before.mean, after.mean))
    if not measure.is_rate:
        return exp(high - low) >= (_TIME_RATIO if measure.what == "seconds" else _AMOUNT_RATIO)
    if measure.what == CONSTANT:
        return high - low >= _CONSTANT_DIFFERENCE
    multiplied = high - low >= _SMALL_DIFFERENCE and high >= low * _RATE_RATIO
    return multiplied or high - low >= _LARGE_DIFFERENCE


def _is_regression(shift: Shift, others: list[Shift], tasks: Tasks) -> bool:
    what, subject = shift.before.measure
    uses = [
        other
        for other in others
        if other.before.measure.what == USE and other.before.measure.subject.kind != "model"
    ]
    # Some tools gain as others lose when the tasks differ in a way that their words do not show.
    directions = len({use.rose for use in uses})
    paths_differ = not tasks.repeated and directions > (1 if tasks.recorded else 0)
    same_tasks = shift.on_like_tasks or not (shift.mix_differs or paths_differ)
    if what == USE:
        # A step is skipped: on the same tasks it is used half as often, and nothing replaces it.
        halved = subject.kind != "model" and shift.after.mean <= shift.before.mean / 2
        return halved and tasks.recorded and same_tasks and not any(use.rose for use in uses)
    of_calls = subject.kind == "tool" and shift.before.measure.is_rate
    decisive = of_calls and shift.after.mean - shift.before.mean >= _DECISIVE_DIFFERENCE
    return shift.rose and (same_tasks or decisive)
