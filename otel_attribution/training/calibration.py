"""Fit a baseline to held-out runs, and set its thresholds by conformal prediction."""

from collections.abc import Callable, Sequence
from itertools import compress
from math import ceil, floor, log

import numpy as np

from otel_attribution.scoring.baseline import Baseline, Threshold, Weights, novelty, step_scores
from otel_attribution.scoring.detector import detector_features, detector_score
from otel_attribution.scoring.residuals import Residual
from otel_attribution.scoring.surprise import EmpiricalCDF, Tail, Tails
from otel_attribution.training.cross_validation import OutOfFoldExample
from otel_attribution.training.linear import fit_detector

# Says whether a feature may be used.
Filter = Callable[[str], bool]

# With fewer failed runs than this, the detector stays as its prior.
MIN_FAILED_RUNS = 5
# With this many, it earns half of the false-alarm budget; with none, a quarter.
PROVEN_FAILED_RUNS = 50
MAX_LENGTH_BANDS = 3
# A band needs this many times the fewest runs, or its most anomalous run would set its threshold.
BAND_FACTOR = 2
_SPARSE_UNIT = 0.5  # The rise in a signal that adds 1 to its surprise, before any data.


def runs_needed(rate: float) -> int:
    """The fewest healthy runs that support a false-alarm rate."""
    return ceil(round(1 / rate, 6)) - 1


def fit_baseline(
    held_out: Sequence[OutOfFoldExample], prior: Weights, rate: float, uses: Filter
) -> Baseline:
    """The flag is set by each healthy run's score from a baseline fitted without its fold."""
    fitted = _fit(held_out, prior, uses)
    scored: list[tuple[int, float]] = []
    for fold in sorted({each.fold for each in held_out}):
        others = [each for each in held_out if each.fold != fold]
        baseline = _fit(others if any(o.example.healthy for o in others) else held_out, prior, uses)
        # A few anomalous runs set this CDF's slope, so a fold without them would overrate them.
        baseline.novelties = fitted.novelties
        for each in held_out:
            # A run with hard evidence is flagged anyway, so it must not also raise the threshold.
            if each.fold == fold and each.example.healthy and not each.example.has_hard_evidence:
                surprises = baseline.surprises(each.features)
                scored.append((len(surprises), baseline.raw(each.features, surprises)))
    fitted.runs = EmpiricalCDF.of([raw for _, raw in scored])
    fitted.thresholds = _thresholds(scored, rate)
    return fitted


def fit_tails(held_out: Sequence[OutOfFoldExample], uses: Filter) -> dict[str, Tail]:
    values = np.concatenate([each.features.values for each in held_out if each.example.healthy])
    features, tails = held_out[0].features.table.features, {}
    for (name, feature), column in zip(features.items(), values.T, strict=True):
        if uses(name) and len(known := column[~np.isnan(column)].astype(np.float64)):
            if isinstance(feature, Residual) and not feature.is_sparse:
                tails[name] = Tail.of(known, feature.unit, least_rise=2 * feature.unit)
            else:
                tails[name] = Tail.of(known, _SPARSE_UNIT)
    return tails


def _fit(held_out: Sequence[OutOfFoldExample], prior: Weights, uses: Filter) -> Baseline:
    tails, table = fit_tails(held_out, uses), held_out[0].features.table
    runs, is_healthy = [e.features for e in held_out], [e.example.healthy for e in held_out]
    surprises = list(map(Tails(tails, table.columns).surprises, [run.values for run in runs]))
    rows = list(map(detector_features, runs, surprises))
    detector = {name: weight for name, weight in prior.items() if uses(name)}
    if (failures := is_healthy.count(False)) < MIN_FAILED_RUNS:
        failures = 0
    else:
        zeros = {name: 0.0 for name in set().union(*rows) if uses(name)}
        detector = fit_detector(rows, [not each for each in is_healthy], zeros | detector)
    healthy = list(compress(surprises, is_healthy))
    total_share, limit = table.total_share, log(sum(map(len, healthy)))
    scores = [detector_score(detector, row) for row in compress(rows, is_healthy)]
    return Baseline(
        tails=tails,
        total_share=total_share,
        horizon=limit,
        detector=detector,
        detector_odds=(failures - PROVEN_FAILED_RUNS) / (failures + PROVEN_FAILED_RUNS),
        steps=EmpiricalCDF.of(step_scores(np.concatenate(healthy))),
        novelties=EmpiricalCDF.of([novelty(s, table, total_share, limit) for s in healthy], True),
        suspicions=EmpiricalCDF.of(scores, True),
        runs=EmpiricalCDF.of([0.0]),
    )


def _thresholds(scored: list[tuple[int, float]], rate: float) -> list[Threshold]:
    """One threshold for each band of lengths that has enough runs for the rate."""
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
        # Too few runs cannot support the rate, but scores are surprises, so this leans toward it.
        margin = max(0.0, -log(rate * (len(ordered) + 1)))
        thresholds.append(Threshold(min_steps=start, value=ordered[-allowed] + margin))
    return thresholds
