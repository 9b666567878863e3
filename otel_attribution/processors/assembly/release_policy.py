"""The three ways in which held spans leave: with their whole trace, their run, or a prefix."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Generic

from otel_attribution.exporters.attributes import Values, root_attributes
from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.processors.assembly.batch_scorer import BatchScorer, ScoreRequest
from otel_attribution.processors.assembly.host import Limits
from otel_attribution.processors.assembly.pending_reviews import Finding, Verdicts, worse
from otel_attribution.processors.assembly.trace_buffer import TRACE_BYTES, T, TraceBuffer
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.report import Analysis


class Stages(Generic[T]):
    def __init__(
        self,
        examiner: BatchScorer[T],
        verdicts: Verdicts[T],
        limits: Limits,
        clock: Callable[[], float],
    ) -> None:
        self._examiner = examiner
        self._verdicts = verdicts
        self._limits = limits
        self._clock = clock

    def hold_deadline(self, trace: TraceBuffer[T]) -> float:
        return trace.held_since() + self._limits.hold_seconds

    def lacks_caller(self, trace: TraceBuffer[T]) -> bool:
        """Whether the trace has steps, and was called by a service whose spans may yet come."""
        return self._limits.joins_services and bool(trace.callers and trace.context)

    def next_time(self, trace: TraceBuffer[T]) -> float:
        """When `carry_on` next has something to do."""
        checks = [top.check_at for top in trace.tops.values()]
        return min([self.hold_deadline(trace), *checks, *(at for at, _ in trace.settled.values())])

    def finish(
        self, traces: Iterable[TraceBuffer[T]], is_whole: Callable[[TraceBuffer[T]], bool]
    ) -> None:
        """Conclude traces that no more spans will join."""

        def looks() -> Iterator[ScoreRequest[T]]:
            for trace in traces:
                if not any(facts.is_step for facts in trace.facts.values()):
                    self._verdicts.release(trace, trace.held, {}, remember=False)
                    trace.grow(-trace.size_bytes)
                    continue
                above = trace.with_ancestors(dict.fromkeys(trace.facts)) if trace.open else None
                span_ids = [each for each in above if trace.knows(each)] if above else trace.facts
                lacks_spans = trace.has_gaps or trace.missing or self.lacks_caller(trace)
                complete = is_whole(trace) and not lacks_spans
                yield ScoreRequest(trace, span_ids, complete, partial(self._conclude, trace))

        self._examiner.examine(looks())

    def carry_on(self, traces: list[TraceBuffer[T]], now: float) -> None:
        """Release what is due by `now`, which is infinity for a flush, from unfinished traces."""
        self._examiner.examine(look for trace in traces for look in self._run_looks(trace, now))
        self.keep_hold(traces, now)
        for trace in traces:
            self.retire(trace, min(now, self._clock()))

    def keep_hold(self, traces: list[TraceBuffer[T]], now: float) -> None:
        """Release the spans whose hold is up, and conclude nothing."""
        self._examiner.examine(look for trace in traces for look in self._prefix_looks(trace, now))

    def retire(self, trace: TraceBuffer[T], now: float) -> None:
        """Forget the healthy runs that have waited long enough for an outcome above them."""
        for top_id, (retire_at, analysis) in list(trace.settled.items()):
            if retire_at <= now and top_id in trace.settled:
                self._conclude_run(trace, top_id, Finding(analysis, {}))

    def _conclude(self, trace: TraceBuffer[T], finding: Finding | None) -> None:
        if finding:
            self._verdicts.conclude(trace, finding)
        else:
            self._verdicts.skip(trace, trace.held, SpanOutcome.ERROR)
            trace.grow(-trace.size_bytes)

    def _run_looks(self, trace: TraceBuffer[T], now: float) -> list[ScoreRequest[T]]:
        """For the runs that have ended while something else in their trace has not."""
        looks: dict[str, ScoreRequest[T]] = {}
        taken: dict[str, None] = {}
        for top_id, top in reversed(list(trace.tops.items())):  # Outer spans mostly end last.
            if top.check_at > now:
                continue
            del trace.tops[top_id]
            if top_id in taken or self._is_nested(trace, top_id):
                continue
            run = trace.below([top_id])
            still_open = [each for each in run if each in trace.open]
            if still_open and top.deadline > self._clock():
                top.check_at = min(top.deadline, self._clock() + self._limits.settle_seconds)
                trace.tops[top_id] = top
            elif not any(self._examiner.may_be_agent(trace, each) for each in still_open):
                taken |= run
                span_ids = [each for each in trace.with_ancestors(run) if trace.knows(each)]
                complete = not still_open and not trace.has_gaps
                settle = partial(self._settle, trace, top_id)
                for inner_id in run:  # Or a run that outlived the span above it would count twice.
                    looks.pop(inner_id, None)
                looks[top_id] = ScoreRequest(trace, span_ids, complete, settle, only_under=run)
        return list(looks.values())

    def _is_nested(self, trace: TraceBuffer[T], span_id: str) -> bool:
        return any(
            trace.knows(each) and self._examiner.may_be_agent(trace, each)
            for each in trace.above(span_id)
        )

    def _settle(self, trace: TraceBuffer[T], top_id: str, finding: Finding | None) -> None:
        if top_id not in trace.facts:  # It went with a run around it.
            return
        if finding is None or finding.is_bad or top_id in trace.roots:
            self._conclude_run(trace, top_id, finding)
            return
        run = trace.below([top_id])
        self._verdicts.release(trace, run, finding.added)
        for span_id in run:  # This analysis speaks for the runs inside it too.
            trace.settled.pop(span_id, None)
            trace.tops.pop(span_id, None)
        trace.settled[top_id] = self._clock() + self._limits.outcome_seconds, finding.analysis

    def _conclude_run(self, trace: TraceBuffer[T], top_id: str, finding: Finding | None) -> None:
        if finding is None:
            trace.has_gaps = True
        else:
            self._note_worst(trace, finding.analysis)
        self._conclude(trace.split(top_id), finding)

    def _note_worst(self, trace: TraceBuffer[T], analysis: Analysis) -> None:
        """Keep all that a local root needs of a run that is about to be forgotten."""
        for run, verdict in zip(analysis.trace.runs, analysis.report.runs, strict=True):
            root_id = run.local_root_id
            if root_id != verdict.span_id and trace.knows(root_id):
                if root_id not in trace.worst:
                    trace.grow(TRACE_BYTES)
                values = root_attributes(verdict, analysis.report)
                trace.worst[root_id] = worse(trace.worst.get(root_id, {}), values)

    def _prefix_looks(self, trace: TraceBuffer[T], now: float) -> list[ScoreRequest[T]]:
        if not trace.held or self.hold_deadline(trace) > now:
            return []
        # Those past half their time go too, so that a long trace is looked at twice a hold at most.
        leaving = trace.due(now - self._limits.hold_seconds / 2)
        # Without starts, a missing parent is most likely still open.
        span_ids = [e for e in trace.window() if trace.knows(e) or not self._limits.starts_seen]
        return [ScoreRequest(trace, span_ids, False, partial(self._release_prefix, trace, leaving))]

    def _release_prefix(
        self, trace: TraceBuffer[T], leaving: list[str], finding: Finding | None
    ) -> None:
        if finding is None:
            self._verdicts.skip(trace, leaving, SpanOutcome.ERROR)
            return
        # Their parent may never come, and then nothing else would say so.
        partial_mark: Values = {names.TRACE_STATUS: "partial"}
        for span_id in leaving:
            if span_id in finding.added and trace.facts[span_id].parent_id in trace.missing:
                finding.added[span_id] |= partial_mark
        self._verdicts.release(trace, leaving, finding.added)
