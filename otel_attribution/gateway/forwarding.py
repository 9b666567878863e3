"""The pipeline's exporter. It retries for as long as it takes, and the memory cap does the rest."""

import threading
import time
from http import HTTPStatus

from otel_attribution._internal.retries import TransientError, retrying
from otel_attribution.exporters.attaching import Outgoing
from otel_attribution.exporters.health import Health
from otel_attribution.gateway.spool import Spool
from otel_attribution.gateway.telemetry import Telemetry
from otel_attribution.gateway.wire import WireSpan, join_request
from otel_attribution.otlp.client import MAX_RETRY_AFTER_SECONDS, RETRYABLE, OtlpClient, Reply

_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 5.0
_DRAINING_WAIT_SECONDS = 0.5
_ADDED_BYTES = 150  # For each of our attributes, of which few hold a sentence.


class Forwarder:
    """The gateway's `Exporter`. Only `export` blocks, until the backend answers."""

    may_resend = False  # It halves a batch that is too large, and OTLP forbids other retries.

    def __init__(
        self, client: OtlpClient, telemetry: Telemetry, spool: Spool | None = None
    ) -> None:
        self.is_failing = False
        self.delivered_spans = self.rejected_spans = 0
        self._client = client
        self._telemetry = telemetry
        self._spool = spool
        self._draining = threading.Event()
        self._is_abandoned = False
        self._with_retries = retrying(
            first_wait_seconds=_FIRST_WAIT_SECONDS,
            max_backoff_seconds=_LONGEST_WAIT_SECONDS,
            sleep=self._sleep,
        )

    def wire_bytes(self, span: Outgoing) -> int:
        received: WireSpan = span.span
        return received.size_bytes + _ADDED_BYTES * len(span.added)

    def export(self, batch: list[Outgoing], health: Health) -> bool:
        return self._deliver([each.span.with_values(each.added) for each in batch]) > 0

    def force_flush(self, timeout_seconds: float) -> bool:
        return True

    def shutdown(self, timeout_seconds: float) -> None:
        """See `abandon`, which is called once the pipeline has counted its spans."""

    def abandon(self) -> None:
        """Make no further attempt."""
        self._is_abandoned = True

    def shorten_backoff(self) -> None:
        """Time is running out, so wait less between attempts."""
        self._draining.set()

    def _deliver(self, spans: list[WireSpan]) -> int:
        """How many of the spans the backend accepted."""
        reply = self._with_retries(self._post, join_request(spans))
        if reply is None:
            return 0
        if reply.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and len(spans) > 1:
            half = len(spans) // 2
            return self._deliver(spans[:half]) + self._deliver(spans[half:])
        if self._spool:
            self._spool.remove(spans)
        self.is_failing = bool(reply.problem)
        count, reason = reply.rejected(len(spans))
        self.rejected_spans += count
        self.delivered_spans += len(spans) - count
        self._telemetry.spans.add(len(spans) - count, {"outcome": "delivered"})
        self._telemetry.spans.add(count, {"outcome": "rejected"})
        if count:
            line = f"{self._client.shown_url} rejected {count} spans: {reason}"
            self._telemetry.warn("rejected", line)
        return len(spans) - count

    def _post(self, body: bytes) -> Reply | None:
        if self._is_abandoned:
            return None
        reply = self._client.post(body)
        if reply.status not in RETRYABLE:
            return reply
        self.is_failing = True
        self._telemetry.retries.add(1)
        self._telemetry.warn("retry", f"retrying {self._client.shown_url}: {reply.problem}")
        raise TransientError(reply.problem, reply.retry_after_seconds)

    def _sleep(self, seconds: float) -> None:
        if self._draining.is_set():
            time.sleep(_DRAINING_WAIT_SECONDS)
        else:
            self._draining.wait(min(seconds, MAX_RETRY_AFTER_SECONDS))
