"""Run paid work on many items, and tell a failure on one item from a reason to stop."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import TypeVar

from otel_attribution.attribution.judge.offline import in_order
from otel_attribution.attribution.llm import ContextOverflow, InvalidReply, ModelError
from otel_attribution.schemas.errors import AttributionError

# A provider may refuse one trace every time, which must not block the rest for ever.
_OUTAGE_FAILURES = 3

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
