"""The thread that runs the assembler on the SDK's spans."""

import math
import time
import weakref
from collections.abc import Callable, Container, Sequence
from functools import partial

from opentelemetry.sdk.trace import ReadableSpan

from otel_attribution._internal.gil import pace
from otel_attribution.exporters.attaching import Outgoing
from otel_attribution.exporters.attributes import Values
from otel_attribution.exporters.health import Health, SpanOutcome
from otel_attribution.exporters.span_copy import late_span, stub_of
from otel_attribution.exporters.span_size import SPAN_BYTES
from otel_attribution.ingest.sdk import from_sdk, ids_of
from otel_attribution.processors.assembly.assembler import Assembler
from otel_attribution.processors.assembly.host import Analyze, Limits
from otel_attribution.processors.assembly.pending_reviews import SKIPPED
from otel_attribution.processors.assembly.trace_buffer import EndedSpan, OpenSpan
from otel_attribution.processors.byte_queue import ByteQueue, start_thread
from otel_attribution.processors.listeners import Observers, Reviewer
from otel_attribution.processors.sender import Flush, Sender
from otel_attribution.processors.trace_queue import Message, TraceQueue
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import Trace

_LINGER_SECONDS = 0.05
_ROUND_MESSAGES = 256
# Scoring is shed when spans wait this long for the worker, or half the hold if that is longer.
_MIN_OVERLOAD_SECONDS = 2.0


class Worker:
    """The assembler's host. Other threads use only `mailbox`, `size_bytes` and `shed_after`.

    `expected` has the ids of the traces with spans in a queue before the mailbox, if there is one.
    """

    def __init__(
        self,
        analyze: Analyze,
        limits: Limits,
        max_memory_bytes: int,
        health: Health,
        sender: Sender,
        observers: Observers,
        reviewer: Reviewer | None,
        expected: Container[str] | None,
    ) -> None:
        self.mailbox: ByteQueue[Message] = ByteQueue()
        self.shed_after = math.inf
        self._backlog = TraceQueue(self.mailbox, self._handle)
        self._expected = () if expected is None else expected
        self._new_assembler: Callable[[], Assembler[ReadableSpan]] = partial(
            Assembler, self, partial(_contained, analyze), limits, time.monotonic
        )
        self._assembler = self._new_assembler()
        # By identity: what the assembler has been given and has not sent, in case it fails.
        self._unsent: dict[int, EndedSpan[ReadableSpan]] = {}
        self._health = health
        self._sender = sender
        self._observers = observers
        self._reviewer = reviewer
        self._overload_bytes = max_memory_bytes * 3 // 4
        self._overload_seconds = max(_MIN_OVERLOAD_SECONDS, limits.hold_seconds / 2)
        if expected is not None:  # Then a span that ended long ago is no sign that we are behind.
            self._overload_seconds = math.inf
        self._linger_seconds = min(_LINGER_SECONDS, limits.hold_seconds / 10)
        self._enough_bytes = min(2**20, max_memory_bytes // 16)
        self._flushes: list[tuple[float, Flush]] = []
        self._stopped = False

    @property
    def size_bytes(self) -> int:
        """All that is queued or held, in the order in which it moves, so that none is missed."""
        inbox, outbox, observed = self.mailbox, self._sender.mailbox, self._observers.mailbox
        # Spelled out, because it is asked for each span.
        size = inbox.posted - inbox.freed + self._assembler.tally.size_bytes
        return size + outbox.posted - outbox.freed + observed.posted - observed.freed

    def start(self) -> None:
        start_thread("worker", self._run)

    def drain(self, final: bool) -> None:
        self._assembler.flush(final)

    def flush(self, flush: Flush, review_until: float) -> None:
        self._flushes.append((review_until, flush))
        self._assembler.verdicts.hurry(review_until)

    def _run(self) -> None:
        pace(lambda: self.mailbox.size_bytes > self._enough_bytes)
        wake_at = math.inf
        while not self._stopped:
            if not self._backlog:
                timeout_seconds = wake_at - time.monotonic()
                self.mailbox.wait(timeout_seconds, self._linger_seconds, self._enough_bytes)
            try:
                wake_at = self._round()
            except BaseException as error:  # Each stage is guarded; this is for our own bugs.
                self._health.failed("assembly", error)
                self._start_over()
                wake_at = time.monotonic() + _LINGER_SECONDS

    def _start_over(self) -> None:
        """An assembler that failed halfway cannot be trusted to let go of its spans."""
        self._assembler = self._new_assembler()
        for arrival in list(self._unsent.values()):
            self.send(arrival, SKIPPED, SpanOutcome.ERROR)

    def _round(self) -> float:
        self._backlog.handle(_ROUND_MESSAGES)
        wake_at = self._assembler.advance()
        self._health.publish(self.size_bytes)
        self._pass_on_flushes()
        return wake_at

    def _handle(self, message: Message) -> None:
        if isinstance(message, tuple):
            self._ended(*message)
        elif callable(message):
            message()
        elif message.context.trace_flags.sampled:
            # A weak reference, so that a span that the app abandons is not kept alive by us.
            trace_id, span_id, parent_id = ids_of(message)
            self._assembler.started(trace_id, span_id, OpenSpan(parent_id, weakref.ref(message)))

    def _ended(self, span: ReadableSpan, ended_at: float, size_bytes: int) -> None:
        try:
            trace_id, span_id, parent_id = ids_of(span)
            is_root = parent_id is None or bool(span.parent and span.parent.is_remote)
        except Exception as error:  # It has no place in any trace, but the exporter may take it.
            self.failed("read", error)
            self._sender.mailbox.put(
                Outgoing(span, SKIPPED, size_bytes, SpanOutcome.ERROR), size_bytes
            )
            return
        arrival = EndedSpan(span, trace_id, span_id, parent_id, is_root, size_bytes, ended_at)
        is_late = time.monotonic() > min(ended_at + self._overload_seconds, self.shed_after)
        self._unsent[id(arrival)] = arrival
        self._assembler.ended(arrival, is_late or self.size_bytes > self._overload_bytes)

    def _pass_on_flushes(self) -> None:
        for entry in list(self._flushes):
            review_until, flush = entry
            if not self._assembler.verdicts.is_hurrying(review_until):
                self._flushes.remove(entry)
                self._stopped |= flush.is_last
                self._observers.flush(flush)
                self._sender.mailbox.put_urgently(flush)

    def read(self, span: ReadableSpan) -> Span:
        return from_sdk(span)

    def catch_up(self, trace_id: str) -> bool:
        is_expected = trace_id in self._expected  # First, or a span on its way could be missed.
        return self._backlog.handle_trace(int(trace_id, 16)) and not is_expected

    def waiting(self, trace_id: str, span_id: str) -> ReadableSpan | None:
        return self._backlog.ended(int(trace_id, 16), int(span_id, 16))

    def stub(self, span: ReadableSpan) -> ReadableSpan:
        return stub_of(span)

    def send(self, arrival: EndedSpan[ReadableSpan], added: Values, fate: SpanOutcome) -> None:
        del self._unsent[id(arrival)]
        outgoing = Outgoing(arrival.span, added, arrival.size_bytes, fate)
        self._sender.mailbox.put(outgoing, arrival.size_bytes)

    def send_late(self, stub: ReadableSpan, parent_id: str, added: Values) -> None:
        outgoing = Outgoing(late_span(stub, parent_id, added), {}, SPAN_BYTES, None)
        self._sender.mailbox.put(outgoing, SPAN_BYTES)

    def offer(self, analysis: Analysis, ticket: int) -> bool:
        asker = weakref.ref(self._assembler)

        def done(reviewed: Analysis | None) -> None:
            def deliver() -> None:
                if asker() is self._assembler:  # Its successor numbers its tickets afresh.
                    self._assembler.verdicts.reviewed(ticket, reviewed)

            self.mailbox.put_urgently(deliver)

        try:
            return self._reviewer is not None and self._reviewer.submit(analysis, done)
        except Exception as error:
            self.failed("review", error)
            return False

    def observe(self, analysis: Analysis, size_bytes: int) -> None:
        self._observers.tell(analysis, size_bytes)

    def failed(self, stage: str, error: Exception) -> None:
        self._health.failed(stage, error)


def _contained(analyze: Analyze, traces: Sequence[Trace]) -> list[Analysis]:
    try:
        return analyze(traces)
    except Exception:
        raise
    except BaseException as error:  # Such as a panic in a Rust extension.
        raise RuntimeError from error
