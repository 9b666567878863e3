"""Carry out the release policy's actions."""

from otel_attribution.exporters.attributes import root_attributes
from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.processors.assembly import actions, output
from otel_attribution.processors.assembly.batch_scorer import ScoreResult, is_failure
from otel_attribution.processors.assembly.feedback import report_late_outcomes
from otel_attribution.processors.assembly.host import Clock, Host
from otel_attribution.processors.assembly.pending_reviews import PendingReviews
from otel_attribution.processors.assembly.release_policy import OUTCOME_SECONDS
from otel_attribution.processors.assembly.states import RunState, TraceState
from otel_attribution.processors.assembly.trace_buffer import EndedRun, TraceBuffer
from otel_attribution.schemas import attributes as names


class Executor:
    def __init__(self, host: Host, reviews: PendingReviews, clock: Clock) -> None:
        self._host = host
        self._reviews = reviews
        self._clock = clock

    def execute(self, action: actions.Action, result: ScoreResult | None) -> None:
        """For an action that needs an analysis, a `result` of None means that it failed."""
        trace = action.trace
        match action:
            case actions.CloseTrace():
                self._close(trace, result)
            case actions.CloseUnscored():
                output.export(
                    self._host, trace, trace.held, report_late_outcomes(self._host, trace)
                )
                trace.move_to(TraceState.CLOSED)
            case actions.ReleaseSpans(span_ids=span_ids):
                self._release_spans(trace, span_ids, result)
            # Either run may just have been split off with a run around it.
            case actions.ReleaseRun(root_id=root_id) if root_id in trace.tree.ended:
                self._release_run(trace, root_id, result)
            case actions.CloseRun(root_id=root_id) if root_id in trace.runs:
                analysis = trace.runs[root_id].analysis
                self._close_run(trace, root_id, ScoreResult(analysis, {}) if analysis else None)
            case actions.DeferRun(root_id=root_id, until=until):
                trace.track_run(root_id, trace.runs[root_id]._replace(due_at=until))
            case actions.DropRun(root_id=root_id):
                trace.drop_runs([root_id])
            case actions.Shed(until=until):
                output.export_skipped(self._host, trace, trace.held, SpanOutcome.OVERLOAD)
                trace.shed(until)
            case actions.Trim(kept=kept):
                if not trace.is_trimmed:
                    self._host.trimmed()
                trace.trim(kept)

    def _close(self, trace: TraceBuffer, result: ScoreResult | None) -> None:
        if result is None:
            output.export_skipped(self._host, trace, trace.held, SpanOutcome.ERROR)
        elif is_failure(result.analysis) and self._reviews.request(trace, result):
            return
        else:
            output.report(self._host, trace, result)
        trace.move_to(TraceState.CLOSED)

    def _release_spans(
        self, trace: TraceBuffer, span_ids: list[str], result: ScoreResult | None
    ) -> None:
        if result is None:
            output.export_skipped(self._host, trace, span_ids, SpanOutcome.ERROR)
            return
        for span_id in span_ids:
            # Its parent may never come, and then nothing else would say so.
            if (
                span_id in result.added
                and trace.tree.ended[span_id].parent_id in trace.tree.missing
            ):
                result.added[span_id][names.TRACE_STATUS] = "partial"
        output.export(self._host, trace, span_ids, result.added)

    def _release_run(self, trace: TraceBuffer, root_id: str, result: ScoreResult | None) -> None:
        if result is None or is_failure(result.analysis) or root_id in trace.tree.roots:
            self._close_run(trace, root_id, result)
            return
        span_ids = trace.tree.subtrees([root_id])
        output.export(self._host, trace, span_ids, result.added)
        trace.drop_runs(span_ids)  # This analysis covers the runs inside it too.
        due_at = self._clock() + OUTCOME_SECONDS
        trace.track_run(root_id, EndedRun(RunState.AWAITING_OUTCOME, due_at, result.analysis))

    def _close_run(self, trace: TraceBuffer, root_id: str, result: ScoreResult | None) -> None:
        if result is None:
            trace.mark_gap()
        else:  # The local root ends later, and carries the verdict of its worst run.
            report = result.analysis.report
            for run, verdict in zip(result.analysis.trace.runs, report.runs, strict=True):
                if run.local_root_id != verdict.span_id and run.local_root_id in trace.tree:
                    trace.record_worst_run(run.local_root_id, root_attributes(verdict, report))
        self._close(trace.split(root_id), result)
