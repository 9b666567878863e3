"""The active traces: add spans to them, and apply the release policy when it is due."""

import heapq
import math
from collections import OrderedDict, deque
from collections.abc import Iterable

from otel_attribution._internal.garbage import untrack
from otel_attribution.exporters.attributes import SKIPPED
from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.ingest.parsed_span import ParsedSpan, parse_span
from otel_attribution.processors.assembly import release_policy as policy
from otel_attribution.processors.assembly.batch_scorer import BatchScorer
from otel_attribution.processors.assembly.executor import Executor
from otel_attribution.processors.assembly.feedback import export_feedback
from otel_attribution.processors.assembly.host import Analyze, Clock, EndedSpan, Host, SpanEvent
from otel_attribution.processors.assembly.pending_reviews import PendingReviews
from otel_attribution.processors.assembly.release_policy import Limits, Trigger
from otel_attribution.processors.assembly.states import ACTIVE, RunState, SpanSource, TraceState
from otel_attribution.processors.assembly.trace_buffer import EndedRun, MemoryUsage, TraceBuffer
from otel_attribution.processors.memory_budget import MAX_LOST_TRACES, MemoryBudget
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.span import Span

# Under overload, so that a flood of errors cannot cost spans.
_MAX_CRASHES_PER_SECOND = 100
# When memory is short, a trace so long silent is discarded before a live one is trimmed.
_ABANDONED_SECONDS = 600.0


class Assembler:
    """Exports each ended span exactly once, and keeps within `budget.held`.

    One thread at a time may use it, and must call `advance` after adding spans and again at the
    time that `advance` returns.
    """

    def __init__(
        self, host: Host, analyze: Analyze, limits: Limits, budget: MemoryBudget, clock: Clock
    ) -> None:
        self.usage = MemoryUsage()
        self.reviews = PendingReviews(host, limits, clock)
        self._host = host
        self._limits = limits
        self._budget = budget
        self._clock = clock
        self._scorer = BatchScorer(host, analyze)
        self._executor = Executor(host, self.reviews, clock)
        self._traces: OrderedDict[str, TraceBuffer] = OrderedDict()  # Longest silent first.
        self._check_at: dict[str, float] = {}
        self._timers: list[tuple[float, str]] = []  # A heap. Entries not in `_check_at` are stale.
        self._lost: OrderedDict[str, float] = OrderedDict()
        self._changed: set[str] = set()  # The ids of traces, since the last `advance`.
        self._crashes: deque[float] = deque(maxlen=_MAX_CRASHES_PER_SECOND)
        untrack(self._traces, self._timers)

    def add(self, event: SpanEvent) -> None:
        self._add(event)
        self._make_room()

    def mark_lost(self, trace_id: str, lost_at: float) -> None:
        """A trace lost a span. Its earlier ones may still be queued, so it may not be here yet."""
        self._lost[trace_id] = lost_at
        if len(self._lost) > MAX_LOST_TRACES:
            self._lost.popitem(last=False)
        if trace := self._traces.get(trace_id):
            trace.mark_gap()

    def advance(self) -> float:
        """Do what is due. Returns when to call again, which is infinity when nothing waits."""
        now = self._clock()
        due: dict[str, TraceBuffer] = {}
        while self._next_timer() <= now:
            _, trace_id = heapq.heappop(self._timers)
            due[trace_id] = self._traces[trace_id]
        for trace in self._traces.values():
            if trace.active_at + self._limits.idle_seconds > now:
                break
            due[trace.trace_id] = trace
        if due:
            self._catch_up_and_check(due.values(), Trigger.TIMER, Trigger.TIMER_WITH_BACKLOG)
        self._make_room()
        while self._changed:
            if trace_left := self._traces.get(self._changed.pop()):
                trace_left.untrack_tables()
        oldest = next(iter(self._traces.values()), None)
        idle_at = oldest.active_at + self._limits.idle_seconds if oldest else math.inf
        return min(self.reviews.advance(), idle_at, self._next_timer())

    def flush(self, trigger: Trigger) -> None:
        """Export every held span, or pass it to a review."""
        self._check(list(self._traces.values()), trigger, self._clock())
        self._make_room()

    def _add(self, event: SpanEvent) -> None:
        trace = self._touch(event.trace_id)
        if (lost_at := self._lost.get(event.trace_id)) is not None:
            trace.mark_gap()
            if isinstance(event, EndedSpan) and event.ended_at > lost_at:
                del self._lost[event.trace_id]
        if not isinstance(event, EndedSpan):
            trace.start(event)
            return
        trace.end(event.span_id)
        if is_overloaded := self._host.is_overloaded(event):
            self._apply([trace], Trigger.OVERLOAD, trace.active_at)
        if export_feedback(self._host, event):
            pass  # Even under overload: it is rare, and needs no scoring.
        elif is_overloaded or trace.active_at < trace.shed_until:
            self._export_shed(trace, event)
        else:
            self._hold_or_export(trace, event)
        run = trace.runs.get(event.span_id)
        self._schedule(trace, policy.next_check(trace, self._limits, [run] if run else []))

    def _export_shed(self, trace: TraceBuffer, span: EndedSpan) -> None:
        """A run's top span that failed is scored alone, so that a crash is flagged even now."""
        trace.mark_gap()
        if self._host.format.has_error(span.raw) and self._may_score_crash():
            parsed, unscored = self._parse(trace, span)
            is_top = parsed.is_agent or (span.is_root and parsed.is_step)
            if is_top and not unscored and span.span_id not in trace.tree:
                self._crashes.append(trace.active_at)
                trace.hold(span, parsed)
                trace.track_run(span.span_id, EndedRun(RunState.SETTLING, span.ended_at))
                self._apply([trace], Trigger.CRASH_UNDER_OVERLOAD, trace.active_at)
                return
        self._host.export(span, SKIPPED, SpanOutcome.OVERLOAD)

    def _may_score_crash(self) -> bool:
        return len(self._crashes) < _MAX_CRASHES_PER_SECOND or self._crashes[0] < self._clock() - 1

    def _hold_or_export(self, trace: TraceBuffer, span: EndedSpan) -> None:
        """Only steps and roots get attributes, so only they are held."""
        parsed, unscored = self._parse(trace, span)
        # A sender's retry, or an app that reuses ids. Tempo keeps the first of two, so neither may
        # be exported ahead of the verdict.
        if span.span_id in trace.held and unscored is None:
            trace.hold_repeat(span)
            return
        if span.span_id in trace.tree.ended:
            first = trace.exported.get(span.span_id)
            self._host.export(
                span, first.added if first else {}, unscored or SpanOutcome.NOT_A_STEP
            )
            return
        sees_starts = self._limits.source is SpanSource.PROCESSOR
        is_orphan = span.parent_id not in trace.tree
        # Not every sender flags a remote parent, but a span that serves a request has one.
        span.is_root |= is_orphan and parsed.is_entry
        is_root = span.is_root or (is_orphan and sees_starts)
        if unscored or not (parsed.is_step or is_root):
            trace.link(span, parsed)
            added = SKIPPED if unscored is SpanOutcome.ERROR else {}
            self._host.export(span, added, unscored or SpanOutcome.NOT_A_STEP)
            return
        span.raw = self._host.format.pack(span.raw)
        trace.hold(span, parsed)
        if sees_starts and (parsed.is_agent or is_root):
            due_at = span.ended_at + min(policy.SETTLE_SECONDS, self._limits.hold_seconds)
            trace.track_run(span.span_id, EndedRun(RunState.SETTLING, due_at, None, span.ended_at))

    def _parse(self, trace: TraceBuffer, ended: EndedSpan) -> tuple[ParsedSpan, SpanOutcome | None]:
        """The parsed span, or only its ids and the reason why it will not be scored."""
        try:
            span = self._host.format.read(ended.raw)
            if names.SCORE not in span.attributes and names.TRACE_SCORE not in span.attributes:
                return parse_span(span, first_calls=trace.first_calls), None
            outcome = SpanOutcome.ALREADY_SCORED
        except Exception as error:
            self._host.failed("read", error)
            trace.mark_gap()
            outcome = SpanOutcome.ERROR
        return parse_span(Span(ended.trace_id, ended.span_id, ended.parent_id, "", 0, 0)), outcome

    def _catch_up_and_check(
        self, traces: Iterable[TraceBuffer], trigger: Trigger, with_backlog: Trigger
    ) -> None:
        """Read each trace's queued events first, or a busy worker would take it for silent."""
        now = self._clock()
        ready: list[TraceBuffer] = []
        behind: list[TraceBuffer] = []
        for trace in traces:
            events, is_all = self._host.take_queued(trace.trace_id)
            for event in events:
                self._add(event)
            (ready if is_all else behind).append(trace)
        self._apply(behind, with_backlog, now)
        for trace in behind:
            retry_at = self._touch(trace.trace_id).active_at + self._limits.quiet_seconds
            self._check_at.pop(trace.trace_id, None)
            self._schedule(trace, min(retry_at, policy.hold_deadline(trace, self._limits)))
        self._check(ready, trigger, now)

    def _check(self, traces: list[TraceBuffer], trigger: Trigger, now: float) -> None:
        self._apply(traces, trigger, now)
        for trace in traces:
            self._check_at.pop(trace.trace_id, None)
            if trace.state in ACTIVE:
                self._changed.add(trace.trace_id)
                self._schedule(trace, policy.next_check(trace, self._limits, trace.runs.values()))
            else:
                del self._traces[trace.trace_id]

    def _apply(self, traces: list[TraceBuffer], trigger: Trigger, now: float) -> None:
        check = policy.Check(now, self._limits, self._scorer.peek)
        for rule in policy.RULES[trigger]:
            traces = [trace for trace in traces if trace.state in ACTIVE]
            actions = (action for trace in traces for action in rule(trace, check))
            for action, result in self._scorer.score(actions):
                self._executor.execute(action, result)

    def _make_room(self) -> None:
        """Give up waiting first, then reviews, then early steps, and whole traces last."""
        if self.usage.size_bytes <= self._budget.held:
            return
        for trace in [each for each in self._traces.values() if each.held]:
            if self._is_short:
                self._catch_up_and_check([trace], Trigger.FLUSH, Trigger.FLUSH_WITH_BACKLOG)
        while self._is_short and self.reviews.cancel_oldest():
            pass
        abandoned_at = self._clock() - _ABANDONED_SECONDS
        for trace in [each for each in self._traces.values() if each.active_at < abandoned_at]:
            if self._is_short:
                self._discard(trace)
        for trigger in (Trigger.MEMORY_SHORT, Trigger.MEMORY_VERY_SHORT):
            for trace in sorted(self._traces.values(), key=lambda each: -each.size_bytes):
                if self._is_short:
                    self._apply([trace], trigger, self._clock())
        while self._is_short:
            if not self.reviews.cancel_oldest():  # Trimming may have closed a run for review.
                self._discard(next(iter(self._traces.values())))

    @property
    def _is_short(self) -> bool:
        return self.usage.size_bytes > self._budget.held_target

    def _discard(self, trace: TraceBuffer) -> None:
        """What ends of it later is scored as a fragment, so a crash is still flagged."""
        if trace.tree.ended and not trace.is_trimmed:
            self._host.trimmed()
        if trace.tree.ended:
            self.mark_lost(trace.trace_id, self._clock())
        self._apply([trace], Trigger.OVERLOAD, self._clock())
        trace.move_to(TraceState.CLOSED)
        self._check_at.pop(trace.trace_id, None)
        del self._traces[trace.trace_id]

    def _touch(self, trace_id: str) -> TraceBuffer:
        trace = self._traces.get(trace_id)
        if trace is None:
            trace = self._traces[trace_id] = TraceBuffer(trace_id, self._limits.source, self.usage)
        self._traces.move_to_end(trace_id)
        trace.touch(self._clock())
        self._changed.add(trace_id)
        return trace

    def _schedule(self, trace: TraceBuffer, check_at: float) -> None:
        if check_at < self._check_at.get(trace.trace_id, math.inf):
            self._check_at[trace.trace_id] = check_at
            heapq.heappush(self._timers, (check_at, trace.trace_id))

    def _next_timer(self) -> float:
        while self._timers:
            check_at, trace_id = self._timers[0]
            if self._check_at.get(trace_id) == check_at:
                return check_at
            heapq.heappop(self._timers)
        return math.inf
