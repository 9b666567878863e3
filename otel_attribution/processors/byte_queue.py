"""A queue between threads that takes no lock to fill."""

import math
import queue
from collections import deque
from contextlib import suppress
from typing import Generic, TypeVar

Item = TypeVar("Item")

_NEVER = 2**100  # Whole numbers are compared quicker with each other than with infinity.


class ByteQueue(Generic[Item]):
    """Many writers, one reader. The garbage collector may call `put` from inside `put`."""

    def __init__(self) -> None:
        self._items: deque[tuple[int, Item]] = deque()
        self._wakeups: queue.SimpleQueue[bool] = queue.SimpleQueue()  # Its `put` is re-entrant.
        # Running totals of bytes. Each item carries its own, so a race cannot make them drift.
        self.posted = self._taken = self.freed = 0
        self._wake_above = _NEVER

    def __len__(self) -> int:
        return len(self._items)

    @property
    def size_bytes(self) -> int:
        return self.posted - self.freed

    def put(self, item: Item, size_bytes: int) -> None:
        self.posted = total = self.posted + size_bytes
        self._items.append((total, item))
        if total > self._wake_above:
            self._wake_above = _NEVER
            self._wakeups.put(False)

    def put_urgently(self, item: Item) -> None:
        self._items.append((0, item))
        self._wakeups.put(True)

    def peek(self) -> Item:
        return self._items[0][1]

    def take(self) -> tuple[Item, int]:
        """The oldest item and its bytes, which count until `free` is called."""
        total, item = self._items.popleft()
        size_bytes = total - self._taken if total > self._taken else 0
        self._taken += size_bytes
        return item, size_bytes

    def free(self, size_bytes: int) -> None:
        self.freed += size_bytes

    def wait(self, timeout_seconds: float, linger_seconds: float, enough_bytes: int) -> None:
        """Sleep until there is an item, then a little longer so that one wake-up serves many."""
        if not self._sleep(timeout_seconds, 0) and self._items:
            self._sleep(min(timeout_seconds, linger_seconds), enough_bytes)

    def rest(self, seconds: float, enough_bytes: int) -> bool:
        """Sleep, unless an item is urgent or enough have come. Returns whether any has."""
        self._sleep(seconds, enough_bytes)
        return bool(self._items)

    def _sleep(self, seconds: float, enough_bytes: int) -> bool:
        # Any item must wake us: one that was overtaken inside `put` already counts as freed.
        self._wake_above = self.freed + enough_bytes if enough_bytes else -1
        is_urgent = False
        if seconds > 0 and not (self._items and self.size_bytes >= enough_bytes):
            with suppress(queue.Empty):
                is_urgent = self._wakeups.get(timeout=None if math.isinf(seconds) else seconds)
        self._wake_above = _NEVER
        while not self._wakeups.empty():
            is_urgent |= self._wakeups.get()
        return is_urgent
