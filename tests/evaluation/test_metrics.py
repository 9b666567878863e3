from itertools import product
from random import Random

import pytest

from otel_attribution.evaluation.metrics import auroc, mean, top_fifth_recall


def test_auroc_is_the_share_of_pairs_in_the_right_order_with_ties_as_half():
    rng = Random(0)
    failed, passed = rng.choices(range(2, 9), k=40), rng.choices(range(6), k=25)
    pairs = [(f > p) + (f == p) / 2 for f, p in product(failed, passed)]
    estimate = auroc(failed, passed)
    assert estimate.value == pytest.approx(sum(pairs) / len(pairs))
    assert estimate.low < estimate.value < estimate.high
    assert estimate.n == 65


def test_nothing_to_measure_gives_no_estimate():
    assert (mean([]), auroc([], [1]), auroc([1], [])) == (None, None, None)


def test_the_interval_of_a_share_is_close_to_the_binomial_one():
    estimate = mean([1] * 120 + [0] * 280)
    margin = 1.96 * (0.3 * 0.7 / 400) ** 0.5
    assert (estimate.value, estimate.n) == (0.3, 400)
    assert (estimate.low, estimate.high) == pytest.approx((0.3 - margin, 0.3 + margin), abs=0.008)


def test_no_false_alarm_in_ten_runs_is_not_reported_as_certainty():
    assert mean([False] * 10).high == pytest.approx(0.3085, abs=1e-4)
    assert mean([True] * 10).low == pytest.approx(0.6915, abs=1e-4)


def test_the_seed_fixes_the_interval():
    shares = [index / 50 for index in range(50)]
    assert mean(shares, seed=1) == mean(shares, seed=1) != mean(shares, seed=2)


@pytest.mark.parametrize(("steps", "recall"), [("abcde", 0.5), ("abcdef", 1), ("cab", 0)])
def test_the_top_fifth_is_rounded_up(steps, recall):
    assert top_fifth_recall(steps, {"a", "b"}) == recall
