"""Run paid work on many items, and tell a failure on one item from a reason to stop."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import takewhile
from typing import TypeVar

from otel_attribution._internal.errors import AttributionError
from otel_attribution.llm.errors import ContextOverflow, InvalidReply, ModelError

# A provider may refuse one trace every time, which must not block the rest for ever.
_OUTAGE_FAILURES = 3
_WAITING_PER_THREAD = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


def attempt_each(
    work: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Iterator[tuple[Item, Result | None]]:
    """Each item with its result, or None where the model failed on that item alone.

    Any other error is raised once the work in flight has ended, so that nothing paid for is lost.
    The items that it touched or kept from starting are left out.
    """

    def attempt(item: Item) -> tuple[Item, Result | AttributionError | None]:
        try:
            return item, work(item)
        except (InvalidReply, ContextOverflow):
            return item, None
        except AttributionError as error:
            return item, error

    stop: AttributionError | None = None
    unanswered: list[Item] = []  # In a row, so they may yet prove to be an outage.
    started = takewhile(lambda _: stop is None, items)
    for item, result in in_order(attempt, started, workers):
        if isinstance(result, AttributionError):
            unanswered.append(item)
            is_outage = len(unanswered) >= min(_OUTAGE_FAILURES, len(items))
            if stop is None and (is_outage or type(result) is not ModelError):
                stop = result
            continue
        if stop is None:
            yield from ((lost, None) for lost in unanswered)
            unanswered.clear()
        yield item, result
    if stop:
        raise stop
    yield from ((lost, None) for lost in unanswered)


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map` on daemon threads. A pool's threads would keep Ctrl-C waiting for a hung call."""
    if threads == 1:
        yield from map(work, items)
        return
    free = threading.Semaphore(threads)
    waiting: deque[Future[Result]] = deque()

    def run(item: Item, result: Future[Result]) -> None:
        try:
            result.set_result(work(item))
        except BaseException as error:
            result.set_exception(error)
        finally:
            free.release()

    for item in items:
        free.acquire()
        waiting.append(Future())
        threading.Thread(target=run, args=(item, waiting[-1]), daemon=True).start()
        while waiting and (waiting[0].done() or len(waiting) > threads * _WAITING_PER_THREAD):
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
