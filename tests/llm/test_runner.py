import threading
from itertools import count

import pytest

from otel_attribution import AttributionError
from otel_attribution._internal.pool import Pool
from otel_attribution.llm.breaker import CircuitBreaker
from otel_attribution.llm.errors import BudgetSpent, InvalidReply, ModelError, ModelUnusable
from otel_attribution.llm.runner import attempt_each, run_each

DOWN = ModelError("down")


def raise_if_error(item):
    if isinstance(item, Exception):
        raise item
    return item


def test_results_keep_their_order_when_a_later_item_ends_first():
    second_ended = threading.Event()

    def work(number):
        assert number or second_ended.wait(30)
        second_ended.set()
        return number

    assert list(run_each(work, range(100), threads=2)) == list(range(100))


def test_unordered_results_do_not_wait_for_a_slow_item():
    release = threading.Event()
    results = run_each(lambda slow: slow and release.wait(30), [True, False], 2, ordered=False)
    assert next(results) is False
    release.set()
    assert list(results) == [True]


def test_an_endless_stream_is_read_only_a_little_ahead():
    numbers = count()
    assert next(run_each(str, numbers, threads=2)) == "0"
    assert next(numbers) <= 32


def test_a_bug_in_the_work_reaches_the_caller():
    with pytest.raises(KeyError):
        list(run_each(raise_if_error, [1, KeyError()], threads=2))


def test_a_closed_pool_finishes_its_work_and_ends_its_threads():
    pool = Pool(3, "closing")
    threads = [thread for thread in threading.enumerate() if thread.name.endswith("closing")]
    future = pool.submit(str, 7)
    pool.close()
    for thread in threads:
        thread.join(30)
    assert (future.result(0), [thread.is_alive() for thread in threads]) == ("7", [False] * 3)


@pytest.mark.parametrize(
    ("items", "started"),
    [
        pytest.param([DOWN, DOWN, 1], 2, id="an outage"),
        pytest.param([DOWN, 1, DOWN, 1], 4, id="a success between failures"),
        pytest.param([DOWN, InvalidReply("prose"), DOWN, 1], 4, id="a bad reply between failures"),
        pytest.param([ModelUnusable("key"), 1], 1, id="a wrong key"),
        pytest.param([BudgetSpent("cap"), 1], 1, id="the cap"),
        pytest.param([AttributionError("replay function"), 1], 1, id="the user's own code"),
    ],
)
def test_no_item_starts_once_the_breaker_is_open(items, started):
    breaker = CircuitBreaker(max_failures=2)
    results = [result for _, result in attempt_each(raise_if_error, items, 1, breaker)]
    assert results == items[:started]
    assert breaker.opened_by is (results[-1] if started < len(items) else None)


def test_the_pause_doubles_up_to_its_limit():
    now, pauses = 0, []
    breaker = CircuitBreaker(1, first_pause_seconds=2, max_pause_seconds=5, clock=lambda: now)
    for _ in range(4):
        breaker.record(DOWN)
        opened = now
        while breaker.is_open:
            now += 1
        pauses.append(now - opened)
    assert pauses == [2, 4, 5, 5]
