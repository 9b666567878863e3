"""Assembling spans into traces, and deciding when each leaves. No threads, no SDK, no real time."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Generic

from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.ingest.parsed_span import ParsedSpan, parse_span
from otel_attribution.processors.assembly.batch_scorer import BatchScorer
from otel_attribution.processors.assembly.host import Analyze, Host, Limits
from otel_attribution.processors.assembly.pending_reviews import SKIPPED, Verdicts
from otel_attribution.processors.assembly.release_policy import Stages
from otel_attribution.processors.assembly.trace_buffer import (
    EndedSpan,
    OpenSpan,
    T,
    Tally,
    Top,
    TraceBuffer,
)
from otel_attribution.schemas import attributes as names


class Assembler(Generic[T]):
    """Sends each arrival to the host exactly once, and keeps within `limits.max_bytes`.

    One thread at a time may use it, and must call `advance` after a round of arrivals and again at
    the time that it returns.
    """

    def __init__(
        self, host: Host[T], analyze: Analyze, limits: Limits, clock: Callable[[], float]
    ) -> None:
        self._host = host
        self._limits = limits
        self._clock = clock
        self.verdicts = Verdicts(host, limits, clock)
        self._examiner = BatchScorer(host, analyze)
        self._stages = Stages(self._examiner, self.verdicts, limits, clock)
        self.tally = Tally()
        self._traces: OrderedDict[str, TraceBuffer[T]] = OrderedDict()  # Longest silent first.
        self._timers: list[tuple[float, str]] = []  # A heap; an entry may be out of date.
        self._is_catching_up = False

    @property
    def size_bytes(self) -> int:
        return self.tally.size_bytes

    def started(self, trace_id: str, span_id: str, span: OpenSpan[T]) -> None:
        self._heard(trace_id).start(span_id, span)
        self._make_room()

    def ended(self, arrival: EndedSpan[T], overloaded: bool = False) -> None:
        """Take a span. Under overload its trace is shed, since half a trace would mislead."""
        trace = self._heard(arrival.trace_id)
        if not trace.close(arrival.span_id) and self._limits.starts_seen:
            trace.has_gaps = True
        if overloaded:
            self._shed(trace)
        if overloaded or trace.heard_at < trace.skip_until:
            self._host.send(arrival, SKIPPED, SpanOutcome.OVERLOAD)
        else:
            self._take(trace, arrival)
        self._wake(trace, self._complete_at(trace))
        self._make_room()

    def advance(self) -> float:
        """Do what is due. Returns when to call again, which is infinity when nothing waits."""
        now = self._clock()
        due: dict[str, TraceBuffer[T]] = {}
        while self._timers and self._timers[0][0] <= now:
            if trace := self._waiting_for(*heapq.heappop(self._timers)):
                due[trace.trace_id] = trace
        for trace in self._traces.values():
            if trace.heard_at + self._idle_seconds > now:
                break
            due[trace.trace_id] = trace
        traces = self._caught_up(list(due.values()), now)
        self._attend(traces, now, lambda trace: self._is_over(trace, now))
        self._make_room()
        wake_at = self.verdicts.advance()
        for oldest in self._traces.values():
            wake_at = min(wake_at, oldest.heard_at + self._idle_seconds)
            break
        # Or each trace that has left would wake the worker once more, when its hold is up.
        while self._timers and not self._waiting_for(*self._timers[0]):
            heapq.heappop(self._timers)
        return min(wake_at, self._timers[0][0]) if self._timers else wake_at

    def flush(self, final: bool = False) -> None:
        """Release every held span, or pass it to a review. If `final`, no more spans will come."""
        traces = list(self._traces.values())
        self._attend(traces, math.inf, lambda trace: final or self._is_whole(trace))
        self._make_room()

    @property
    def _idle_seconds(self) -> float:
        return max(self._limits.idle_seconds, self._limits.hold_seconds)

    def _waiting_for(self, wake_at: float, trace_id: str) -> TraceBuffer[T] | None:
        trace = self._traces.get(trace_id)
        return trace if trace and trace.wake_at == wake_at else None

    def _heard(self, trace_id: str) -> TraceBuffer[T]:
        trace = self._traces.get(trace_id)
        if trace is None:
            trace = self._traces[trace_id] = TraceBuffer(trace_id, self.tally)
        self._traces.move_to_end(trace_id)
        trace.heard_at = self._clock()
        return trace

    def _take(self, trace: TraceBuffer[T], arrival: EndedSpan[T]) -> None:
        facts, fate = self._read(trace, arrival)
        limits, span_id = self._limits, arrival.span_id
        # A sender's retry, or an app that reuses ids. Tempo keeps the first of two, so none may
        # leave ahead of the verdict.
        if span_id in trace.held and fate is None:
            trace.hold_repeat(arrival)
            return
        if span_id in trace.facts:
            said = trace.left.get(span_id)
            self._host.send(arrival, said.added if said else {}, fate or SpanOutcome.NOT_A_STEP)
            return
        is_orphan = not trace.knows(arrival.parent_id)
        # Not every sender flags a remote parent, but a span that serves a request has one.
        arrival.is_root |= is_orphan and facts.is_entry
        is_root = arrival.is_root or (is_orphan and limits.starts_seen)
        hold = fate is None and (facts.is_step or is_root)
        trace.add(arrival, facts, hold)
        if not hold:
            self._host.send(
                arrival,
                SKIPPED if fate is SpanOutcome.ERROR else {},
                fate or SpanOutcome.NOT_A_STEP,
            )
            return
        wake_at = deadline = arrival.ended_at + limits.hold_seconds
        if limits.starts_seen and (facts.is_agent or is_root):
            wake_at = min(deadline, arrival.ended_at + limits.settle_seconds)
            trace.tops[span_id] = Top(wake_at, deadline)
        self._wake(trace, wake_at)

    def _read(
        self, trace: TraceBuffer[T], arrival: EndedSpan[T]
    ) -> tuple[ParsedSpan, SpanOutcome | None]:
        """A span's facts, or just its place and the reason why it will not be scored."""
        try:
            span = self._host.read(arrival.span)
            if names.SCORE not in span.attributes and names.TRACE_SCORE not in span.attributes:
                return parse_span(span), None
            fate = SpanOutcome.ALREADY_SCORED
        except Exception as error:
            self._host.failed("read", error)
            trace.has_gaps, fate = True, SpanOutcome.ERROR
        return parse_span(trace.bare(arrival.span_id, arrival.parent_id, ended=True)), fate

    def _is_whole(self, trace: TraceBuffer[T]) -> bool:
        if self._limits.starts_seen:
            return not trace.open
        return not trace.missing and (bool(trace.roots) or not trace.facts)

    def _complete_at(self, trace: TraceBuffer[T]) -> float:
        if not self._is_whole(trace):
            return math.inf
        quiet_at = trace.heard_at + self._limits.quiet_seconds
        if self._stages.lacks_caller(trace):
            return max(quiet_at, trace.answered_at + self._limits.hold_seconds)
        return quiet_at

    def _is_over(self, trace: TraceBuffer[T], now: float) -> bool:
        if min(self._complete_at(trace), trace.heard_at + self._idle_seconds) <= now:
            return True
        # A root that would stay behind when its first steps leave goes on waiting for its caller.
        is_recent = trace.answered_at > now - self._limits.hold_seconds / 2
        if is_recent and self._stages.lacks_caller(trace):
            return False
        # A whole trace gives up its quiet time rather than leave in pieces.
        return self._is_whole(trace) and self._stages.hold_deadline(trace) <= now

    def _caught_up(self, traces: list[TraceBuffer[T]], now: float) -> list[TraceBuffer[T]]:
        """Take what is queued for these traces, and give those that may now be judged.

        The others only let go of the spans that cannot wait beyond `now`.
        """
        ready: list[TraceBuffer[T]] = []
        behind: list[TraceBuffer[T]] = []
        self._is_catching_up = True
        for trace in traces:
            (ready if self._host.catch_up(trace.trace_id) else behind).append(trace)
        self._is_catching_up = False
        self._stages.keep_hold(behind, now)
        for trace in behind:
            again_at = self._heard(trace.trace_id).heard_at + self._limits.quiet_seconds
            trace.wake_at = math.inf
            self._wake(trace, min(again_at, self._stages.hold_deadline(trace)))
        return ready

    def _attend(
        self, traces: list[TraceBuffer[T]], now: float, is_over: Callable[[TraceBuffer[T]], bool]
    ) -> None:
        going_on: list[TraceBuffer[T]] = []

        def over() -> Iterator[TraceBuffer[T]]:
            while traces:  # Popped, so that each trace is freed as soon as it has left.
                trace = traces.pop()
                if is_over(trace):
                    yield self._traces.pop(trace.trace_id)
                else:
                    going_on.append(trace)

        traces.reverse()
        self._stages.finish(over(), self._is_whole)
        self._stages.carry_on(going_on, now)
        for trace in going_on:
            trace.wake_at = math.inf
            self._wake(trace, min(self._complete_at(trace), self._stages.next_time(trace)))

    def _wake(self, trace: TraceBuffer[T], wake_at: float) -> None:
        if wake_at < trace.wake_at:
            trace.wake_at = wake_at
            heapq.heappush(self._timers, (wake_at, trace.trace_id))

    def _shed(self, trace: TraceBuffer[T]) -> None:
        """Give up on what has ended, and for a while on what ends next. A long trace recovers."""
        self._stages.retire(trace, math.inf)
        self.verdicts.skip(trace, trace.held, SpanOutcome.OVERLOAD)
        for span_id in list(trace.facts):
            trace.forget(span_id)
        trace.has_gaps = True
        trace.skip_until = self._clock() + self._limits.hold_seconds

    def _make_room(self) -> None:
        """Give up waiting first, then reviews, then scores; the longest silent traces go first."""
        if self.tally.size_bytes <= self._limits.max_bytes or self._is_catching_up:
            return
        target = self._limits.max_bytes * 3 // 4  # Or every next span would bring us back here.
        for trace in [each for each in self._traces.values() if each.held]:
            if self.size_bytes > target:
                self._attend(self._caught_up([trace], math.inf), math.inf, self._is_whole)
        while self.size_bytes > target:
            if self.verdicts.give_up_oldest():
                continue
            trace = next(iter(self._traces.values()))
            if trace.facts and trace.open:
                self._shed(trace)
                self._heard(trace.trace_id)
            else:
                self._shed(self._traces.pop(trace.trace_id))
                trace.grow(-trace.size_bytes)
