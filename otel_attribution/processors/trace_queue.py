"""The worker's input: in order, or one trace's events ahead of their turn."""

import itertools
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator

from otel_attribution._internal.gil import pause
from otel_attribution.processors.assembly.host import EndedSpan, RawSpan, SpanEvent
from otel_attribution.processors.byte_queue import ByteQueue

Command = Callable[[], object]
# A span with the time at which it ended and its size; a span that has started; or a command.
Message = tuple[RawSpan, float, int] | RawSpan | Command

# About a fifth of a second's reading, which fits in the margin that the hold leaves.
_MAX_AHEAD = 2048


class TraceQueue:
    """For the reader of `queue` alone, which counts an item's bytes until it has been handled."""

    def __init__(
        self, queue: ByteQueue[Message], decode: Callable[[Message], SpanEvent | Command]
    ) -> None:
        self._queue = queue
        self._decode = decode
        self._numbers = itertools.count()
        self._items: OrderedDict[int, tuple[SpanEvent | Command, int]] = OrderedDict()
        self._by_trace: dict[str, deque[int]] = {}
        self._ended: dict[tuple[str, str], RawSpan] = {}

    def __bool__(self) -> bool:
        return bool(self._items or self._queue)

    def take(self, most: int) -> Iterator[SpanEvent | Command]:
        for _ in range(most):
            if self._items:
                item, size_bytes = self._pop(next(iter(self._items)))
            elif self._queue:  # Items are indexed only when one trace's are asked for.
                message, size_bytes = self._queue.take()
                item = self._decode(message)
            else:
                return
            try:
                yield item
            finally:
                self._queue.free(size_bytes)
            pause()

    def take_trace(self, trace_id: str) -> tuple[Iterator[SpanEvent], bool]:
        """One trace's events, and whether that is all of them."""
        self._index()
        numbers = self._by_trace.get(trace_id, ())
        first = list(itertools.islice(numbers, _MAX_AHEAD))
        for number in reversed(first):
            self._items.move_to_end(number, last=False)
        events = (item for item in self.take(len(first)) if not callable(item))
        return events, len(first) == len(numbers)

    def ended(self, trace_id: str, span_id: str) -> RawSpan | None:
        self._index()
        return self._ended.get((trace_id, span_id))

    def _index(self) -> None:
        for _ in range(len(self._queue)):  # Not until it is empty, which may be never.
            pause()
            message, size_bytes = self._queue.take()
            item, number = self._decode(message), next(self._numbers)
            self._items[number] = item, size_bytes
            if not callable(item):
                self._by_trace.setdefault(item.trace_id, deque()).append(number)
            if isinstance(item, EndedSpan):
                self._ended[item.trace_id, item.span_id] = item.raw

    def _pop(self, number: int) -> tuple[SpanEvent | Command, int]:
        item, _ = entry = self._items.pop(number)
        if not callable(item):
            numbers = self._by_trace[item.trace_id]
            numbers.popleft()
            if not numbers:
                del self._by_trace[item.trace_id]
        if isinstance(item, EndedSpan):
            self._ended.pop((item.trace_id, item.span_id), None)
        return entry
