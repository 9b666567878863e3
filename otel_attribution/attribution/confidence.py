"""How often a choice like the ranker's first is the labelled root cause: a logistic model."""

from math import exp, log

from otel_attribution.attribution.position_features import OUTAGE
from otel_attribution.attribution.ranker import RankerInput, Ranking
from otel_attribution.scoring.baseline import Weights
from otel_attribution.scoring.detector import detector_score
from otel_attribution.scoring.feature_table import kind_of

# For a bundle that stores none, and where fitting starts. The public runs hold few crashes,
# and nothing that was flagged for its cost, so those two weights stay near these.
CONFIDENCE_PRIOR = {"bias": -0.2, "odds": 0.7, "hard": 0.5, "fatal": 2.5, "measured": 2.7}
# The labels cannot tell a higher rate from this one.
MAX_CONFIDENCE = 0.95
_LEAST = 0.02


def confidence(row: Weights, weights: Weights) -> float:
    logit = detector_score(weights or CONFIDENCE_PRIOR, row)
    return min(1 / (1 + exp(min(-logit, 30))), MAX_CONFIDENCE)


def confidence_features(run: RankerInput, ranking: Ranking) -> Weights:
    cause, evidence = ranking.order[0], ranking.evidence
    if run.is_measured and not ranking.hard:
        return {"bias": 1.0, "measured": 1.0}
    share = min(max(ranking.probabilities.item(cause), _LEAST), 1 - _LEAST)
    kind = kind_of(evidence.signal) if evidence else None
    return {
        "bias": 1.0,
        "odds": log(share / (1 - share)),
        "explained": float(evidence is not None),
        "outage": run.rows[OUTAGE].item(cause) if OUTAGE in run.rows else 0.0,
        "hard": float(bool(evidence and evidence.hard)),
        "fatal": float(kind == "fatal_error"),
    }
