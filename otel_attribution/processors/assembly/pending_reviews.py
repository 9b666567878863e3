"""Releasing spans with their verdicts: on time, after a review, or late."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic

from otel_attribution._internal.gil import pause
from otel_attribution.exporters.attributes import Values, root_attributes, span_attributes
from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.processors.assembly.host import Host, Limits
from otel_attribution.processors.assembly.trace_buffer import (
    EndedSpan,
    ExportedSpan,
    T,
    TraceBuffer,
)
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.report import Analysis

SKIPPED: Values = {names.TRACE_STATUS: "skipped"}

# A late span is worth sending if what was already said differs in one of these.
_STEP_VERDICT = (names.ROLE, names.CATEGORY)
_RUN_VERDICT = (names.ROOT_CAUSE_SPAN_ID, names.ROOT_CAUSE_CATEGORY, names.SOURCE)
_COUNTED_ONCE = (names.TRACE_SCORE, names.TRACE_ANOMALOUS, names.TRACE_STATUS)


@dataclass(slots=True)
class Finding:
    analysis: Analysis
    added: dict[str, Values]

    @classmethod
    def of(cls, analysis: Analysis) -> "Finding":
        return cls(analysis, span_attributes(analysis))

    @property
    def is_bad(self) -> bool:
        runs = self.analysis.trace.runs
        return self.analysis.report.anomalous or any(run.success is False for run in runs)


@dataclass(slots=True)
class _Review(Generic[T]):
    trace: TraceBuffer[T]
    finding: Finding
    give_up_at: float
    release_by: float = math.inf  # Set by a flush.
    announced: bool = False


def worse(first: Values, second: Values) -> Values:
    """Of two sets of root attributes, that of the worse run."""

    def badness(values: Values) -> tuple[object, object]:
        return values.get(names.TRACE_ANOMALOUS, False), values.get(names.TRACE_SCORE, -1.0)

    return second if badness(second) > badness(first) else first


class Verdicts(Generic[T]):
    def __init__(self, host: Host[T], limits: Limits, clock: Callable[[], float]) -> None:
        self._host = host
        self._limits = limits
        self._clock = clock
        self._reviews: dict[int, _Review[T]] = {}
        self._tickets = itertools.count()

    def release(
        self,
        trace: TraceBuffer[T],
        span_ids: Iterable[str],
        added: Mapping[str, Values],
        remember: bool = True,
    ) -> None:
        """Export those of the spans that are still held."""
        for span_id in [each for each in span_ids if each in trace.held]:
            arrival = trace.held.pop(span_id)
            pause()
            values = added.get(span_id, {})
            if span_id in trace.worst and worse(values, trace.worst[span_id]) is not values:
                values = values | trace.worst[span_id]
            if remember:
                trace.left[span_id] = ExportedSpan(self._host.stub(arrival.span), values)
            is_scored = names.SCORE in values or names.TRACE_SCORE in values
            self._send(
                trace, arrival, values, SpanOutcome.SCORED if is_scored else SpanOutcome.NOT_A_STEP
            )

    def skip(self, trace: TraceBuffer[T], span_ids: Iterable[str], fate: SpanOutcome) -> None:
        """Export those of the spans that are still held, unscored and marked."""
        for span_id in [each for each in span_ids if each in trace.held]:
            self._send(trace, trace.held.pop(span_id), SKIPPED, fate)

    def conclude(self, trace: TraceBuffer[T], finding: Finding) -> None:
        """Take over a trace, or a part of one, that no more spans will join."""
        ticket = next(self._tickets)
        if finding.is_bad and self._host.offer(finding.analysis, ticket):
            give_up_at = self._clock() + max(self._limits.review_seconds, self._limits.hold_seconds)
            self._reviews[ticket] = _Review(trace, finding, give_up_at)
        else:
            self._announce(trace, finding, remember=finding.is_bad)
            trace.grow(-trace.size_bytes)

    def reviewed(self, ticket: int, analysis: Analysis | None) -> None:
        """End a review; None keeps the model's verdict. A repeated or overdue reply is ignored."""
        review = self._reviews.pop(ticket, None)
        if review is None:
            return
        try:
            finding = Finding.of(analysis) if analysis else review.finding
        except Exception as error:
            self._host.failed("review", error)
            finding = review.finding
        if review.announced:
            self._send_late(review.trace, finding)
        else:
            self._announce(review.trace, finding)
        review.trace.grow(-review.trace.size_bytes)

    def advance(self) -> float:
        """Release the spans that can wait for their review no longer. Returns when to call next."""
        now, hold = self._clock(), self._limits.hold_seconds
        wake_at = math.inf
        for ticket, review in list(self._reviews.items()):
            if review.give_up_at <= now:
                self.reviewed(ticket, None)
                continue
            trace = review.trace
            if self._deadline(review) <= now:
                # Each span waits as long as it may, so the root, which ended last, waits longest.
                cutoff = math.inf if review.release_by <= now else now - hold * 0.9
                self.release(trace, trace.due(cutoff), review.finding.added)
            if not trace.held and not review.announced:
                review.announced = True
                self._announce(trace, review.finding)
            wake_at = min(wake_at, review.give_up_at, self._deadline(review))
        return wake_at

    def hurry(self, release_by: float) -> None:
        """Let no span that now waits for a review wait beyond this time."""
        for review in self._reviews.values():
            review.release_by = min(review.release_by, release_by)

    def is_hurrying(self, release_by: float) -> bool:
        """Whether a span that `hurry` was called for is still waiting."""
        reviews = self._reviews.values()
        return any(each.release_by <= release_by and not each.announced for each in reviews)

    def give_up_oldest(self) -> bool:
        """Free the memory of one review, if there is one."""
        if not self._reviews:
            return False
        self.reviewed(next(iter(self._reviews)), None)
        return True

    def _send(
        self, trace: TraceBuffer[T], arrival: EndedSpan[T], values: Values, fate: SpanOutcome
    ) -> None:
        for copy in arrival.copies:
            self._host.send(copy, values, fate)
            trace.grow(-copy.size_bytes)

    def _deadline(self, review: _Review[T]) -> float:
        if not review.trace.held:
            return math.inf
        return min(review.trace.held_since() + self._limits.hold_seconds, review.release_by)

    def _announce(self, trace: TraceBuffer[T], finding: Finding, remember: bool = True) -> None:
        self.release(trace, trace.held, finding.added, remember)
        self._send_late(trace, finding)
        if finding.analysis.trace.runs:
            self._host.observe(finding.analysis, trace.size_bytes)

    def _send_late(self, trace: TraceBuffer[T], finding: Finding) -> None:
        """For each run whose cause is not yet told on both the blamed span and the run's top."""
        report = finding.analysis.report
        for run in report.runs:
            if run.root_cause is None or not trace.left:
                continue
            blamed_id = run.root_cause.span_id
            blamed, top = trace.left.get(blamed_id), trace.left.get(run.span_id)
            values = finding.added.get(blamed_id, {}) | root_attributes(run, report)
            if _has_said(blamed, values, _STEP_VERDICT) and _has_said(top, values, _RUN_VERDICT):
                continue
            # Alerts count these, and the top span has been counted if it left flagged.
            is_counted = top is not None and top.added.get(names.TRACE_ANOMALOUS)
            late = {k: v for k, v in values.items() if not (is_counted and k in _COUNTED_ONCE)}
            stub = (blamed or next(iter(trace.left.values()))).stub
            self._host.send_late(stub, blamed_id, late)
            for span_id in (blamed_id, run.span_id):
                trace.left[span_id] = ExportedSpan(
                    trace.left.get(span_id, ExportedSpan(stub, {})).stub, values
                )


def _has_said(left: ExportedSpan[T] | None, values: Values, keys: Iterable[str]) -> bool:
    return left is not None and all(left.added.get(key) == values.get(key) for key in keys)
