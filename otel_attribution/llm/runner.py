"""Run work that calls a model on many items at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, as_completed
from itertools import islice, takewhile
from typing import TypeVar

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.pool import Pool
from otel_attribution.llm.breaker import CircuitBreaker
from otel_attribution.llm.errors import ANSWERED

# A provider may refuse one trace every time, which must not block the rest for ever.
_OUTAGE_FAILURES = 3
_PENDING_PER_THREAD = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_each(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, ordered: bool = True
) -> Iterator[Result]:
    """`map` on a pool. Unless `ordered`, each result comes as soon as it is ready."""
    if threads == 1:
        yield from map(work, items)
        return
    pool, remaining = Pool(threads, "llm"), iter(items)
    limit = threads * _PENDING_PER_THREAD if ordered else threads
    pending: list[Future[Result]] = []
    try:
        while True:
            pending += (pool.submit(work, item) for item in islice(remaining, limit - len(pending)))
            if not pending:
                return
            future = pending[0] if ordered else next(as_completed(pending))
            pending.remove(future)
            yield future.result()
    finally:
        for future in pending:
            future.cancel()
        pool.close()


def attempt_each(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    breaker: CircuitBreaker,
    ordered: bool = True,
) -> Iterator[tuple[Item, Result | AttributionError]]:
    """Each item with its result or error. Once `breaker` opens, no further item starts.

    Work in flight is still finished, so that nothing paid for is lost.
    """

    def attempt(item: Item) -> tuple[Item, Result | AttributionError] | None:
        try:
            return None if breaker.is_open else (item, work(item))
        except AttributionError as error:
            return item, error

    allowed = takewhile(lambda _: not breaker.is_open, items)
    for item, result in filter(None, run_each(attempt, allowed, threads, ordered)):
        breaker.record(result if isinstance(result, AttributionError) else None)
        yield item, result


def results_until_outage(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[tuple[Item, Result | None]]:
    """Each item with its result, or None where the model failed on that item alone.

    An outage or a fatal error is raised at the end, and the items that it touched are left out.
    """
    breaker = CircuitBreaker(min(_OUTAGE_FAILURES, len(items)))
    unanswered: list[tuple[Item, None]] = []  # In a row, so they may yet prove to be an outage.
    for item, result in attempt_each(work, items, threads, breaker):
        if isinstance(result, AttributionError) and not isinstance(result, ANSWERED):
            unanswered.append((item, None))
            continue
        if not breaker.is_open:
            yield from unanswered
            unanswered.clear()
        yield item, None if isinstance(result, AttributionError) else result
    if breaker.opened_by:
        raise breaker.opened_by
    yield from unanswered
