"""Which pieces of evidence are errors in their own right, and so events for the graph and chain."""

from otel_attribution.schemas.report import Evidence, StepReport
from otel_attribution.scoring.signals import SIGNALS

_MIN_VALUE = 0.5
_DIRECT = SIGNALS.keys() - {
    "failing_request",  # It restates the next step's error, so the two would always seem linked.
    "improvised_argument",  # Choosing a search term is no hallucination.
}
# Of the model's residuals, the others say that a step is unusual, and not what is wrong with it.
COSTS = frozenset({"input_tokens", "output_tokens", "latency"})


def symptoms(step: StepReport) -> list[Evidence]:
    """Strongest first."""
    return [
        piece
        for piece in step.evidence
        if (piece.signal in _DIRECT and piece.value >= _MIN_VALUE)
        or (piece.signal in COSTS and step.anomalous)
    ]
