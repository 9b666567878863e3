"""The outcome of every span, counted in metrics and a rate-limited log line."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from enum import Enum

from opentelemetry.metrics import MeterProvider, get_meter

from otel_attribution._internal.errors import SignalError, type_and_place

LOG_INTERVAL_SECONDS = 60.0

_logger = logging.getLogger("otel_attribution")


class SpanOutcome(Enum):
    """What became of a span: its outcome and the reason."""

    SCORED = "scored", "analyzed"
    ALREADY_SCORED = "scored", "already_scored"
    NOT_A_STEP = "unscored", "not_a_step"
    OVERLOAD = "unscored", "overload"
    ERROR = "unscored", "internal_error"
    MEMORY_FULL = "dropped", "memory_full"
    EXPORT_FAILED = "dropped", "export_failed"
    UNENCODABLE = "dropped", "unencodable"
    SHUTDOWN = "dropped", "shutdown"

    def __init__(self, outcome: str, reason: str) -> None:
        self.outcome = outcome
        self.reason = reason


_ADVICE = {
    SpanOutcome.OVERLOAD: "spans came faster than they could be scored or sent",
    SpanOutcome.ERROR: "please report this as a bug",
    SpanOutcome.MEMORY_FULL: "check the backend, or raise max_memory_bytes",
    SpanOutcome.EXPORT_FAILED: "check the backend and its limit on the size of a request",
    SpanOutcome.UNENCODABLE: "OTLP cannot express them; check their ids, kind, scope and resource",
    SpanOutcome.SHUTDOWN: "they ended after shutdown, or it timed out",
}


class Health:
    """Any thread may count. Only `publish` calls out, so the app's threads avoid it."""

    def __init__(
        self,
        meter_provider: MeterProvider | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        meter = get_meter("otel_attribution", meter_provider=meter_provider)
        self._span_counter = meter.create_counter(
            "attribution.processor.spans", "{span}", "Ended spans, by outcome and reason."
        )
        self._error_counter = meter.create_counter(
            "attribution.processor.errors", "{error}", "Exceptions that were contained, by stage."
        )
        self._memory_counter = meter.create_up_down_counter(
            "attribution.processor.memory", "By", "Estimated size of all that is queued or held."
        )
        self._clock = clock
        self._publishers: set[int] = set()
        # Guards all below. Re-entrant, because the garbage collector can end a span anywhere.
        self._lock = threading.RLock()
        self._spans = dict.fromkeys(SpanOutcome, 0)
        self._errors: Counter[str] = Counter()
        self._last_errors: dict[str, str] = {}
        self._closed_after = math.inf  # This many spans had ended when `close` was called.
        self._published: Counter[SpanOutcome | str] = Counter()
        self._published_bytes = 0
        self._logged: Counter[SpanOutcome | str] = Counter()
        self._logged_at = -math.inf

    @property
    def spans(self) -> dict[SpanOutcome, int]:
        return self._spans.copy()

    @property
    def dropped(self) -> int:
        return sum(count for each, count in self.spans.items() if each.outcome == "dropped")

    def count(self, outcome: SpanOutcome, spans: int = 1) -> None:
        with self._lock:
            if self._closed_after == math.inf:
                self._spans[outcome] += spans

    def count_late(self, number: int) -> None:
        """Count a span that ended during or after shutdown, unless `close` counts it."""
        with self._lock:
            if number > self._closed_after:
                self._spans[SpanOutcome.SHUTDOWN] += 1

    def failed(self, stage: str, error: BaseException) -> None:
        with self._lock:
            self._errors[stage] += 1
            is_ours = isinstance(error, SignalError)
            self._last_errors[stage] = str(error) if is_ours else type_and_place(error)

    def close(self, numbers: Iterator[int]) -> int:
        """Count as dropped the spans with no outcome yet, whatever a hung thread reports later.

        `numbers` has given one to each span as it ended, from 0. Returns how many that was.
        """
        with self._lock:
            counted = sum(self.spans.values())
            self._closed_after = ended = next(numbers)
            unknown = max(0, ended - counted)
            self._spans[SpanOutcome.SHUTDOWN] += unknown
            self._logged_at = -math.inf
        return unknown

    def publish(self, memory_bytes: int | None = None) -> None:
        """Bring the metrics up to date, and log what was given up if a line is due."""
        thread = threading.get_ident()
        if thread not in self._publishers:  # A finalizer must not re-enter the metrics' locks.
            self._publishers.add(thread)
            try:
                self._publish(memory_bytes)
            finally:
                self._publishers.discard(thread)

    def _publish(self, memory_bytes: int | None) -> None:
        with self._lock:
            totals: Counter[SpanOutcome | str] = Counter(dict(self._errors))
            totals.update(self.spans)
            increases, self._published = totals - self._published, totals
            growth = 0 if memory_bytes is None else memory_bytes - self._published_bytes
            self._published_bytes += growth
            line = self._due_line(totals)
        try:
            if line:
                _logger.warning("%s", line)
            self._record(increases, growth)
        except Exception as error:
            self.failed("metrics", error)

    def _due_line(self, totals: Counter[SpanOutcome | str]) -> str:
        if self._clock() < self._logged_at + LOG_INTERVAL_SECONDS:
            return ""
        parts = [
            f"{count} {key.outcome} spans ({key.reason}: {_ADVICE[key]})"
            if isinstance(key, SpanOutcome)
            else f"{count} errors in {key} ({self._last_errors[key]})"
            for key, count in (totals - self._logged).items()
            if isinstance(key, str) or key in _ADVICE
        ]
        if not parts:
            return ""
        self._logged, self._logged_at = totals, self._clock()
        return "otel-attribution: " + "; ".join(parts)

    def _record(self, increases: Mapping[SpanOutcome | str, int], growth_bytes: int) -> None:
        for key, count in increases.items():
            if isinstance(key, SpanOutcome):
                self._span_counter.add(count, {"outcome": key.outcome, "reason": key.reason})
            else:
                self._error_counter.add(count, {"stage": key})
        if growth_bytes:
            self._memory_counter.add(growth_bytes)
