"""The flagged traces that wait for a judge: those IN_REVIEW or REVIEW_OVERDUE."""

import math
from dataclasses import dataclass

from otel_attribution.processors.assembly import output
from otel_attribution.processors.assembly import release_policy as policy
from otel_attribution.processors.assembly.batch_scorer import ScoreResult
from otel_attribution.processors.assembly.host import Clock, Host
from otel_attribution.processors.assembly.states import TraceState
from otel_attribution.processors.assembly.trace_buffer import TraceBuffer
from otel_attribution.schemas.report import Analysis


@dataclass(slots=True)
class _Review:
    trace: TraceBuffer
    result: ScoreResult  # The model's.
    expires_at: float
    flush_at: float = math.inf


class PendingReviews:
    def __init__(self, host: Host, limits: policy.Limits, clock: Clock) -> None:
        self._host = host
        self._limits = limits
        self._clock = clock
        self._reviews: dict[object, _Review] = {}  # By ticket, oldest first.

    def request(self, trace: TraceBuffer, result: ScoreResult) -> bool:
        """Take the trace over, if the judge accepts it."""
        if not self._host.request_review(result.analysis, ticket := object()):
            return False
        seconds = max(policy.REVIEW_SECONDS, self._limits.hold_seconds)
        self._reviews[ticket] = _Review(trace, result, self._clock() + seconds)
        trace.move_to(TraceState.IN_REVIEW)
        return True

    def finish(self, ticket: object, analysis: Analysis | None) -> None:
        """None keeps the model's verdict. A repeated or expired reply is ignored."""
        if (review := self._reviews.pop(ticket, None)) is None:
            return
        trace, result = review.trace, review.result
        try:
            result = ScoreResult.of(analysis) if analysis else result
        except Exception as error:
            self._host.failed("review", error)
        if trace.state is TraceState.IN_REVIEW:
            output.report(self._host, trace, result)
        else:
            output.export_late(self._host, trace, result)
        trace.move_to(TraceState.CLOSED)

    def cancel_oldest(self) -> bool:
        if ticket := next(iter(self._reviews), None):
            self.finish(ticket, None)
        return ticket is not None

    def advance(self) -> float:
        """Export the spans that can wait no longer. Returns when to call again."""
        now, wake_at = self._clock(), math.inf
        for ticket, review in list(self._reviews.items()):
            trace = review.trace
            if review.expires_at <= now:
                self.finish(ticket, None)
                continue
            due = policy.release_unreviewed_spans(trace, now, self._limits)
            output.export(self._host, trace, due, review.result.added)
            if trace.state is TraceState.IN_REVIEW and (review.flush_at <= now or not trace.held):
                output.report(self._host, trace, review.result)
                trace.move_to(TraceState.REVIEW_OVERDUE)
            wake_at = min(wake_at, review.expires_at)
            if trace.state is TraceState.IN_REVIEW:
                wake_at = min(wake_at, review.flush_at, policy.hold_deadline(trace, self._limits))
        return wake_at

    def flush_by(self, deadline: float) -> None:
        """Let no span that now waits for a review wait beyond this time."""
        for review in self._reviews.values():
            review.flush_at = min(review.flush_at, deadline)

    def is_flushed(self, deadline: float) -> bool:
        waiting = (r for r in self._reviews.values() if r.trace.state is TraceState.IN_REVIEW)
        return all(review.flush_at > deadline for review in waiting)
