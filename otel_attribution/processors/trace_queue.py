"""The messages that wait for the worker: in order, or one trace's ahead of their turn."""

import itertools
from collections import OrderedDict, deque
from collections.abc import Callable

from opentelemetry.sdk.trace import ReadableSpan

from otel_attribution._internal.gil import pause
from otel_attribution.processors.byte_queue import ByteQueue

# A span with the time at which it ended and its size; a span that has started; or a command.
Message = tuple[ReadableSpan, float, int] | ReadableSpan | Callable[[], None]

# About a fifth of a second's reading, which fits in the margin that the hold leaves.
_AHEAD_MESSAGES = 2048


class TraceQueue:
    """For the mailbox's reader alone. Messages are sorted by trace only when that is asked for."""

    def __init__(self, mailbox: ByteQueue[Message], handle: Callable[[Message], None]) -> None:
        self._mailbox = mailbox
        self._handle = handle
        self._numbers = itertools.count()
        # Out of the mailbox, which counts their bytes until they have been handled.
        self._sorted: OrderedDict[int, tuple[Message, int]] = OrderedDict()
        self._by_trace: dict[int | None, deque[int]] = {}
        self._ended: dict[tuple[int, int], ReadableSpan] = {}

    def __bool__(self) -> bool:
        return bool(self._sorted or self._mailbox)

    def handle(self, most: int) -> None:
        """Handle the oldest messages."""
        for _ in range(most):
            if self._sorted:
                oldest, _ = next(iter(self._sorted.values()))
                message, size_bytes = self._pop(_trace_id(oldest))
            elif self._mailbox:
                message, size_bytes = self._mailbox.take_with_size()
            else:
                return
            self._deliver(message, size_bytes)

    def handle_trace(self, trace_id: int) -> bool:
        """Handle one trace's messages now. False if there were too many to finish."""
        self._sort()
        for _ in range(min(len(self._by_trace.get(trace_id, ())), _AHEAD_MESSAGES)):
            self._deliver(*self._pop(trace_id))
        return trace_id not in self._by_trace

    def ended(self, trace_id: int, span_id: int) -> ReadableSpan | None:
        """A span whose end is waiting."""
        self._sort()
        return self._ended.get((trace_id, span_id))

    def _sort(self) -> None:
        for _ in range(len(self._mailbox)):  # Not until it is empty, which may be never.
            message, _ = entry = self._mailbox.take_with_size()
            number = next(self._numbers)
            self._by_trace.setdefault(_trace_id(message), deque()).append(number)
            self._sorted[number] = entry
            if isinstance(message, tuple):
                self._ended[_key(message[0])] = message[0]

    def _pop(self, trace_id: int | None) -> tuple[Message, int]:
        numbers = self._by_trace[trace_id]
        message, _ = entry = self._sorted.pop(numbers.popleft())
        if not numbers:
            del self._by_trace[trace_id]
        if isinstance(message, tuple):
            self._ended.pop(_key(message[0]), None)
        return entry

    def _deliver(self, message: Message, size_bytes: int) -> None:
        try:
            self._handle(message)
        finally:
            self._mailbox.free(size_bytes)
        pause()


def _trace_id(message: Message) -> int | None:
    if callable(message):
        return None
    return _key(message[0] if isinstance(message, tuple) else message)[0]


def _key(span: ReadableSpan) -> tuple[int, int]:
    return span.context.trace_id, span.context.span_id
