import time
from email.utils import formatdate

import pytest

from otel_attribution._internal.retries import TransientError, parse_retry_after, retrying


def waits_before_giving_up(error, **limits):
    def fail():
        raise error

    waits = []
    with pytest.raises(type(error)):
        retrying(first_wait_seconds=1, sleep=waits.append, **limits)(fail)
    return waits


def test_waits_double_up_to_the_longest_backoff():
    waits = waits_before_giving_up(TransientError("busy"), max_attempts=5, max_backoff_seconds=4)
    assert waits == pytest.approx([1, 2, 4, 4], rel=0.2)


def test_a_long_outage_keeps_the_longest_backoff():
    waits = waits_before_giving_up(TransientError("busy"), max_attempts=1100, max_backoff_seconds=4)
    assert waits[-1] == pytest.approx(4, rel=0.2)


def test_the_servers_wait_is_kept_unless_it_is_past_a_limit():
    error = TransientError("busy", 30)
    assert waits_before_giving_up(error, max_attempts=2) == [30]
    assert waits_before_giving_up(error, max_attempts=2, max_wait_seconds=29) == []
    assert waits_before_giving_up(error, max_attempts=2, timeout_seconds=29) == []


def test_other_errors_are_not_retried():
    assert waits_before_giving_up(ValueError(), max_attempts=5) == []


@pytest.mark.parametrize(
    ("value", "seconds"), [(" 7 ", 7), ("1.5", 1.5), ("-3", 0), ("nan", 0), ("soon", 0), ("", 0)]
)
def test_retry_after_as_a_number(value, seconds):
    assert parse_retry_after({"retry-after": value}) == seconds


def test_retry_after_as_a_date():
    assert 20 < parse_retry_after({"retry-after": formatdate(time.time() + 30, usegmt=True)}) <= 30
    assert parse_retry_after({"retry-after": formatdate(0, usegmt=True)}) == 0
