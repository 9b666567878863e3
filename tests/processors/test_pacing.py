from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from otel_attribution._internal import gil


@pytest.fixture
def count_yields(monkeypatch):
    """Over 100 ms of work, in pieces of 0.1 ms, on a new thread."""

    def count(is_behind=None, away_seconds=0.0):
        now, yields = [1.0], []

        def sleep(seconds):
            yields.append(seconds)
            now[0] += away_seconds

        def work():
            if is_behind is not None:
                gil.pace(lambda: is_behind)
            for _ in range(1000):
                now[0] += 0.0001
                gil.pause()

        clock = SimpleNamespace(perf_counter=lambda: now[0], sleep=sleep)
        monkeypatch.setattr(gil, "time", clock)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(work).result()
        return len(yields)

    return count


def test_our_threads_yield_at_least_once_a_millisecond(count_yields):
    assert count_yields(is_behind=False) >= 100


def test_other_threads_and_a_worker_with_a_backlog_do_not(count_yields):
    assert count_yields() == count_yields(is_behind=True) == 0


def test_app_that_never_rests_does_not_starve_the_worker(count_yields):
    assert count_yields(is_behind=False, away_seconds=0.006) <= 21
