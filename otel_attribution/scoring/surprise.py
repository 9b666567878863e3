"""Raw numbers as surprise: minus the logarithm of the share of healthy values that are as high."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from math import expm1, log

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, Field, FiniteFloat, model_validator

Reals = NDArray[np.float64]

_TAIL_SHARE = 0.05
_MIN_TAIL_SHARE = 0.01
_TAIL_COUNT = 30
# What was never seen counts as seen this many times.
_UNSEEN_COUNT = 0.01
# The weight of a feature's own unit against its observed tail, in observations.
_PRIOR_COUNT = 5
_KNOTS = 64


def damp(surprise: Reals, start: float, trust: Reals | float = 1.0) -> Reals:
    """Above `start`, grow as a logarithm: the order stays, and the tail becomes a power law."""
    beyond = np.maximum(surprise - start, 0)
    return np.asarray(np.minimum(surprise, start) + trust * np.log1p(beyond / trust))


class Tail(BaseModel):
    """A feature's healthy values: a ramp up to `knee`, then an exponential tail."""

    median: FiniteFloat
    knee: FiniteFloat
    surprise: FiniteFloat  # Of a value just above the knee.
    unit: FiniteFloat = Field(gt=0)  # The rise in value that adds 1 to the surprise.

    @classmethod
    def of(cls, values: Reals, unit: float, least_rise: float = 0.0) -> "Tail":
        """However steady the values were, a rise under `least_rise` stays unremarkable."""
        # The further out the knee, the less it matters that real tails are not exponential.
        share = min(_TAIL_SHARE, max(_TAIL_COUNT / len(values), _MIN_TAIL_SHARE))
        median, knee = np.quantile(values, [0.5, 1 - share]).tolist()
        if least_rise:
            knee = max(knee, median + least_rise)
        elif knee == values.max():  # A signal that often holds in full.
            knee = median
        excess = values[values > knee] - knee
        # A median, so that a few faulty runs among the healthy do not stretch the tail.
        observed = float(np.median(excess)) / log(2) if len(excess) else 0.0
        count = share * len(values) if least_rise else len(excess) or _UNSEEN_COUNT
        fitted = (len(excess) * observed + _PRIOR_COUNT * unit) / (len(excess) + _PRIOR_COUNT)
        return cls(
            median=median, knee=knee, surprise=log(len(values) / count), unit=max(fitted, unit / 2)
        )


class Tails:
    """A tail for each column of a matrix. A column without one is ignored."""

    def __init__(self, tails: Mapping[str, Tail], columns: Iterable[str]) -> None:
        found = map(tails.get, columns)
        rows = [(t.median, t.knee, t.surprise, t.unit) if t else (np.nan,) * 4 for t in found]
        self._median, self._knee, self._surprise, self._unit = np.array(rows).T
        spread = self._knee - self._median
        self._slope = self._surprise / np.where(spread > 0, spread, np.nan)

    def surprises(self, values: NDArray[np.float32]) -> Reals:
        """Minus infinity where there is no data, or where a rare signal is 0."""
        above = self._surprise + (values - self._knee) / self._unit
        surprises = np.where(values > self._knee, above, (values - self._median) * self._slope)
        return np.asarray(np.fmax(surprises, -np.inf))


class EmpiricalCDF(BaseModel):
    """The healthy distribution of one number."""

    values: list[FiniteFloat] = Field(min_length=1)
    surprises: list[FiniteFloat]
    unit: FiniteFloat = Field(gt=0)  # Beyond the last value, the rise that adds 1 to the surprise.

    @model_validator(mode="after")
    def _paired(self) -> "EmpiricalCDF":
        if len(self.values) != len(self.surprises):
            raise ValueError("values and surprises differ in length")
        return self

    @classmethod
    def of(cls, healthy: ArrayLike, smooth_tail: bool = False) -> "EmpiricalCDF":
        """With `smooth_tail`, an exponential stands in for the few highest values."""
        ordered = np.sort(np.asarray(healthy, np.float64))
        count = len(ordered)
        places = np.r_[np.linspace(0, count - 1, _KNOTS), count - np.geomspace(1, count, _KNOTS)]
        values = np.unique(ordered[places.astype(int)].round(5))
        top = ordered[int((1 - 2 * _TAIL_SHARE) * count) :]
        if smooth_tail:
            values = values[values <= top[len(top) // 2].round(5)]
        lower = np.searchsorted(ordered.round(5), values)
        unit = max(float((top - top[0]).mean()), 0.1)
        # One knot far below keeps the lowest values in order.
        values = np.r_[values[0] - 20 * unit, values]
        surprises = np.r_[0, -np.log1p(-(lower + 0.5) / (count + 1))]
        return cls(values=values.tolist(), surprises=surprises.round(6).tolist(), unit=unit)

    def surprise(self, value: float) -> float:
        """In plain Python, which for one number is ten times quicker than numpy."""
        values, surprises = self.values, self.surprises
        knot = bisect_right(values, value)
        if knot == len(values):
            return surprises[-1] + (value - values[-1]) / self.unit
        if knot == 0:
            return surprises[0]
        way = (value - values[knot - 1]) / (values[knot] - values[knot - 1])
        return surprises[knot - 1] + way * (surprises[knot] - surprises[knot - 1])

    def value_at(self, surprise: float) -> float:
        beyond = max(surprise - self.surprises[-1], 0) * self.unit
        return float(np.interp(surprise, self.surprises, self.values)) + beyond

    def share_below(self, value: float) -> float:
        return -expm1(-self.surprise(value))
