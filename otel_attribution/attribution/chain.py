"""Separate a root cause from its symptoms."""

from otel_attribution.schemas.report import StepReport
from otel_attribution.schemas.steps import ErrorKind
from otel_attribution.scoring.reading import Reading


def mark_chain(reading: Reading, steps: list[StepReport], cause: int) -> list[str]:
    """Mark the steps that `steps[cause]` spoiled, and give the categories from cause to symptom."""
    child, parent = cause, reading.steps[cause].parent
    while parent >= 0 and reading.steps[parent].error is ErrorKind.ECHO:
        steps[parent].role, steps[parent].caused_by = "downstream", steps[child].span_id
        steps[parent].category = steps[cause].category
        child, parent = parent, reading.steps[parent].parent
    return [category] if (category := steps[cause].category) else []
