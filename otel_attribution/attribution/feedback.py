"""The report on feedback whose run is not at hand."""

from otel_attribution.attribution.root_cause import issue_id
from otel_attribution.schemas.report import FEEDBACK_SIGNAL, Report, RootCause
from otel_attribution.schemas.steps import Feedback, Trace

_ADVICE = "Analyze the whole trace, with this feedback, to find the step at fault."


def feedback_report(trace: Trace, model_version: str = "") -> Report:
    """The latest feedback that says whether the run succeeded decides."""
    decided = [each for each in trace.feedback if each.outcome.success is not None]
    has_failed = bool(decided) and not decided[-1].outcome.success
    return Report(
        trace_id=trace.trace_id,
        score=float(has_failed),
        anomalous=has_failed,
        status="skipped",
        warnings=list(trace.warnings),
        root_cause=_root_cause(decided[-1]) if has_failed else None,
        steps=[],
        runs=[],
        calibrated=False,
        model_version=model_version,
        source="feedback",
    )


def _root_cause(feedback: Feedback) -> RootCause:
    """There is always one, because callbacks expect it of a flagged report."""
    named, label = feedback.outcome.root_cause_span_id, feedback.outcome.label
    return RootCause(
        span_id=named or feedback.span_id,
        agent="",
        category="",
        summary="feedback says that the run failed" + (f": {label}" if label else ""),
        confidence=float(named is not None),
        signal=FEEDBACK_SIGNAL,
        advice=_ADVICE,
        issue=issue_id(FEEDBACK_SIGNAL, "", ""),
    )
