"""The thread that runs the assembler."""

import math
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from otel_attribution._internal.garbage import untrack
from otel_attribution._internal.gil import pace
from otel_attribution.exporters.attaching import Outgoing
from otel_attribution.exporters.attributes import SKIPPED, Values
from otel_attribution.exporters.health import EARLY_STEPS, Health, Overload, SpanOutcome
from otel_attribution.exporters.span_size import SPAN_BYTES
from otel_attribution.processors.assembly.assembler import Assembler
from otel_attribution.processors.assembly.host import (
    Analyze,
    Clock,
    EndedSpan,
    RawSpan,
    SpanEvent,
    SpanFormat,
    StartedSpan,
)
from otel_attribution.processors.assembly.release_policy import Limits, Trigger
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.processors.byte_queue import ByteQueue
from otel_attribution.processors.exit_guard import exit_guard
from otel_attribution.processors.memory_budget import MAX_LOST_TRACES, MemoryBudget
from otel_attribution.processors.observers import Observers
from otel_attribution.processors.sender import Flush, Sender
from otel_attribution.processors.threads import start_thread
from otel_attribution.processors.trace_queue import Command, Message, TraceQueue
from otel_attribution.schemas.report import Analysis

_LINGER_SECONDS = 0.05
# Between wake-ups. Work that is done together finds the CPU's caches warm, and takes much less.
_INTERVAL_SECONDS = 0.4
_ROUND_MESSAGES = 256
# Scoring is shed when spans wait this long for the worker, or half the hold if that is longer.
_MIN_OVERLOAD_SECONDS = 2.0


class AsyncJudge(Protocol):
    """A second opinion on failed or anomalous traces, such as an LLM judge's."""

    def submit(self, analysis: Analysis, done: Callable[[Analysis | None], None]) -> bool:
        """Accept or refuse without blocking, and leave `analysis` as it is.

        If it accepts, it calls `done` once, from any thread, with a new analysis, or with None to
        keep the model's verdict.
        """

    def close(self, timeout_seconds: float) -> None:
        """Finish what can be finished in this time, and stop."""


class Worker:
    """The assembler's `Host`. Other threads use only the public fields and `size_bytes`."""

    def __init__(
        self,
        format: SpanFormat,
        analyze: Analyze,
        limits: Limits,
        budget: MemoryBudget,
        clock: Clock,
        health: Health,
        sender: Sender,
        observers: Observers,
        judge: AsyncJudge | None,
    ) -> None:
        self.queue: ByteQueue[Message] = ByteQueue()
        self.expected: dict[str, int] = {}  # Spans in the gateway's queue before this, by trace id.
        # For each dropped span, its trace's id and the time.
        self.dropped: deque[tuple[str, float]] = deque(maxlen=MAX_LOST_TRACES)
        self.shed_after = math.inf
        self.format = format
        self._input = TraceQueue(self.queue, self._decode)
        self._new_assembler = partial(Assembler, self, analyze, limits, budget, clock)
        self._assembler: Assembler = self._new_assembler()
        self._unexported: dict[EndedSpan, None] = {}  # In case the assembler fails.
        self._budget = budget
        self._clock = clock
        self._health = health
        self._sender = sender
        self._observers = observers
        self._judge = judge
        self._overload_seconds = max(_MIN_OVERLOAD_SECONDS, limits.hold_seconds / 2)
        self._interval_seconds = min(_INTERVAL_SECONDS, limits.hold_seconds / 10)
        if limits.source is SpanSource.GATEWAY:
            self._overload_seconds = math.inf  # There an old span is no sign that we are behind,
            self._interval_seconds = 0.0  # and spans come in batches already.
        self._linger_seconds = min(_LINGER_SECONDS, limits.hold_seconds / 10)
        self._flushes: list[tuple[float, Flush]] = []
        self._lag_seconds = 0.0  # How long the latest span waited for us.
        self._is_stopped = False

    @property
    def size_bytes(self) -> int:
        """All that is queued or held, in the order in which it moves, so that none is missed."""
        ours, senders = self.queue, self._sender.queue
        # Spelled out, because it is asked for each span.
        size = ours.posted - ours.freed + self._assembler.usage.size_bytes
        size += senders.posted - senders.freed
        for observers in self._observers.queues:
            size += observers.posted - observers.freed
        return size

    def start(self) -> None:
        start_thread("worker", self._run)

    def release_held(self, trigger: Trigger) -> None:
        self._assembler.flush(trigger)

    def flush(self, flush: Flush, review_deadline: float) -> None:
        self._flushes.append((review_deadline, flush))
        self._assembler.reviews.flush_by(review_deadline)

    def _run(self) -> None:
        batch_bytes, wake_at, rest_until = self._budget.worker_batch, math.inf, -math.inf
        pace(lambda: self.queue.size_bytes > batch_bytes)
        while not self._is_stopped:
            if not self._input:
                if not self.queue.rest(rest_until - self._clock(), batch_bytes):
                    self.queue.wait(wake_at - self._clock(), self._linger_seconds, batch_bytes)
                rest_until = self._clock() + self._interval_seconds
            try:
                wake_at = self._round()
            except BaseException as error:  # Each stage is guarded; this is for our own bugs.
                self.failed("assembly", error)
                # An assembler that failed halfway cannot be trusted to export its spans.
                self._assembler = self._new_assembler()
                for span in list(self._unexported):
                    self.export(span, SKIPPED, SpanOutcome.ERROR)
                wake_at = self._clock() + _LINGER_SECONDS

    @exit_guard.working()
    def _round(self) -> float:
        for item in self._input.take(_ROUND_MESSAGES):
            while self.dropped:
                self._assembler.mark_lost(*self.dropped.popleft())
            if callable(item):
                item()
            else:
                self._assembler.add(self._track(item))
        wake_at = self._assembler.advance()
        untrack(self._unexported)
        self._health.publish(self.size_bytes)
        for entry in list(self._flushes):
            review_deadline, flush = entry
            if self._assembler.reviews.is_flushed(review_deadline):
                self._flushes.remove(entry)
                self._is_stopped |= flush.is_last
                self._observers.flush(flush)
                self._sender.queue.put_urgently(flush)
        return wake_at

    def _decode(self, message: Message) -> SpanEvent | Command:
        try:
            if isinstance(message, tuple):
                raw, ended_at, size_bytes = message
                return EndedSpan(raw, *self.format.ids(raw), ended_at, size_bytes)
            if callable(message):
                return message
            if message.context.trace_flags.sampled:
                # A weak reference, so that a span that the app abandons is not kept alive by us.
                return StartedSpan(weakref.ref(message), *self.format.ids(message)[:3])
        except Exception as error:
            self.failed("read", error)
            if isinstance(message, tuple):  # It belongs to no trace, but the exporter may take it.
                self._sender.put(Outgoing(raw, SKIPPED, size_bytes, SpanOutcome.ERROR))
        return lambda: None

    def _track(self, event: SpanEvent) -> SpanEvent:
        if isinstance(event, EndedSpan):
            self._unexported[event] = None
        return event

    def take_queued(self, trace_id: str) -> tuple[Iterator[SpanEvent], bool]:
        is_expected = trace_id in self.expected  # First, or a span on its way could be missed.
        events, is_all = self._input.take_trace(trace_id)
        return map(self._track, events), is_all and not is_expected

    def queued_end(self, trace_id: str, span_id: str) -> RawSpan | None:
        return self._input.ended(trace_id, span_id)

    def is_overloaded(self, span: EndedSpan) -> bool:
        now = self._clock()
        self._lag_seconds = now - span.ended_at
        if now > self.shed_after:
            self._health.overload = Overload.SHUTDOWN
        elif self._lag_seconds > self._overload_seconds:
            self._health.overload = Overload.SCORING
        elif (size_bytes := self.size_bytes) > self._budget.overload:
            ours, senders = self.queue.size_bytes, self._sender.queue.size_bytes
            rest = size_bytes - ours - senders
            parts = {Overload.SCORING: ours, Overload.BACKEND: senders, Overload.MEMORY: rest}
            self._health.overload = max(parts, key=parts.__getitem__)
        else:
            return False
        return True

    def export(self, span: EndedSpan, added: Values, outcome: SpanOutcome) -> None:
        del self._unexported[span]
        self._sender.put(Outgoing(span.raw, added, span.size_bytes, outcome))

    def export_late(self, span: RawSpan) -> None:
        self._sender.put(Outgoing(span, {}, SPAN_BYTES, None))

    def request_review(self, analysis: Analysis, ticket: object) -> bool:
        def done(reviewed: Analysis | None) -> None:
            self.queue.put_urgently(lambda: self._assembler.reviews.finish(ticket, reviewed))

        try:
            return self._judge is not None and self._judge.submit(analysis, done)
        except Exception as error:
            self.failed("review", error)
            return False

    def observe(self, analysis: Analysis, size_bytes: int) -> None:
        is_behind = bool(self._input) and self._lag_seconds > self._overload_seconds / 2
        is_under_load = is_behind or self.size_bytes > self._budget.file_pause
        self._observers.put(analysis, size_bytes, is_under_load)

    def trimmed(self) -> None:
        self._health.omit(EARLY_STEPS)

    def failed(self, stage: str, error: BaseException) -> None:
        self._health.failed(stage, error)
