"""Report an outcome that came after its run. It waits for nothing, and changes no run's verdict."""

from otel_attribution.attribution.feedback import feedback_report
from otel_attribution.exporters.attributes import Values, feedback_attributes
from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.tree.feedback import gather_feedback
from otel_attribution.processors.assembly.host import EndedSpan, Host
from otel_attribution.processors.assembly.trace_buffer import TraceBuffer
from otel_attribution.processors.memory_budget import TRACE_BYTES
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.steps import Feedback, Trace


def export_feedback(host: Host, ended: EndedSpan) -> bool:
    """Export the span and report it, if it is a feedback span."""
    try:
        if not host.format.is_feedback(ended.raw):
            return False
        span = host.format.read(ended.raw)
        feedback = parse_span(span).feedback
    except Exception:
        return False  # It is counted when it is read as any other span.
    if feedback is None:
        return False
    if names.SOURCE in span.attributes:  # The app's own processor has reported it.
        host.export(ended, {}, SpanOutcome.ALREADY_SCORED)
    else:
        host.export(ended, feedback_attributes(feedback.outcome), SpanOutcome.SCORED)
        _observe(host, ended.trace_id, feedback)
    return True


def report_late_outcomes(host: Host, trace: TraceBuffer) -> dict[str, Values]:
    """For a trace that closes without steps. Gives the attributes of its roots, by span id."""
    added: dict[str, Values] = {}
    tree = trace.tree
    for feedback in gather_feedback(tree.ended.values(), has_runs=False):
        root_id = tree.known([feedback.span_id, *tree.ancestors(feedback.span_id)])[-1]
        was_flagged = trace.worst_runs.get(root_id, {}).get(names.TRACE_ANOMALOUS)
        if feedback.outcome.success is False:
            _observe(host, trace.trace_id, feedback, is_news=not was_flagged)
            if not was_flagged:
                added[root_id] = feedback_attributes(feedback.outcome)
        elif not was_flagged:  # Else the request may have got past a run that did fail.
            _observe(host, trace.trace_id, feedback)
    return added


def _observe(host: Host, trace_id: str, feedback: Feedback, is_news: bool = True) -> None:
    trace = Trace(trace_id, [], feedback=[feedback])
    report = feedback_report(trace)
    if not is_news:  # The run has been flagged, so this is counted and recorded, and no alert.
        report.anomalous, report.root_cause = False, None
    host.observe(Analysis(trace, report), TRACE_BYTES)
