"""Retrying a request: exponential backoff with jitter, and never sooner than the server asks."""

import math
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from tenacity import RetryCallState, Retrying, retry_if_exception_type


class TransientError(Exception):
    """A failure that a later attempt may not meet. No other exception is retried."""

    def __init__(self, message: str, retry_after_seconds: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


def parse_retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a `retry-after` header asks for, as a number or a date. 0 without one."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return 0.0


def retrying(
    *,
    first_wait_seconds: float,
    max_backoff_seconds: float = math.inf,
    max_attempts: float = math.inf,
    max_wait_seconds: float = math.inf,
    timeout_seconds: float = math.inf,
    sleep: Callable[[float], None] = time.sleep,
) -> Retrying:
    """`retrying(...)(function, *args)` calls the function until it raises no `TransientError`.

    The last error is raised after `max_attempts`, or in place of a wait that is longer than
    `max_wait_seconds` or would end after `timeout_seconds`.
    """

    def wait(state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, TransientError)
        doublings = min(state.attempt_number - 1, 64)  # A long outage would overflow a float.
        backoff = min(first_wait_seconds * 2.0**doublings, max_backoff_seconds)
        return max(error.retry_after_seconds, backoff * random.uniform(0.8, 1.2))

    def stop(state: RetryCallState) -> bool:
        return (
            state.attempt_number >= max_attempts
            or state.upcoming_sleep > max_wait_seconds
            or (state.seconds_since_start or 0) + state.upcoming_sleep >= timeout_seconds
        )

    return Retrying(sleep, stop, wait, retry_if_exception_type(TransientError), reraise=True)
