"""One process's live path: the threads behind the hooks, and their cap on memory."""

import itertools
import math
import queue
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from opentelemetry.metrics import MeterProvider
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter

from otel_attribution.exporters.health import Health, SpanOutcome
from otel_attribution.processors.assembly.host import Analyze, Limits
from otel_attribution.processors.assembly.trace_buffer import LINK_BYTES, TRACE_BYTES
from otel_attribution.processors.listeners import Observer, Observers, Reviewer
from otel_attribution.processors.sender import Flush, Sender
from otel_attribution.processors.worker import Worker
from otel_attribution.schemas.settings import Settings

DEFAULT_TIMEOUT_MILLIS = 30_000
_LONGEST_TIMEOUT_SECONDS = 86_400.0
# Room for what the worker may make of any message, even under overload.
MESSAGE_BYTES = TRACE_BYTES + LINK_BYTES
_BACKLOG_BYTES = 2 * 2**20


class Pipeline:
    """It does nothing until `start`, and does not survive a fork.

    With `starts_seen=False`, post only ends to it. With `relaying=True` as well, the
    spans come from other services through a host that can wait, where an app cannot: from one
    thread, it calls `expect` as it queues a span, and `feed` once the pipeline `has_room`.
    """

    def __init__(
        self,
        connect: Callable[[], SpanExporter],
        analyze: Analyze,
        settings: Settings,
        *,
        observers: Sequence[Observer] = (),
        reviewer: Reviewer | None = None,
        meter_provider: MeterProvider | None = None,
        starts_seen: bool = True,
        relaying: bool = False,
    ) -> None:
        cap = self._max_bytes = settings.max_memory_bytes
        # Spans are let go this much early, to be scored and sent within their time.
        margin_seconds = min(1.0, settings.max_hold_seconds / 5)
        limits = (Limits if starts_seen else Limits.without_starts)(
            settings.max_hold_seconds - margin_seconds, cap * 5 // 8
        )
        self.health = Health(meter_provider)
        self._sender = Sender(connect, self.health, margin_seconds / 2, cap // 16, self._publish)
        self._observers = Observers(observers, self.health, cap // 8)
        self._reviewer = reviewer
        self._expected: dict[str, int] = {}  # How many spans the host has queued, by trace id.
        self._worker = Worker(
            analyze,
            replace(limits, joins_services=relaying),
            cap,
            self.health,
            self._sender,
            self._observers,
            reviewer,
            self._expected if relaying else None,
        )
        self.inbox = self._worker.mailbox
        self.credit = 0  # Until `inbox.posted` reaches this, there is surely room.
        # If gevent patches later, its queues could not be woken from our real threads.
        self._new_queue: Callable[[], queue.SimpleQueue[bool]] = queue.SimpleQueue
        self.ended = itertools.count()  # `next` is atomic, so the hooks need no lock.
        self._shutdowns = itertools.count()
        self._admitted_drops = 0
        self.is_closed = False
        self._shutdown_result = False

    @property
    def size_bytes(self) -> int:
        return self._worker.size_bytes

    def start(self) -> None:
        self._sender.start()
        self._observers.start()
        self._worker.start()

    def fits(self, size_bytes: int) -> bool:
        """Whether a message may be posted. Well under the cap, it also renews the credit."""
        if self.is_closed:
            return False
        posted, used = self.inbox.posted, self._worker.size_bytes + size_bytes + MESSAGE_BYTES
        if used <= self._max_bytes // 2:
            self.credit = posted + self._max_bytes // 16 - MESSAGE_BYTES
        return used <= self._max_bytes

    def refuse(self, number: int) -> None:
        """Count the ended span with this number, which did not fit."""
        if self.is_closed:
            self.health.count_late(number)
            self._publish()  # Our threads are gone.
            return
        self.health.count(SpanOutcome.MEMORY_FULL)
        if not self.inbox:  # The worker publishes the count after any message.
            self.inbox.put(lambda: None, 1)

    @property
    def has_room(self) -> bool:
        """Whether a span can be fed at no cost in scores, or waiting would free nothing."""
        unread_bytes = self.inbox.size_bytes
        if not (unread_bytes or self._sender.mailbox.size_bytes):
            return True
        # Enough to wake the worker.
        is_behind = unread_bytes > min(_BACKLOG_BYTES, self._max_bytes // 16)
        # What is held back (5/8) and a batch to send (1/16), short of where scores are shed (3/4).
        return not is_behind and self.size_bytes <= self._max_bytes * 11 // 16

    def expect(self, trace_id: str) -> None:
        """Keep a trace from being concluded until one more span of it has been fed."""
        self._expected[trace_id] = self._expected.get(trace_id, 0) + 1

    def feed(self, span: ReadableSpan, ended_at: float, size_bytes: int) -> None:
        """Take an expected span, even without room. Its hold counts from `ended_at`, monotonic."""
        next(self.ended)
        self.inbox.put((span, ended_at, size_bytes), size_bytes + MESSAGE_BYTES)
        trace_id = f"{span.context.trace_id:032x}"
        self._expected[trace_id] -= 1
        if not self._expected[trace_id]:
            del self._expected[trace_id]

    def force_flush(self, timeout_millis: float | None = DEFAULT_TIMEOUT_MILLIS) -> bool:
        if self.is_closed:
            return False
        flush = self._new_flush(timeout_millis, is_last=False)
        self.inbox.put_urgently(partial(self._worker.drain, final=False))
        self._post(flush, review_until=flush.deadline - flush.seconds_left / 2)
        # Asked again, because nobody answers a flush that is queued behind the shutdown.
        is_ok = not self.is_closed and self._wait(flush)
        if not is_ok:  # Only now: what is lost after a timeout is for the next flush to admit.
            self._admitted_drops = self.health.dropped
        return is_ok

    def shutdown(self, timeout_millis: float | None = DEFAULT_TIMEOUT_MILLIS) -> bool:
        if next(self._shutdowns):
            return self._shutdown_result
        self.is_closed, self.credit = True, 0
        flush = self._new_flush(timeout_millis, is_last=True)
        halfway = self._worker.shed_after = flush.deadline - flush.seconds_left / 2
        self.inbox.put_urgently(partial(self._worker.drain, final=True))
        if self._reviewer:
            self._close_reviewer(self._reviewer, halfway)
        self._post(flush, review_until=-math.inf)
        is_ok = self._wait(flush)
        if not flush.seconds_left:
            with suppress(RuntimeError):  # Python 3.12 starts no thread while it exits.
                self._sender.abandon()
        written_off = self.health.close(self.ended)
        self._shutdown_result = is_ok and not written_off
        self._publish()
        return self._shutdown_result

    def _close_reviewer(self, reviewer: Reviewer, deadline: float) -> None:
        offered = Flush(deadline, 0, False, self._new_queue())
        self.inbox.put_urgently(lambda: offered.replies.put(True))
        _reply(offered)
        try:
            reviewer.close(offered.seconds_left)
        except Exception as error:
            self.health.failed("review", error)

    def _new_flush(self, timeout_millis: float | None, is_last: bool) -> Flush:
        seconds = (DEFAULT_TIMEOUT_MILLIS if timeout_millis is None else timeout_millis) / 1000
        deadline = time.monotonic() + min(seconds, _LONGEST_TIMEOUT_SECONDS)
        return Flush(deadline, self._admitted_drops, is_last, self._new_queue())

    def _post(self, flush: Flush, review_until: float) -> None:
        self.inbox.put_urgently(partial(self._worker.flush, flush, review_until))

    def _wait(self, flush: Flush) -> bool:
        if self._observers.is_calling:  # They cannot reply while one of them waits here.
            return _reply(flush)
        replies = [_reply(flush), _reply(flush)]  # The sender's and the observers'.
        return all(replies)

    def _publish(self) -> None:
        self.health.publish(self.size_bytes)


def _reply(flush: Flush) -> bool:
    try:
        return flush.replies.get(timeout=flush.seconds_left)
    except queue.Empty:
        return False
