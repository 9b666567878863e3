"""Which pieces of evidence are errors in their own right, and so events for the graph and chain."""

from otel_attribution.schemas.report import Evidence, StepReport
from otel_attribution.scoring.feature_table import kind_of
from otel_attribution.scoring.signals import SIGNALS

_MIN_VALUE = 0.5


def symptoms(step: StepReport) -> list[Evidence]:
    """Strongest first."""
    return [piece for piece in step.evidence if _is_symptom(piece, step)]


def _is_symptom(piece: Evidence, step: StepReport) -> bool:
    if signal := SIGNALS.get(piece.signal):
        return signal.is_symptom and piece.value >= _MIN_VALUE
    # The other residuals say that a step is unusual, and not what is wrong with it.
    return step.anomalous and kind_of(piece.signal) == "cost"
