"""How often a choice like the ranker's first is the labelled root cause: a logistic model."""

from math import exp, log

from otel_attribution.attribution.position_features import OUTAGE
from otel_attribution.attribution.ranker import RankerInput, Ranking
from otel_attribution.scoring.baseline import Weights
from otel_attribution.scoring.detector import detector_score
from otel_attribution.scoring.feature_table import kind_of
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.signals.errors import is_last_refusal

# For a bundle that stores none, and where fitting starts. The public runs hold few crashes,
# and nothing that was flagged for its cost, so those two weights stay near these.
CONFIDENCE_PRIOR = {
    "bias": -0.4,
    "odds": 0.6,
    "hard": 1.2,
    "hard_odds": 0.1,
    "fatal": 1.5,
    "measured": 2.7,
}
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
    parsed = run.features.prepared.parsed
    action = same_action(parsed, cause)
    share = min(max(float(ranking.probabilities[action].sum()), _LEAST), 1 - _LEAST)
    odds, kind = log(share / (1 - share)), kind_of(evidence.signal) if evidence else None
    if ranking.hard:  # The linear model did not choose the step, so its odds count apart.
        is_fatal = kind == "fatal_error" and not is_last_refusal(parsed, cause)
        return {"bias": 1.0, "hard": 1.0, "hard_odds": odds, "fatal": float(is_fatal)}
    outage = run.rows[OUTAGE].item(cause) if OUTAGE in run.rows else 0.0
    return {"bias": 1.0, "odds": odds, "explained": float(evidence is not None), "outage": outage}


def same_action(parsed: ParsedRun, index: int) -> list[int]:
    """A step and, if it is a call, the model calls that asked for it or for one just like it.

    Labels name the model call that asked for a bad call, where a loop is blamed on the call.
    """
    steps, call = parsed.steps, (parsed.steps[index].operator, parsed.steps[index].call_digest)
    alike = (i for i in parsed.calls if (steps[i].operator, steps[i].call_digest) == call)
    return [index, *{caller for i in alike if (caller := parsed.callers[i]) is not None}]
