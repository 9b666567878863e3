"""Pure measures, each with a seeded 95% interval."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 1000
TAIL = 0.025


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float
    n: int


def mean(shares: Sequence[float], seed: int = 0) -> Estimate | None:
    """The mean of one number from 0 to 1 a trace, such as a hit or a miss. None for no traces."""
    if not shares:
        return None
    sample, n = np.asarray(shares, dtype=float), len(shares)
    value = float(sample.mean())
    if value in (0, 1):
        # Every resample would agree and claim certainty, so give the exact binomial bound.
        bound = TAIL ** (1 / n)
        return Estimate(value, bound, 1.0, n) if value else Estimate(value, 0.0, 1 - bound, n)
    rng = np.random.default_rng(seed)
    return _estimate(value, [rng.choice(sample, n).mean() for _ in range(RESAMPLES)], n)


def auroc(failed: Sequence[float], passed: Sequence[float], seed: int = 0) -> Estimate | None:
    """The chance that a failed run outscores a successful one, a tie counting half.

    Each side is resampled apart. None unless there are both.
    """
    if not failed or not passed:
        return None
    sides = np.asarray(failed, dtype=float), np.asarray(passed, dtype=float)
    rng = np.random.default_rng(seed)
    resampled = [_area(*(rng.choice(side, len(side)) for side in sides)) for _ in range(RESAMPLES)]
    return _estimate(_area(*sides), resampled, len(failed) + len(passed))


def top_fifth_recall(ranked: Sequence[str], wanted: Collection[str]) -> float:
    """The share of `wanted` within the first fifth of `ranked`, rounded up to whole steps."""
    top = set(ranked[: math.ceil(len(ranked) / 5)])
    return sum(span_id in top for span_id in wanted) / len(wanted)


def _area(failed: NDArray[np.float64], passed: NDArray[np.float64]) -> float:
    ordered = np.sort(passed)
    below, up_to = ordered.searchsorted(failed, "left"), ordered.searchsorted(failed, "right")
    return float((below + up_to).mean() / (2 * len(passed)))


def _estimate(value: float, resampled: Sequence[float], n: int) -> Estimate:
    low, high = np.quantile(resampled, [TAIL, 1 - TAIL])
    return Estimate(value, float(low), float(high), n)
