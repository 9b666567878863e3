"""Send a command's spans in requests of bounded size, and raise if any did not arrive."""

import time
from collections.abc import Callable, Iterator, Sequence

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.retries import TransientError, retrying
from otel_attribution.otlp import client, spans_to_proto
from otel_attribution.schemas.span import Span

# nginx's default limit, and a quarter of gRPC's, which a Collector may use for its next hop.
MAX_REQUEST_BYTES = 2**20
# After a timeout the spans may have arrived, and a span sent twice shows twice.
_NOT_RETRIED = (client.NetworkFailure.TIMEOUT, client.NetworkFailure.TLS)


class OtlpSender:
    """`add` spans, then `flush`. Either raises `AttributionError` on failure. For one thread."""

    def __init__(
        self,
        url: str,
        max_request_bytes: int = MAX_REQUEST_BYTES,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._client = client.OtlpClient(url)
        self.sent_spans = 0
        self._max_bytes = max_request_bytes
        self._with_retries = retrying(
            first_wait_seconds=0.5,
            max_attempts=5,
            max_wait_seconds=client.MAX_RETRY_AFTER_SECONDS,
            sleep=sleep,
        )
        self._body = bytearray()
        self._body_spans = self._rejected_spans = 0
        self._rejection = ""

    @property
    def shown_url(self) -> str:
        return self._client.shown_url

    def add(self, spans: Sequence[Span]) -> None:
        """Queue spans, sending whenever a request is full. An oversized span goes alone."""
        for request, count in self._requests(spans):
            if len(self._body) + len(request) > self._max_bytes:
                self._send_body()
            self._body += request
            self._body_spans += count

    def flush(self) -> None:
        self._send_body()
        rejected, self._rejected_spans = self._rejected_spans, 0
        if rejected:
            raise AttributionError(
                f"{self.shown_url} rejected {rejected} of the spans: {self._rejection}"
            )

    def close(self) -> None:
        self._client.close()

    def _requests(self, spans: Sequence[Span]) -> Iterator[tuple[bytes, int]]:
        encoded = spans_to_proto(spans)
        if len(encoded) <= self._max_bytes or len(spans) == 1:
            yield encoded, len(spans)
            return
        size = max(len(spans) // (len(encoded) // self._max_bytes + 1), 1)
        for start in range(0, len(spans), size):
            yield from self._requests(spans[start : start + size])

    def _send_body(self) -> None:
        body, count = bytes(self._body), self._body_spans
        self._body, self._body_spans = bytearray(), 0
        if not count:
            return
        try:
            rejected, reason = self._with_retries(self._post, body).rejected(count)
        except (AttributionError, TransientError) as error:
            progress = f" ({self.sent_spans} spans had been sent)" if self.sent_spans else ""
            raise AttributionError(f"cannot send to {self.shown_url}: {error}{progress}") from None
        self.sent_spans += count - rejected
        if rejected:
            self._rejected_spans += rejected
            self._rejection = reason

    def _post(self, body: bytes) -> client.Reply:
        reply = self._client.post(body)
        if reply.status in client.RETRYABLE and reply.network_failure not in _NOT_RETRIED:
            raise TransientError(reply.problem, reply.retry_after_seconds)
        if reply.problem:
            raise AttributionError(reply.problem)
        return reply
