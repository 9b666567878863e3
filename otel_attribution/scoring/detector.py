"""The detector: a linear model over a whole run, which tells failed runs from healthy ones."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

import numpy as np

from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.feature_table import SIGNAL_COLUMNS
from otel_attribution.scoring.features import Feature
from otel_attribution.scoring.residuals import UNUSUAL_CALL
from otel_attribution.scoring.run_index import FEATURE_PREFIX
from otel_attribution.scoring.surprise import Reals
from otel_attribution.scoring.text_model import FIELDS, TEXT_SCORE

# The weights of whole-run features before any data. A step feature declares its own.
RUN_PRIOR = {"memory_calls_distance": 0.5, "memory_calls_most_missed": 0.5, "reply_words": 0.5}


def detector_prior(features: Iterable[Feature]) -> dict[str, float]:
    return {each.name: each.detector_prior for each in features if each.detector_prior}


def detector_features(runs: Sequence[RunFeatures], surprises: Reals) -> list[dict[str, float]]:
    """Each run's own features, its residuals' highest surprises and its signals' highest values.

    `surprises` has the steps of all the runs.
    """
    starts = list(accumulate([len(run.values) for run in runs[:-1]], initial=0))
    signals = np.concatenate([run.values[:, SIGNAL_COLUMNS] for run in runs])
    peaks = np.log1p(np.maximum.reduceat(surprises, starts).clip(0, 10))
    peaks[:, SIGNAL_COLUMNS] = np.maximum.reduceat(signals, starts)
    rows = [run.prepared.shape | run.run_features for run in runs]
    for row, own in zip(rows, peaks.tolist(), strict=True):
        row.update(zip(runs[0].table.columns, own, strict=True))
    return rows


def detector_score(weights: Mapping[str, float], row: Mapping[str, float]) -> float:
    return sum([weight * row.get(name, 0.0) for name, weight in weights.items()])


def explain_score(features: RunFeatures, rises: Mapping[str, float]) -> tuple[int, str]:
    """The step and the kind of evidence that raised the score most, given each feature's rise."""
    name, parsed = max(rises, key=rises.__getitem__), features.prepared.parsed
    step = len(parsed.steps) - 1 if parsed.answer is None else parsed.answer
    if name == TEXT_SCORE and features.text_model:
        field, step = features.text_model.explain(features.prepared.terms)
        what = FIELDS[field].format(operator=parsed.steps[step].operator)
    elif name in features.table.columns and (values := np.fmax(features.column(name), 0)).any():
        step, what = int(values.argmax()), f"this step's {name} signal"
    elif name.startswith(FEATURE_PREFIX):
        values = np.fmax(features.column(UNUSUAL_CALL.name), 0)
        step = int(values.argmax()) if values.any() and "answer" not in name else step
        what = "how it differs from healthy runs of similar tasks"
    else:
        what = f"its {name.replace('_', ' ')}"
    return step, f"the run resembles runs that failed, above all in {what}"
