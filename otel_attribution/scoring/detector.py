"""The detector: a linear model over a whole run, which tells failed runs from healthy ones."""

from collections.abc import Iterable, Mapping
from math import log, log1p

import numpy as np

from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.feature_table import SIGNAL_COLUMNS
from otel_attribution.scoring.features import Feature
from otel_attribution.scoring.surprise import Reals
from otel_attribution.scoring.text.tool_effects import is_write

# The weights of whole-run features before any data. A step feature declares its own.
RUN_PRIOR = {"memory_calls_distance": 0.5, "memory_calls_most_missed": 0.5, "steps": 0.5}


def detector_prior(features: Iterable[Feature]) -> dict[str, float]:
    return {each.name: each.detector_prior for each in features if each.detector_prior}


def detector_features(features: RunFeatures, surprises: Reals) -> dict[str, float]:
    """The run's shape, each residual's highest surprise and each signal's highest value."""
    parsed = features.prepared.parsed
    steps = parsed.steps
    calls = [steps[index].operator for index in parsed.calls]
    # Where only the model calls are traced, what they asked for stands in.
    calls = calls or [call.name for step in steps for call in step.tool_calls]
    row = features.neighbor_features | {
        "steps": log(len(steps)),
        "calls": log1p(len(calls)),
        "no_calls": float(not calls),
        "writes": log1p(sum(map(is_write, calls))),
        "replies": log1p(sum([not steps[index].tool_calls for index in parsed.chats])),
    }
    peaks = np.log1p(np.minimum(surprises.max(axis=0, initial=0), 10))
    peaks[SIGNAL_COLUMNS] = features.values[:, SIGNAL_COLUMNS].max(axis=0)
    row.update(zip(features.table.columns, peaks.tolist(), strict=True))
    if parsed.answer is not None:
        row["answer_length"] = log1p(len(parsed.texts[parsed.answer].words)) / 2
    return row


def detector_score(weights: Mapping[str, float], row: Mapping[str, float]) -> float:
    return sum([weight * row.get(name, 0.0) for name, weight in weights.items()])
