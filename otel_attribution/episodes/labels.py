"""Outcomes that a labels file supplies."""

from dataclasses import replace

from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.steps import Outcome, Trace


def apply_label(trace: Trace, label: Label) -> None:
    """Set the outcome of the run that holds the labelled cause, or else of each run."""
    cause = label.root_cause_span_id
    success = label.success
    if success is None and (cause or label.root_cause_agent):
        success = False
    if success is None:
        return
    errors = [error for error in label.errors if error.span_id == cause] or label.errors
    blamed = [run for run in trace.runs if any(step.span_id == cause for step in run.steps)]
    for run in blamed or trace.runs:
        outcome = run.outcome or Outcome(None)
        # A recorded label describes the recorded verdict, and no other.
        recorded = outcome.label if outcome.success in (None, success) else None
        mode = errors[0].category if errors else recorded
        run.outcome = replace(outcome, success=success, label=mode)
