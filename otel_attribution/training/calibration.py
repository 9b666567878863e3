"""Fit a baseline to held-out views of runs, and set its thresholds by conformal prediction."""

from collections.abc import Callable, Sequence
from math import ceil, floor, log

import numpy as np

from otel_attribution.scoring import baseline as scoring
from otel_attribution.scoring.baseline import Baseline, Threshold, Weights
from otel_attribution.scoring.feature_extractor import CHANNELS
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.scoring.surprise import EmpiricalCDF, Reals, Tail
from otel_attribution.training.cross_validation import OutOfFoldExample
from otel_attribution.training.linear import fit_classifier

# Says whether a channel or a trait may be used.
Filter = Callable[[str], bool]

DETECTOR_L2 = 5.0
# With fewer failed runs than this, the detector stays as its prior.
MIN_FAILED_RUNS = 5
# With this many, it earns half of the false-alarm budget; with none, a quarter.
PROVEN_FAILED_RUNS = 50
MAX_LENGTH_BANDS = 3
# A band needs this many times the fewest runs, or its one oddest run would set its threshold.
BAND_FACTOR = 2
# The rise in a channel that is thought to add 1 to its surprise, before any data.
_UNITS = {"missing_call": 0.1, "names": 0.1, "content": 0.1}
_SPARSE_UNIT = 0.5
_RESIDUAL_UNIT = 0.7
_SPARSE = {*SIGNALS, "new_turn"}  # Silent on most steps.


def runs_needed(rate: float) -> int:
    """The fewest healthy runs that can vouch for a false-alarm rate."""
    return ceil(round(1 / rate, 6)) - 1


def fit_baseline(
    held_out: Sequence[OutOfFoldExample], prior: Weights, rate: float, uses: Filter
) -> Baseline:
    """The flag is set by each healthy run's score from a baseline fitted without its fold."""
    fitted = _fit(held_out, prior, uses)
    scored: list[tuple[int, float]] = []
    for fold in sorted({each.fold for each in held_out}):
        others = [each for each in held_out if each.fold != fold]
        baseline = _fit(
            others if any(each.example.healthy for each in others) else held_out, prior, uses
        )
        # A few odd runs set this scale's slope, so a fold without them would overrate them.
        baseline.novelties = fitted.novelties
        in_fold = [
            each.features for each in held_out if each.fold == fold and _sets_threshold(each)
        ]
        scored += [(len(o.values), baseline.raw(o, baseline.surprises(o))) for o in in_fold]
    fitted.runs = EmpiricalCDF.of([raw for _, raw in scored])
    fitted.thresholds = _thresholds(scored, rate)
    return fitted


def fit_tails(held_out: Sequence[OutOfFoldExample], uses: Filter) -> dict[str, Tail]:
    values = np.concatenate([each.features.values for each in held_out if each.example.healthy])
    return {
        name: _tail(name, known.astype(np.float64))
        for name, column in zip(CHANNELS, values.T, strict=True)
        if uses(name) and len(known := column[~np.isnan(column)])
    }


def _tail(name: str, values: Reals) -> Tail:
    if name in _SPARSE:
        return Tail.of(values, _SPARSE_UNIT)
    unit = _UNITS.get(name, _RESIDUAL_UNIT)
    return Tail.of(values, unit, least_rise=2 * unit)


def _sets_threshold(each: OutOfFoldExample) -> bool:
    """A loop is flagged whatever its score, so it must not also raise the threshold."""
    return each.example.healthy and not each.example.loops


def _fit(held_out: Sequence[OutOfFoldExample], prior: Weights, uses: Filter) -> Baseline:
    tails = fit_tails(held_out, uses)
    table = scoring.tails_of(tails)
    surprises = [table.surprises(each.features.values) for each in held_out]
    rows = [
        scoring.detector_features(each.features, s)
        for each, s in zip(held_out, surprises, strict=True)
    ]
    healthy = [index for index, each in enumerate(held_out) if each.example.healthy]
    detector = {name: weight for name, weight in prior.items() if uses(name)}
    failures = len(held_out) - len(healthy)
    if failures < MIN_FAILED_RUNS:
        failures = 0
    else:
        names = list(filter(uses, {name for row in rows for name in row}))
        failed = [not each.example.healthy for each in held_out]
        detector = fit_classifier(rows, failed, names, detector, DETECTOR_L2)
    horizon = log(sum(len(surprises[index]) for index in healthy))
    novelties = [scoring.novelty(surprises[index], horizon) for index in healthy]
    return Baseline(
        tails=tails,
        horizon=horizon,
        detector=detector,
        detector_odds=(failures - PROVEN_FAILED_RUNS) / (failures + PROVEN_FAILED_RUNS),
        steps=EmpiricalCDF.of(
            scoring.step_anomaly_scores(np.concatenate([surprises[i] for i in healthy]))
        ),
        novelties=EmpiricalCDF.of(novelties, True),
        suspicions=EmpiricalCDF.of(
            [scoring.weigh(detector, rows[index]) for index in healthy], True
        ),
        runs=EmpiricalCDF.of([0.0]),
    )


def _thresholds(scored: list[tuple[int, float]], rate: float) -> list[Threshold]:
    """One threshold for each band of lengths that has the runs to vouch for the rate."""
    lengths, raws = np.array(scored).T
    starts = [0]
    for band in range(1, MAX_LENGTH_BANDS):
        start = int(np.quantile(lengths, band / MAX_LENGTH_BANDS)) + 1
        below = ((lengths >= starts[-1]) & (lengths < start)).sum()
        if min(below, (lengths >= start).sum()) >= BAND_FACTOR * runs_needed(rate):
            starts.append(start)
    thresholds = []
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        ordered = np.sort(raws[(lengths >= start) & (lengths < end)])
        allowed = min(max(floor(round(rate * (len(ordered) + 1), 6)), 1), len(ordered))
        # Too few runs cannot vouch for the rate, but scores are surprises, so this leans toward it.
        margin = max(0.0, -log(rate * (len(ordered) + 1)))
        thresholds.append(Threshold(min_steps=start, value=ordered[-allowed] + margin))
    return thresholds
