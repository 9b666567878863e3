"""Weigh an observation against healthy runs: a score for each step and the run, and the flag."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, log, log1p

import numpy as np
from pydantic import BaseModel, FiniteFloat

from otel_attribution._internal.caching import cached_property
from otel_attribution._internal.gil import pause
from otel_attribution.scoring.feature_extractor import CHANNELS, COLUMNS, RunFeatures
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.scoring.surprise import EmpiricalCDF, Reals, Tail, Tails, damp
from otel_attribution.scoring.text.tool_effects import is_write
from otel_attribution.scoring.vae_inputs import MEASURES

Weights = dict[str, FiniteFloat]

# The channels that can raise an alarm alone, and their shares of the false-alarm budget.
ALARMS = {
    "input_tokens": 1.0,
    "output_tokens": 1.0,
    "latency": 1.0,
    "action": 0.5,
    "stop": 1.0,
    "new_turn": 1.0,
    "unusual_call": 0.3,
    "missing_call": 0.3,
    "swallowed_error": 10.0,
    "unresolved_error": 1.0,
    "repeat": 1.0,
    "streak": 3.0,
    "invented_argument": 1.0,
    "unsupported_claim": 0.1,
    "unoffered_tool": 1.0,
    "blind_write": 0.3,
    "cut_off": 1.0,
    "no_answer": 1.0,
    "giving_up": 0.1,
    "vae": 0.001,  # The sum of other channels: it matters only where it is the sole one.
}
_ALARM_COLUMNS = np.array([COLUMNS[name] for name in ALARMS])
_ALARM_LOG_SHARES = np.log(np.array(list(ALARMS.values())) / sum(ALARMS.values()))
# How far each is trusted beyond the healthy runs. Rare branches give the path a heavy tail, and
# one such run would otherwise lift the threshold over signals that no healthy run ever gave.
_ALARM_TRUST = np.array([2.0 if name in MEASURES else 0.5 for name in ALARMS])
_IS_SIGNAL = np.array([name in SIGNALS for name in ALARMS])
_SIGNAL_COLUMNS = np.array([COLUMNS[name] for name in SIGNALS])
# From 1 run in 200 up, one odd step weighs as much as the detector's view of the whole run.
_CROSSOVER = log(200)
# Where the detector's surprise starts to be damped, and how far it is trusted from there.
_PROVEN, _UNPROVEN = (_CROSSOVER + 1, 1.0), (3.0, 0.3)
# Surprise below this, about 1 step in 150, is too common to point anywhere.
NOTABLE = 5.0
_MIN_COST_EXCESS = log(2.5)
_FLOOR = -20.0


class Threshold(BaseModel):
    min_steps: int
    value: FiniteFloat


@dataclass(slots=True)
class Scores:
    surprises: Reals  # Steps by CHANNELS.
    steps: list[float]  # 0 to 1.
    run: float  # 0 to 1.
    unusual: bool  # Past the threshold of the false-alarm rate.


class Baseline(BaseModel, ignored_types=(cached_property,)):
    """Healthy runs of one acquaintance, as seen by models that were not fitted on them."""

    tails: dict[str, Tail]
    horizon: FiniteFloat  # The highest surprise that the healthy steps can vouch for.
    detector: Weights  # Over `detector_features`; their sum tells failed runs from healthy ones.
    detector_odds: FiniteFloat  # Its part of the false alarms against odd steps', as a log.
    steps: EmpiricalCDF
    novelties: EmpiricalCDF
    suspicions: EmpiricalCDF
    runs: EmpiricalCDF
    thresholds: list[Threshold] = []  # By rising length.

    @cached_property
    def _tails(self) -> Tails:
        return tails_of(self.tails)

    def surprises(self, features: RunFeatures) -> Reals:
        return self._tails.surprises(features.values)

    def score(self, features: RunFeatures) -> Scores:
        pause()
        surprises = self.surprises(features)
        raw = self.raw(features, surprises)
        limits = [t.value for t in self.thresholds if len(surprises) >= t.min_steps]
        is_over = bool(limits) and raw > limits[-1]
        return Scores(
            surprises,
            steps=list(map(self.steps.share_below, step_anomaly_scores(surprises).tolist())),
            run=self.runs.share_below(raw),
            unusual=is_over and (self._is_proven or _stands_out(features, surprises)),
        )

    @property
    def _is_proven(self) -> bool:
        return self.detector_odds > -1

    def raw(self, features: RunFeatures, surprises: Reals) -> float:
        """The detector orders ordinary runs, and one very odd step overrules it."""
        novel = self.novelties.surprise(novelty(surprises, self.horizon))
        novel -= max(_CROSSOVER - novel, 0)
        suspect = self.suspicions.surprise(
            weigh(self.detector, detector_features(features, surprises))
        )
        # Until it has met this app's failures, the detector cannot raise an alarm by itself.
        start, trust = _PROVEN if self._is_proven else _UNPROVEN
        if suspect > start:
            suspect = float(damp(np.array(suspect), start, trust))
        return float(np.logaddexp(novel, suspect + self.detector_odds))


def _stands_out(features: RunFeatures, surprises: Reals) -> bool:
    """In a very steady app the oddest run in a hundred is not odd at all."""
    notable = surprises > NOTABLE
    for measure, excess in features.excess.items():
        notable[:, COLUMNS[measure]] &= excess > _MIN_COST_EXCESS
    if np.isfinite(surprises[:, COLUMNS["action"]]).any():  # Its terms have spoken for themselves.
        notable[:, COLUMNS["vae"]] = False
    return bool(notable[:, _ALARM_COLUMNS].any())


def tails_of(tails: Mapping[str, Tail]) -> Tails:
    return Tails([tails.get(name) for name in CHANNELS])


def step_anomaly_scores(surprises: Reals) -> Reals:
    return np.maximum(np.logaddexp.reduce(surprises, axis=1), _FLOOR)  # type: ignore[no-any-return]


def novelty(surprises: Reals, horizon: float = inf) -> float:
    """A mean over steps, not their maximum, so that a long run is no more likely to alarm."""
    alarms = surprises.take(_ALARM_COLUMNS, axis=1)
    if alarms.max() > horizon:
        alarms = np.where(_IS_SIGNAL, alarms, damp(alarms, horizon, _ALARM_TRUST))
    total = np.logaddexp.reduce(alarms + _ALARM_LOG_SHARES, axis=None)
    return max(float(total) - log(len(surprises)), _FLOOR)


def detector_features(features: RunFeatures, surprises: Reals) -> dict[str, float]:
    parsed = features.prepared.parsed
    steps = parsed.steps
    calls = [steps[index].operator for index in parsed.calls]
    # Where only the model calls are traced, what they asked for stands in.
    calls = calls or [call.name for step in steps for call in step.tool_calls]
    rows = features.facts | {
        "steps": log(len(steps)),
        "calls": log1p(len(calls)),
        "no_calls": float(not calls),
        "writes": log1p(sum(map(is_write, calls))),
        "replies": log1p(sum([not steps[index].tool_calls for index in parsed.chats])),
    }
    peaks = np.log1p(np.minimum(surprises.max(axis=0, initial=0), 10)).tolist()
    rows.update(zip(CHANNELS, peaks, strict=True))
    signals = features.values.max(axis=0).take(_SIGNAL_COLUMNS).tolist()
    rows.update(zip(SIGNALS, signals, strict=True))
    if parsed.answer is not None:
        rows["answer_length"] = log1p(len(parsed.texts[parsed.answer].words)) / 2
    return rows


def weigh(weights: Mapping[str, float], rows: Mapping[str, float]) -> float:
    return sum([weight * rows.get(name, 0.0) for name, weight in weights.items()])
