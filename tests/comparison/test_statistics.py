import numpy as np
import pytest

from otel_attribution.comparison import statistics
from otel_attribution.comparison.measures import Measure, Series
from otel_attribution.comparison.summaries import Subject


def rate(totals, counts):
    measure = Measure("error", Subject("tool", "support", "get_order"))
    return Series(measure, np.arange(len(totals)), totals.astype(float), counts.astype(float))


@pytest.mark.parametrize(("before", "after"), [(100, 100), (400, 20), (20, 400)])
@pytest.mark.parametrize("share", [0.02, 0.3])
def test_chance_passes_no_more_often_than_its_level_when_faults_come_in_bursts(
    before, after, share
):
    rng, size = np.random.default_rng(0), before + after
    later, passed = np.arange(size) >= before, 0
    for _ in range(500):
        calls = rng.geometric(0.2, size)
        series = rate(calls * (rng.random(size) < share), calls)
        passed += abs(statistics.two_sample_test(series, later).z) >= statistics.threshold(5)
    assert passed <= 9  # The level is 1%: 5 of 500, with room for chance.


def test_a_difference_between_groups_is_not_a_change_within_them():
    groups = np.repeat([0, 1, 0, 1], [90, 10, 10, 90])
    series, later = rate(groups, np.ones(200)), np.arange(200) >= 100
    assert statistics.two_sample_test(series, later).z > 10
    assert statistics.two_sample_test(series, later, groups) == (0, 0)


@pytest.mark.parametrize(("before", "after"), [(50, 50), (300, 40), (30, 200)])
def test_the_smallest_visible_fault_is_the_smallest_that_passes(before, after):
    later = np.arange(before + after) >= before
    events = round(statistics.smallest_new_fault(before, after, 3.5) * after)

    def z(count):
        totals = np.arange(before + after) >= before + after - count
        return statistics.two_sample_test(rate(totals, np.ones(len(totals))), later).z

    assert z(events - 1) < 3.5 <= z(events)
