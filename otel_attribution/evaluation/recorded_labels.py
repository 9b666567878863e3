"""Feedback and outcomes in the traces themselves, as labels."""

from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.steps import Trace


def recorded_label(trace: Trace) -> Label | None:
    """A trace failed if any run did, and succeeded if all did. A crash alone is no label."""
    outcomes = [run.outcome for run in trace.runs if run.outcome]
    said = [run.success for run in trace.runs if run.outcome and run.outcome.success is not None]
    if all(said) and len(said) < max(len(trace.runs), 1):
        return None
    cause = next(filter(None, (each.root_cause_span_id for each in outcomes)), None)
    return Label(trace_id=trace.trace_id, success=all(said), root_cause_span_id=cause)


def hide_outcomes(trace: Trace) -> None:
    """Or a report would only repeat its label."""
    for run in trace.runs:
        run.outcome = None
