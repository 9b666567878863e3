"""The outcome of every span, counted in metrics and a rate-limited log line."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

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


class Overload(Enum):
    """Why scoring is skipped."""

    SCORING = "spans came faster than they could be scored; sample them, or use the gateway"
    BACKEND = "spans came faster than the backend took them; check it, or raise max_memory_bytes"
    MEMORY = "unfinished runs and waiting files filled the memory; raise max_memory_bytes"
    SHUTDOWN = "too little of the shutdown's timeout was left to score them"


class Omission(NamedTuple):
    """Where something of a trace is missing: an observer's name, or `EARLY_STEPS`."""

    output: str


EARLY_STEPS = "early_steps"
_Key = SpanOutcome | Omission | str  # A string is the stage of an error.

_ADVICE = {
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
        self._omission_counter = meter.create_counter(
            "attribution.processor.omitted", "{trace}", "Traces left out of an output under load."
        )
        self._memory_counter = meter.create_up_down_counter(
            "attribution.processor.memory", "By", "Estimated size of all that is queued or held."
        )
        self.overload = Overload.SCORING  # The latest cause.
        self._clock = clock
        self._publishers: set[int] = set()
        # Guards all below. Re-entrant, because the garbage collector can end a span anywhere.
        self._lock = threading.RLock()
        self._spans = dict.fromkeys(SpanOutcome, 0)
        self._errors: Counter[str] = Counter()
        self._omissions: Counter[_Key] = Counter()
        self._omitted_alerts = 0
        self._last_errors: dict[str, str] = {}
        self._closed_after = math.inf  # This many spans had ended when `close` was called.
        self._published: Counter[_Key] = Counter()
        self._published_bytes = 0
        self._logged: Counter[_Key] = Counter()
        self._logged_at = -math.inf

    @property
    def spans(self) -> dict[SpanOutcome, int]:
        return self._spans.copy()

    @property
    def lost(self) -> int:
        """The spans and alerts whose loss a flush reports."""
        spans = sum(count for each, count in self.spans.items() if each.outcome == "dropped")
        return spans + self._omitted_alerts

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

    def omit(self, output: str, *, is_alert: bool = False) -> None:
        with self._lock:
            self._omissions[Omission(output)] += 1
            if is_alert:
                self._omitted_alerts += 1
                self.failed("observer", OverflowError())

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
            totals: Counter[_Key] = Counter(dict(self._errors))
            totals.update(dict(self._omissions))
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

    def _due_line(self, totals: Counter[_Key]) -> str:
        if self._clock() < self._logged_at + LOG_INTERVAL_SECONDS:
            return ""
        described = (self._describe(*each) for each in (totals - self._logged).items())
        parts = list(filter(None, described))
        if not parts:
            return ""
        self._logged, self._logged_at = totals, self._clock()
        return "otel-attribution: " + "; ".join(parts)

    def _describe(self, key: _Key, count: int) -> str | None:
        if isinstance(key, str):
            return f"{count} errors in {key} ({self._last_errors[key]})"
        if isinstance(key, SpanOutcome):
            advice = self.overload.value if key is SpanOutcome.OVERLOAD else _ADVICE.get(key)
            return advice and f"{count} {key.outcome} spans ({key.reason}: {advice})"
        if key.output == EARLY_STEPS:
            return (
                f"{count} unfinished traces lost steps from their analysis, so their verdicts are "
                "partial (they did not fit in memory; raise max_memory_bytes)"
            )
        return f"{count} traces were left out of {key.output} (it could not keep up)"

    def _record(self, increases: Mapping[_Key, int], growth_bytes: int) -> None:
        for key, count in increases.items():
            if isinstance(key, SpanOutcome):
                self._span_counter.add(count, {"outcome": key.outcome, "reason": key.reason})
            elif isinstance(key, Omission):
                self._omission_counter.add(count, {"output": key.output})
            else:
                self._error_counter.add(count, {"stage": key})
        if growth_bytes:
            self._memory_counter.add(growth_bytes)
