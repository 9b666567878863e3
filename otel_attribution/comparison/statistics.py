"""One test for every measure, its threshold, and the interval of a change.

The test asks how far the sum of the later conversations' residuals lies from 0, where it would be
if conversations had been assigned to the windows at random. Its variance is that of all such
assignments, so it assumes no distribution, and no independence within a conversation.
"""

from math import exp, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from otel_attribution.comparison.measures import Indices, Reals, Series

SIGNIFICANCE = 0.05  # Over all the measures together, by Bonferroni's correction.
_Z_95 = 1.96
_MIN_CONVERSATIONS = 5  # With fewer that differ from the rest, no test could pass.

Mask = NDArray[np.bool_]


class Test(NamedTuple):
    z: float  # Positive for a rise.
    effect: float  # The mean's change within groups, by Mantel and Haenszel's weights.


def is_testable(series: Series) -> bool:
    means = series.totals / series.counts
    return int((~np.isclose(means, np.median(means))).sum()) >= _MIN_CONVERSATIONS


def threshold(tests: int) -> float:
    return -NormalDist().inv_cdf(SIGNIFICANCE / 2 / max(tests, 1))


def two_sample_test(series: Series, after: Mask, groups: Indices | None = None) -> Test:
    """`after` and `groups` have a value for each of the series' conversations."""
    group = np.zeros(len(after), np.intp) if groups is None else np.unique(groups, False, True)[1]
    sizes, counts = np.bincount(group), np.bincount(group, series.counts)
    means = np.bincount(group, series.totals) / counts
    residuals = series.totals - means[group] * series.counts
    shares = np.bincount(group, after) / sizes
    weights = shares * (1 - shares) * sizes / np.maximum(sizes - 1, 1)
    skew = np.abs(residuals * (1 - 2 * shares[group]))[weights[group] > 0].max(initial=0)
    total = residuals[after].sum()
    later = np.bincount(group, series.counts * after)
    weight = (later * (counts - later) / counts).sum()
    z = _z(total, weights[group] @ residuals**2, skew)
    return Test(float(z), float(total / weight) if weight else 0.0)


def best_cut(series: Series) -> tuple[int, float]:
    """The place that divides the series most clearly in two, and the test's |z| there."""
    size = len(series.totals)
    residuals = series.totals - series.mean * series.counts
    shares = np.arange(1, size) / size
    variances = shares * (1 - shares) * size / (size - 1) * (residuals @ residuals)
    skews = np.abs(residuals).max() * np.abs(1 - 2 * shares)
    z = np.abs(_z(residuals.cumsum()[:-1], variances, skews))
    return int(z.argmax()) + 1, float(z.max())


def _z(total: Reals, variance: Reals, skew: Reals) -> Reals:
    # The term from Bernstein's inequality keeps a few events in a small window from passing.
    return total / np.sqrt(variance + np.abs(total) * skew / 3 + 1e-9)


def interval(before: Series, after: Series) -> tuple[float, float]:
    """At 95%: of a difference of rates, by Newcombe's method, or of a ratio of amounts."""
    change = after.mean - before.mean
    if not before.measure.is_rate:
        margin = _Z_95 * sqrt(_variance(before) + _variance(after))
        return exp(change - margin), exp(change + margin)
    (old_down, old_up), (new_down, new_up) = _wilson_margins(before), _wilson_margins(after)
    return change - sqrt(new_down**2 + old_up**2), change + sqrt(new_up**2 + old_down**2)


def _variance(series: Series) -> float:
    """Of the mean, with conversations as the independent units."""
    residuals, size = series.totals - series.mean * series.counts, len(series.totals)
    return float(residuals @ residuals / series.counts.sum() ** 2 * size / max(size - 1, 1))


def _wilson_margins(series: Series) -> tuple[float, float]:
    rate, variance = series.mean, _variance(series)
    size = float(len(series.totals))
    if variance > 1e-12:  # As many independent trials as would give this variance.
        size = min(rate * (1 - rate) / variance, float(series.counts.sum()))
    pull = _Z_95**2 / size
    centre = (rate + pull / 2) / (1 + pull)
    margin = _Z_95 * sqrt((rate * (1 - rate) + pull / 4) / size) / (1 + pull)
    return rate - centre + margin, centre + margin - rate


def smallest_new_fault(before: int, after: int, z: float) -> float | None:
    """The share of later conversations that a new fault must affect to pass, if any would."""
    if not (before and after):
        return None
    size = before + after
    share = after / size
    events = np.arange(1.0, after + 1)
    rate = events / size
    variance = share * (1 - share) * events * (1 - rate) * size / (size - 1)
    passes = _z(events * (1 - share), variance, (1 - rate) * abs(1 - 2 * share)) >= z
    return float(events[passes.argmax()] / after) if passes.any() else None
