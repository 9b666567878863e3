"""Which measures changed, where they changed, and which of those changes are regressions."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import exp, log

import numpy as np

from otel_attribution.comparison import statistics
from otel_attribution.comparison.measures import (
    CONSTANT,
    FAILED,
    HARD_FAILURES,
    USE,
    Conversation,
    Indices,
    Series,
)
from otel_attribution.comparison.statistics import Mask
from otel_attribution.comparison.tasks import Tasks, requests_of

# A rate must move by the larger difference, or by the smaller one and by the ratio.
_LARGE_DIFFERENCE = 0.10
_SMALL_DIFFERENCE, _RATE_RATIO = 0.02, 1.5
_CONSTANT_DIFFERENCE = 0.25  # Results also repeat when the same records are asked for.
_AMOUNT_RATIO, _TIME_RATIO = 1.25, 1.5
# A rise this far above what like tasks had before is a regression, however the mix has changed.
_UNEXPLAINED_HARD_FAILURES = 0.10
_UNEXPLAINED_RATE = 0.30  # Of failed outcomes, or of one tool's calls.
_UNEXPLAINED_RATIO = 1.75  # Of the tokens or time of one model call.
_MIX_Z = 1.645  # Lenient, since a missed change of mix would be blamed on the agent.
_SAME_TIME = 0.05  # Of all conversations. Changes this close share one grouping of tasks.
_CUTS_AS_TESTS = 50  # Neighbouring cuts give nearly the same test, so they count as this many.


@dataclass(slots=True)
class Shift:
    """A significant change in one measure, that is large enough to matter."""

    before: Series
    after: Series
    on_like_tasks: bool  # It is significant within groups of like tasks too.
    tasks: Tasks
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
    sides = ((each, after[each.conversations]) for each in testable)
    found = (_shift(each, later, tasks, z) for each, later in sides if _matters(each, later))
    shifts = [shift for shift in found if shift]
    for shift in shifts:
        shift.regression = _is_regression(shift, shifts)
    return shifts


def over_time(testable: list[Series], conversations: list[Conversation], z: float) -> list[Shift]:
    """Each measure's changes, as the stretches of conversations on either side of each."""
    parts = []
    cut_z = statistics.threshold(len(testable) * _CUTS_AS_TESTS)
    for series in testable:
        edges = [0, *_cuts(series, cut_z), len(series.totals)]
        for start, cut, end in zip(edges, edges[1:], edges[2:], strict=False):
            part, after = series.select(slice(start, end)), np.arange(start, end) >= cut
            if _matters(part, after):
                parts.append((part, after))
    # Grouping is slow. The clearest change has the surest date, so it makes the one to be shared.
    parts.sort(key=lambda each: -abs(statistics.two_sample_test(*each).z))
    requests, order = requests_of(conversations), np.arange(len(conversations))
    shifts, grouped = [], list[tuple[Indices, Tasks]]()
    for part, after in parts:
        first, onset, last = bounds = part.conversations[[0, int(after.argmax()), -1]]
        close = (t for other, t in grouped if abs(other - bounds).max() <= _SAME_TIME * len(order))
        if (tasks := next(close, None)) is None:
            chosen = (first <= order) & (order <= last)
            tasks = Tasks(conversations, requests, chosen, order >= onset)
            grouped.append((bounds, tasks))
        if shift := _shift(part, after, tasks, z):
            shifts.append(shift)
    for shift in shifts:
        near = [s for s in shifts if abs(_onset(s) - _onset(shift)) <= len(order) / 10]
        shift.regression = _is_regression(shift, near)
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


def _shift(series: Series, after: Mask, tasks: Tasks, z: float) -> Shift | None:
    old, new = series.select(~after), series.select(after)
    change = new.mean - old.mean
    overall = statistics.two_sample_test(series, after)
    within = statistics.two_sample_test(series, after, tasks.groups[series.conversations])
    on_like_tasks = within.z * np.sign(change) >= z and within.effect / change >= 0.5
    if abs(overall.z) < z and not on_like_tasks:
        return None
    return Shift(old, new, bool(on_like_tasks), tasks)


def _matters(series: Series, after: Mask) -> bool:
    if after.all() or not after.any():
        return False
    measure, (low, high) = series.measure, sorted(series.select(s).mean for s in (~after, after))
    if not measure.is_rate:
        return exp(high - low) >= (_TIME_RATIO if measure.what == "seconds" else _AMOUNT_RATIO)
    if measure.what == CONSTANT:
        return high - low >= _CONSTANT_DIFFERENCE
    multiplied = high - low >= _SMALL_DIFFERENCE and high >= low * _RATE_RATIO
    return multiplied or high - low >= _LARGE_DIFFERENCE


def _is_regression(shift: Shift, others: list[Shift]) -> bool:
    (what, subject), tasks = shift.before.measure, shift.tasks
    uses = [
        other
        for other in others
        if other.before.measure.what == USE and other.before.measure.subject.kind != "model"
    ]
    # Some tools gain as others lose when the tasks differ in a way that their words do not show.
    directions = len({use.rose for use in uses})
    paths_differ = not tasks.repeated and directions > (1 if tasks.recorded else 0)
    same_tasks = shift.on_like_tasks or not (tasks.mix_z > _MIX_Z or paths_differ)
    if what == USE:
        # A step is skipped: on the same tasks it is used half as often, and nothing replaces it.
        halved = subject.kind != "model" and shift.after.mean <= shift.before.mean / 2
        return halved and tasks.recorded and same_tasks and not any(use.rose for use in uses)
    return shift.rose and (same_tasks or _is_unexplained(shift))


def _is_unexplained(shift: Shift) -> bool:
    """Another mix excuses a large rise only if such tasks were seen to be like that before."""
    before, after = shift.before, shift.after
    what, subject = before.measure
    if what in HARD_FAILURES:
        least = _UNEXPLAINED_HARD_FAILURES
    elif what == FAILED or (subject.kind == "tool" and before.measure.is_rate):
        least = _UNEXPLAINED_RATE
    elif subject.kind == "model" and not before.measure.is_rate:
        least = log(_UNEXPLAINED_RATIO)
    else:
        return False
    excess = after.mean - shift.tasks.expected(before, after)
    return excess >= max(least, (after.mean - before.mean) / 2)
