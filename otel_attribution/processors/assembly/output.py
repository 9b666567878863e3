"""Export held spans with their attributes, and a late span for a verdict that missed them."""

from collections.abc import Iterable, Mapping

from otel_attribution._internal.errors import SignalError
from otel_attribution._internal.gil import pause
from otel_attribution.exporters.attributes import SKIPPED, Values, root_attributes, worse
from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.processors.assembly.batch_scorer import ScoreResult
from otel_attribution.processors.assembly.host import Host
from otel_attribution.processors.assembly.trace_buffer import ExportedSpan, TraceBuffer
from otel_attribution.schemas import attributes as names

# A late span is worth exporting if what was already exported differs in one of these.
_STEP_VERDICT = (names.ROLE, names.CATEGORY)
_RUN_VERDICT = (names.ROOT_CAUSE_SPAN_ID, names.ROOT_CAUSE_CATEGORY, names.SOURCE)
_COUNTED_ONCE = (names.TRACE_SCORE, names.TRACE_ANOMALOUS, names.TRACE_STATUS)


def export(
    host: Host, trace: TraceBuffer, span_ids: Iterable[str], added: Mapping[str, Values]
) -> None:
    """Export those of the spans that are still held."""
    for span in trace.take(span_ids):
        pause()
        values = added.get(span.span_id, {})
        if worst := trace.worst_runs.get(span.span_id):
            values = values | worse(values, worst)
        trace.record_export(span.span_id, host.format.stub(span.raw), values)
        is_scored = names.SCORE in values or names.TRACE_SCORE in values
        host.export(span, values, SpanOutcome.SCORED if is_scored else SpanOutcome.NOT_A_STEP)


def export_skipped(
    host: Host, trace: TraceBuffer, span_ids: Iterable[str], outcome: SpanOutcome
) -> None:
    for span in trace.take(span_ids):
        host.export(span, SKIPPED, outcome)


def report(host: Host, trace: TraceBuffer, result: ScoreResult) -> None:
    """Export all that is held with its final verdict, and tell the observers."""
    export(host, trace, trace.held, result.added)
    export_late(host, trace, result)
    for problem in result.analysis.signal_errors:
        host.failed("signal", SignalError(problem))
    if result.analysis.trace.runs:
        host.observe(result.analysis, trace.size_bytes)


def export_late(host: Host, trace: TraceBuffer, result: ScoreResult) -> None:
    """One span for each run whose cause is not yet on both the blamed span and the run's root."""
    for run in result.analysis.report.runs:
        if run.root_cause is None or not trace.exported:
            continue
        blamed_id = run.root_cause.span_id
        blamed, root = trace.exported.get(blamed_id), trace.exported.get(run.span_id)
        values = result.added.get(blamed_id, {}) | root_attributes(run, result.analysis.report)
        if _agrees(blamed, values, _STEP_VERDICT) and _agrees(root, values, _RUN_VERDICT):
            continue
        # Alerts count these, and the root has been counted if it was exported flagged.
        is_counted = root is not None and root.added.get(names.TRACE_ANOMALOUS)
        late = {k: v for k, v in values.items() if not (is_counted and k in _COUNTED_ONCE)}
        stub = (blamed or next(iter(trace.exported.values()))).stub
        host.export_late(stub(blamed_id, late))
        trace.record_export(blamed_id, stub, values)
        trace.record_export(run.span_id, root.stub if root else stub, values)


def _agrees(span: ExportedSpan | None, values: Values, keys: Iterable[str]) -> bool:
    return span is not None and all(span.added.get(key) == values.get(key) for key in keys)
