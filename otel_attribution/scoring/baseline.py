"""Compare a run's features with healthy runs': a score for each step and the run, and the flag."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import expm1, inf, log
from typing import get_args

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from otel_attribution._internal.caching import cached_property
from otel_attribution._internal.gil import pause
from otel_attribution.scoring.detector import detector_features, detector_score, explain_score
from otel_attribution.scoring.families import (
    FLOOR,
    NOTABLE,
    Alarm,
    alarm_terms,
    family_scores,
    novelty,
)
from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.feature_table import FeatureTable
from otel_attribution.scoring.features import Family
from otel_attribution.scoring.muting import is_residual_muted
from otel_attribution.scoring.residuals import LIKE_FAILURES
from otel_attribution.scoring.surprise import EmpiricalCDF, Reals, Tail, Tails, damp

__all__ = ["NOTABLE", "Baseline", "Scores", "Threshold", "Weights", "step_scores"]

Weights = dict[str, FiniteFloat]

_FAMILIES: tuple[Family, ...] = get_args(Family)
# From 1 run in 200 up, one anomalous step weighs as much as the detector's score of the run.
_CROSSOVER = log(200)
# Where the detector's surprise starts to be damped, and how far it is trusted from there.
_PROVEN, _UNPROVEN = (_CROSSOVER + 1, 1.0), (3.0, 0.3)


class Threshold(BaseModel):
    min_steps: int
    value: FiniteFloat


@dataclass(slots=True)
class Scores:
    surprises: Reals  # Steps by features.
    steps: list[float]  # 0 to 1.
    run: float  # 0 to 1.
    alarms: list[Alarm]  # The plainest first.

    @property
    def unusual(self) -> bool:
        return bool(self.alarms)


class Baseline(BaseModel, ignored_types=(cached_property,)):
    """Healthy runs of one familiarity, as seen by models that were not fitted on them.

    A signal that was added since has no tail and no weight here, so it moves no score.
    """

    tails: dict[str, Tail]
    # The sum of the alarm shares at fitting. The first bundles do not store it, and all had this.
    total_share: FiniteFloat = Field(25.601, gt=0)
    max_surprise: FiniteFloat = Field(alias="horizon")  # The most that the healthy steps support.
    detector: Weights
    detector_means: Weights = {}  # Of each of its features, among healthy runs.
    detector_odds: FiniteFloat  # Its part of the run's score against the steps', as a logarithm.
    steps: EmpiricalCDF
    novelties: EmpiricalCDF
    detector_scores: EmpiricalCDF = Field(alias="suspicions")
    runs: EmpiricalCDF
    ceilings: Weights = {}  # By cost, the logarithm of what 99% of healthy steps stay under.
    families: dict[Family, list[Threshold]] = {}  # Each by rising length of run.
    thresholds: list[Threshold] = []  # Format 1 had these, on `raw`, in place of `families`.

    @cached_property
    def _tails_by_table(self) -> dict[FeatureTable, Tails]:
        return {}

    @cached_property
    def _families(self) -> dict[Family, list[Threshold]]:
        return self._migrated() if self.thresholds else self.families

    @property
    def _is_proven(self) -> bool:
        return self.detector_odds > -1

    def surprises(self, features: RunFeatures) -> Reals:
        return self._tails(features.table).surprises(features.values)

    def score(self, runs: Sequence[RunFeatures]) -> list[Scores]:
        """The runs share one table, and their steps are scored together."""
        table, sizes = runs[0].table, [len(run.values) for run in runs]
        surprises = self._tails(table).surprises(np.concatenate([run.values for run in runs]))
        terms = alarm_terms(surprises, table, self.total_share, self.max_surprise, sizes)
        steps = list(map(self.steps.share_below, step_scores(surprises).tolist()))
        scores, start = [], 0
        for run, size, row in zip(runs, sizes, detector_features(runs, surprises), strict=True):
            pause()
            own = slice(start, start := start + size)
            raw = self.raw(novelty(terms[own]), detector_score(self.detector, row))
            alarms = self._alarms(run, surprises[own], terms[own], row) if self._families else []
            scores.append(Scores(surprises[own], steps[own], self.runs.share_below(raw), alarms))
        return scores

    def _tails(self, table: FeatureTable) -> Tails:
        if table not in self._tails_by_table:
            self._tails_by_table[table] = Tails(self.tails, table.columns)
        return self._tails_by_table[table]

    def raw(self, run_novelty: float, run_detector_score: float) -> float:
        """The detector orders ordinary runs, and one very anomalous step overrules it."""
        by_steps = self.novelties.surprise(run_novelty)
        by_steps -= max(_CROSSOVER - by_steps, 0)
        by_detector = self.detector_scores.surprise(run_detector_score)
        start, trust = _PROVEN if self._is_proven else _UNPROVEN
        if by_detector > start:
            by_detector = float(damp(np.array(by_detector), start, trust))
        return float(np.logaddexp(by_steps, by_detector + self.detector_odds))

    def _alarms(
        self, features: RunFeatures, surprises: Reals, terms: Reals, row: Weights
    ) -> list[Alarm]:
        found, steps = family_scores(features, surprises, terms, self.ceilings), len(surprises)
        alarms = [
            found[family][1]
            for family in _FAMILIES
            if family in found and found[family][0] > self._threshold(family, steps)
        ]
        # Odd content may follow from a wrong turn, or lead to one, so the earlier goes first.
        alarms.sort(key=lambda alarm: alarm.step if alarm.family in ("content", "path") else -1)
        limit = self._threshold("outcome", steps)
        if limit < inf and features.names.is_certain and detector_score(self.detector, row) > limit:
            alarm = self._outcome_alarm(features, row)
            if not is_residual_muted(features.prepared.parsed.run, alarm.step, alarm.signal):
                alarms.append(alarm)
        return alarms

    def _threshold(self, family: Family, steps: int) -> float:
        bands = reversed(self._families.get(family, ()))
        return next((band.value for band in bands if steps >= band.min_steps), inf)

    def _outcome_alarm(self, features: RunFeatures, row: Weights) -> Alarm:
        rises = {
            name: weight * (row.get(name, 0.0) - self.detector_means.get(name, 0.0))
            for name, weight in self.detector.items()
        }
        step, reason = explain_score(features, rises)
        return Alarm("outcome", step, LIKE_FAILURES.name, reason)

    def _migrated(self) -> dict[Family, list[Threshold]]:
        """Each family's threshold is where it alone would have passed the one of format 1."""
        families: dict[Family, list[Threshold]] = {name: [] for name in _FAMILIES}
        for band in self.thresholds:
            by_steps = self.novelties.value_at(max(band.value, (band.value + _CROSSOVER) / 2))
            damped, start = band.value - self.detector_odds, _PROVEN[0]
            by_detector = min(damped, start) + expm1(min(max(damped - start, 0), -FLOOR))
            values = dict.fromkeys(("cost", "time", "content", "path"), by_steps)
            if self._is_proven:
                values["outcome"] = self.detector_scores.value_at(by_detector)
            for name, bands in families.items():
                if name in values:
                    bands.append(Threshold(min_steps=band.min_steps, value=values[name]))
        return families


def step_scores(surprises: Reals) -> Reals:
    """Each step's anomaly score, before it is compared with healthy steps'."""
    return np.asarray(np.maximum(np.logaddexp.reduce(surprises, axis=1), FLOOR))
