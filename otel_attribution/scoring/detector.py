"""Where `train --from-scratch` starts: weights that were chosen, and fitted to nothing."""

from otel_attribution.scoring.baseline import ALARMS, Weights

RANKER: Weights = {
    "container": -2.0,
    "position": -0.5,
    "unresolved_error": 0.5,
    "swallowed_error": 1.0,
    "outage": 7.0,
    "repeat": 1.0,
    "streak": 1.0,
    "invented_argument": 0.5,
    "unsupported_claim": 0.5,
    "unoffered_tool": 1.0,
    "hedging": 0.5,
    "cut_off": 1.0,
    "vae": 0.3,
} | {f"rare_{name}": min(share, 1.0) for name, share in ALARMS.items()}

DETECTOR: Weights = {
    "unresolved_error": 0.5,
    "repeat": 0.5,
    "giving_up": 0.5,
    "no_answer": 0.5,
    "cut_off": 0.5,
    "memory_calls_distance": 0.5,
    "memory_calls_most_missed": 0.5,
    "vae": 0.3,
    "action": 0.3,
    "steps": 0.5,
}
