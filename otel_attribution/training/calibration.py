"""Fit a baseline to held-out runs, and set each family's threshold by conformal prediction."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from math import ceil, log

import numpy as np

from otel_attribution.scoring.baseline import Baseline, Threshold, Weights, step_scores
from otel_attribution.scoring.detector import detector_features
from otel_attribution.scoring.families import FLOOR, MIN_PEAK, alarm_terms, family_scores, novelty
from otel_attribution.scoring.features import Family
from otel_attribution.scoring.residuals import RESIDUALS, Residual
from otel_attribution.scoring.surprise import EmpiricalCDF, Reals, Tail, Tails
from otel_attribution.scoring.text_model import TEXT_SCORE
from otel_attribution.scoring.vae_inputs import MEASURES
from otel_attribution.training.cross_validation import OutOfFoldExample
from otel_attribution.training.examples import CLEARED_CONVERSATIONS, Example
from otel_attribution.training.outcomes import MIN_FAILED_RUNS, fit_detector

# Says whether a feature may be used.
Filter = Callable[[str], bool]

# Each family's part of the false-alarm rate, against the others'.
SHARES: dict[Family, float] = {
    "peak_cost": 0.15,
    "cost": 0.15,
    "peak_time": 0.1,
    "time": 0.1,
    "content": 0.25,
    "path": 0.25,
}
# The outcome family's part grows with the number of failed runs, and is half of this at that many.
OUTCOME_SHARE, PROVEN_FAILED_RUNS = 6.0, 50
MAX_LENGTH_BANDS = 3
# A band needs this many times the fewest runs, or its most anomalous run would set its threshold.
BAND_FACTOR = 2
_SPARSE_UNIT = 0.5  # The rise in a signal that adds 1 to its surprise, before any data.
_TAIL_SHARE = 0.05
_DETECTOR_BLUR = 0.05
# A run must have this many times the median run's odds of failing, however steady the app.
_MIN_ODDS = 2.0
_CEILING_QUANTILE = 0.99
# Past the healthy runs, the rise in a family's score that makes it e times rarer. Most scores are
# surprises, for which it is 1; a peak's is the logarithm of an amount.
_UNITS: dict[Family, float] = {"peak_cost": 0.4, "peak_time": 0.4}
# These do not depend on the task, so all the healthy runs set their thresholds together.
_POOLED: tuple[Family, ...] = ("peak_cost", "cost", "peak_time", "time")


def runs_needed(rate: float) -> int:
    """The fewest healthy conversations that support a false-alarm rate."""
    return ceil(round(1 / rate, 6)) - 1


def fit_baseline(
    held_out: Sequence[OutOfFoldExample],
    prior: Weights,
    rate: float | None,
    uses: Filter,
    pooled: Baseline | None = None,
) -> Baseline:
    """Without a rate it flags nothing. `pooled` was fitted to the runs of every familiarity."""
    tails, table = fit_tails(held_out, uses), held_out[0].features.table
    if pooled:
        names = [each.name for each in RESIDUALS if each.family in _POOLED]
        tails |= {name: pooled.tails[name] for name in names if name in pooled.tails}
    is_healthy = [each.example.healthy for each in held_out]
    surprises = list(
        map(Tails(tails, table.columns).surprises, [e.features.values for e in held_out])
    )
    healthy = list(compress(surprises, is_healthy))
    limit = pooled.max_surprise if pooled else log(sum(map(len, healthy)))
    novelties = [novelty(alarm_terms(s, table, table.total_share, limit)) for s in healthy]

    rows = detector_features([each.features for each in held_out], np.concatenate(surprises))
    failures = sum(each.example.is_lesson and not each.example.healthy for each in held_out)
    failures *= rate is not None and failures >= MIN_FAILED_RUNS
    if failures:
        prior = dict.fromkeys(set().union(*rows), 0.0) | {TEXT_SCORE: 1.0} | prior
    prior = {name: weight for name, weight in prior.items() if uses(name)}
    detector, all_scores = fit_detector(rows, held_out, prior, refits=bool(failures))
    scores, usual = all_scores[is_healthy], list(compress(rows, is_healthy))
    means = {n: sum(row.get(n, 0.0) for row in usual) / len(usual) for n in detector if failures}

    # In a very steady app, the refitted detector would otherwise put every run in the tail.
    blurred = scores + np.random.default_rng(0).normal(0, _DETECTOR_BLUR, len(scores))
    baseline = Baseline(
        tails=tails,
        total_share=table.total_share,
        horizon=limit,
        detector=detector,
        detector_means={name: round(mean, 4) for name, mean in means.items()},
        detector_odds=(failures - PROVEN_FAILED_RUNS) / (failures + PROVEN_FAILED_RUNS),
        steps=EmpiricalCDF.of(step_scores(np.concatenate(healthy))),
        novelties=EmpiricalCDF.of(novelties, smooth_tail=True),
        suspicions=EmpiricalCDF.of(blurred, smooth_tail=True),
        runs=EmpiricalCDF.of([0.0]),
    )
    baseline.runs = EmpiricalCDF.of(list(map(baseline.raw, novelties, blurred.tolist())))
    if rate is not None:
        healthy_runs = list(compress(held_out, is_healthy))
        baseline.ceilings = pooled.ceilings if pooled else _ceilings(healthy_runs, uses)
        by_family = _family_scores(healthy_runs, baseline, uses)
        shares = dict(SHARES)
        if failures:
            by_family["outcome"] = scores
            shares["outcome"] = OUTCOME_SHARE * failures / (failures + PROVEN_FAILED_RUNS)
        baseline.families = _thresholds(healthy_runs, by_family, shares, rate, baseline)
        if pooled:
            baseline.families |= {f: pooled.families[f] for f in _POOLED if f in pooled.families}
    return baseline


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


def _ceilings(healthy: Sequence[OutOfFoldExample], uses: Filter) -> Weights:
    usage = np.concatenate([each.features.prepared.vae_inputs.usage for each in healthy])
    return {
        name: float(np.quantile(known, _CEILING_QUANTILE))
        for name, column in zip(MEASURES, usage.T, strict=True)
        if uses(name) and len(known := column[~np.isnan(column)])
    }


def _family_scores(
    healthy: Sequence[OutOfFoldExample], baseline: Baseline, uses: Filter
) -> dict[Family, Reals]:
    """Each healthy run's scores, by tails that were fitted without its fold."""
    table = healthy[0].features.table
    scores: dict[Family, Reals] = defaultdict(lambda: np.full(len(healthy), FLOOR))
    for fold in sorted({each.fold for each in healthy}):
        others = [each for each in healthy if each.fold != fold]
        tails = Tails(fit_tails(others or healthy, uses), table.columns)
        for place, each in enumerate(healthy):
            # A run with hard evidence is flagged anyway, so it must not also raise a threshold.
            if each.fold == fold and not each.example.has_hard_evidence:
                surprises = tails.surprises(each.features.values)
                terms = alarm_terms(surprises, table, baseline.total_share, baseline.max_surprise)
                found = family_scores(each.features, surprises, terms, baseline.ceilings)
                for family, (value, _) in found.items():
                    scores[family][place] = value
    measured = {table.features[name].family for name in baseline.tails}
    return {
        f: scores[f] for f in ("tool", *SHARES) if f.removeprefix("peak_") in {"tool", *measured}
    }


def _thresholds(
    healthy: Sequence[OutOfFoldExample],
    scores: Mapping[Family, Reals],
    shares: Mapping[Family, float],
    rate: float,
    baseline: Baseline,
) -> dict[Family, list[Threshold]]:
    examples = [each.example for each in healthy]
    lengths = np.array([len(each.features.values) for each in healthy])
    # A first call is rare or it is normal, with no tail between. It takes its part first.
    first_calls = np.sort(scores["tool"][scores["tool"] > 0])[::-1]
    allowed = max(int(rate * len(healthy)), 1)
    value = float(first_calls[allowed]) if len(first_calls) > allowed else 0.0
    thresholds: dict[Family, list[Threshold]] = {"tool": [Threshold(min_steps=0, value=value)]}
    rate = max(rate - (first_calls > value).sum() / len(healthy), rate / 2)
    families = [family for family in shares if family in scores]
    for family in families:
        own_rate = rate * shares[family] / sum(map(shares.__getitem__, families))
        values = np.maximum(scores[family], MIN_PEAK if family in _UNITS else -np.inf)
        unit = baseline.detector_scores.unit if family == "outcome" else _UNITS.get(family, 1.0)
        least = _cleared(scores[family], examples)
        least = float(np.median(values)) + log(_MIN_ODDS) if family == "outcome" else least
        starts, thresholds[family] = _bands(lengths, own_rate), []
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
            chosen = (lengths >= start) & (lengths < end)
            members = list(compress(examples, chosen))
            value = _quantile(values[chosen], members, own_rate, unit)
            thresholds[family].append(Threshold(min_steps=start, value=max(value, least)))
    return thresholds


def _bands(lengths: Reals, rate: float) -> list[int]:
    """The least length of each band that has enough runs for the rate."""
    starts = [0]
    for band in range(1, MAX_LENGTH_BANDS):
        start = int(np.quantile(lengths, band / MAX_LENGTH_BANDS)) + 1
        below = ((lengths >= starts[-1]) & (lengths < start)).sum()
        if min(below, (lengths >= start).sum()) >= BAND_FACTOR * runs_needed(rate):
            starts.append(start)
    return starts


def _quantile(scores: Reals, examples: Sequence[Example], rate: float, unit: float) -> float:
    """The score that `rate` of new runs pass. Past the highest, the tail falls by e each `unit`.

    The turns of a conversation are unusual together, so each conversation counts once, with its
    highest score, and stands for as many runs as the unusual conversations have unusual turns.
    """
    highest = _highest(scores, examples)
    edge = highest[int(_TAIL_SHARE * len(highest))]
    turns = max((scores > edge).sum() / max((highest > edge).sum(), 1), 1)
    place = rate * len(scores) * (1 + 1 / len(highest)) / turns
    if place < 1:
        return float(highest[0] - unit * log(place))
    return float(np.interp(place - 1, np.arange(len(highest)), highest))


def _cleared(scores: Reals, examples: Sequence[Example]) -> float:
    """The score that feedback has called fine in several conversations. No threshold is lower."""
    is_cleared = [example.is_cleared for example in examples]
    highest = _highest(scores[is_cleared], list(compress(examples, is_cleared)))
    is_enough = len(highest) >= CLEARED_CONVERSATIONS
    return float(highest[CLEARED_CONVERSATIONS - 1]) if is_enough else FLOOR


def _highest(scores: Reals, examples: Sequence[Example]) -> Reals:
    """Of each conversation, in falling order."""
    order = np.argsort(-scores, kind="stable")
    conversations = np.array([example.conversation for example in examples], np.int64)
    return scores[order[np.sort(np.unique(conversations[order], return_index=True)[1])]]
