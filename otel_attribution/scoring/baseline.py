"""Compare a run's features with healthy runs': a score for each step and the run, and the flag."""

from dataclasses import dataclass
from math import inf, log

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from otel_attribution._internal.caching import cached_property
from otel_attribution._internal.gil import pause
from otel_attribution.scoring.detector import detector_features, detector_score
from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.feature_table import RESIDUAL_COLUMNS, FeatureTable
from otel_attribution.scoring.residuals import ACTION, COSTS, RESIDUALS, VAE
from otel_attribution.scoring.surprise import EmpiricalCDF, Reals, Tail, Tails, damp

Weights = dict[str, FiniteFloat]

# Surprise below this, about 1 step in 150, is too common to count as evidence.
NOTABLE = 5.0
# How far each residual is trusted beyond the healthy runs. Rare branches give the path a heavy
# tail, and one such run would otherwise lift the threshold over signals that no healthy run gave.
_TRUST = np.array([2.0 if each.kind == "cost" else 0.5 for each in RESIDUALS])
# From 1 run in 200 up, one anomalous step weighs as much as the detector's score of the run.
_CROSSOVER = log(200)
# Where the detector's surprise starts to be damped, and how far it is trusted from there.
_PROVEN, _UNPROVEN = (_CROSSOVER + 1, 1.0), (3.0, 0.3)
_MIN_COST_EXCESS = log(2.5)
_FLOOR = -20.0


class Threshold(BaseModel):
    min_steps: int
    value: FiniteFloat


@dataclass(slots=True)
class Scores:
    surprises: Reals  # Steps by features.
    steps: list[float]  # 0 to 1.
    run: float  # 0 to 1.
    unusual: bool  # Past the threshold of the false-alarm rate.


class Baseline(BaseModel, ignored_types=(cached_property,)):
    """Healthy runs of one familiarity, as seen by models that were not fitted on them.

    A signal that was added since has no tail and no weight here, so it moves no score.
    """

    tails: dict[str, Tail]
    # The sum of the alarm shares at fitting. The first bundles do not store it, and all had this.
    total_share: FiniteFloat = Field(25.601, gt=0)
    max_surprise: FiniteFloat = Field(alias="horizon")  # The most that the healthy steps support.
    detector: Weights
    detector_odds: FiniteFloat  # Its part of the false alarms against the steps', as a logarithm.
    steps: EmpiricalCDF
    novelties: EmpiricalCDF
    detector_scores: EmpiricalCDF = Field(alias="suspicions")
    runs: EmpiricalCDF
    thresholds: list[Threshold] = []  # By rising length.

    @cached_property
    def _tails_by_table(self) -> dict[FeatureTable, Tails]:
        return {}

    def surprises(self, features: RunFeatures) -> Reals:
        if (table := features.table) not in self._tails_by_table:
            self._tails_by_table[table] = Tails(self.tails, table.columns)
        return self._tails_by_table[table].surprises(features.values)

    def score(self, features: RunFeatures) -> Scores:
        pause()
        surprises = self.surprises(features)
        raw = self.raw(features, surprises)
        limits = [t.value for t in self.thresholds if len(surprises) >= t.min_steps]
        is_over = bool(limits) and raw > limits[-1]
        return Scores(
            surprises,
            steps=list(map(self.steps.share_below, step_scores(surprises).tolist())),
            run=self.runs.share_below(raw),
            unusual=is_over and (self._is_proven or _has_notable_step(features, surprises)),
        )

    @property
    def _is_proven(self) -> bool:
        return self.detector_odds > -1

    def raw(self, features: RunFeatures, surprises: Reals) -> float:
        """The detector orders ordinary runs, and one very anomalous step overrules it."""
        by_steps = self.novelties.surprise(
            novelty(surprises, features.table, self.total_share, self.max_surprise)
        )
        by_steps -= max(_CROSSOVER - by_steps, 0)
        row = detector_features(features, surprises)
        by_detector = self.detector_scores.surprise(detector_score(self.detector, row))
        # Until it is fitted to this app's failures, the detector cannot flag a run by itself.
        start, trust = _PROVEN if self._is_proven else _UNPROVEN
        if by_detector > start:
            by_detector = float(damp(np.array(by_detector), start, trust))
        return float(np.logaddexp(by_steps, by_detector + self.detector_odds))


def step_scores(surprises: Reals) -> Reals:
    """Each step's anomaly score, before it is compared with healthy steps'."""
    return np.asarray(np.maximum(np.logaddexp.reduce(surprises, axis=1), _FLOOR))


def novelty(surprises: Reals, table: FeatureTable, total_share: float, limit: float = inf) -> float:
    """A mean over steps, not their maximum, so that a long run is no more likely to be flagged."""
    if surprises[:, RESIDUAL_COLUMNS].max() > limit:
        surprises = surprises.copy()
        surprises[:, RESIDUAL_COLUMNS] = damp(surprises[:, RESIDUAL_COLUMNS], limit, _TRUST)
    alarms = surprises.take(table.alarm_columns, axis=1) + table.log_shares
    total = np.logaddexp.reduce(alarms, axis=None)
    return max(float(total) - log(total_share * len(surprises)), _FLOOR)


def _has_notable_step(features: RunFeatures, surprises: Reals) -> bool:
    """In a very steady app, the most anomalous run in a hundred is still a normal one."""
    notable, columns = surprises > NOTABLE, features.table.columns
    notable[:, [columns[cost.name] for cost in COSTS]] &= features.excess > _MIN_COST_EXCESS
    if np.isfinite(surprises[:, columns[ACTION.name]]).any():  # The sum adds nothing to its parts.
        notable[:, columns[VAE.name]] = False
    return bool(notable[:, features.table.alarm_columns].any())
