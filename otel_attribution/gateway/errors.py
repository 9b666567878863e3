"""Why a request is refused, and the status that OTLP gives to each reason."""

from enum import Enum
from typing import Self

from otel_attribution.otlp.client import MAX_RETRY_AFTER_SECONDS, Reply

# Five attempts then fill the 10 s for which the SDKs' exporters keep trying.
_RETRY_AFTER_SECONDS = 2.0


class Reason(Enum):
    """A label for metrics, and an HTTP status. Senders retry only the 503s."""

    BAD_DATA = "bad_data", 400
    UNAUTHENTICATED = "unauthenticated", 401
    TOO_SLOW = "too_slow", 503
    TOO_LARGE = "too_large", 413
    UNSUPPORTED = "unsupported", 415
    INTERNAL_ERROR = "internal_error", 500
    BACKEND = "backend", 502
    OVERLOAD = "overload", 503
    SPOOL = "spool", 503
    DRAINING = "draining", 503

    def __init__(self, label: str, status: int) -> None:
        self.label = label
        self.status = status


class RefusalError(Exception):
    """Nothing of the request was kept. The message goes to the sender, and holds no secret."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.status = reason.status
        self.retry_after_seconds = _RETRY_AFTER_SECONDS

    @classmethod
    def by_backend(cls, reply: Reply) -> Self:
        refusal = cls(Reason.BACKEND, f"the gateway's backend did not take it: {reply.problem}")
        if reply.status >= 400:
            refusal.status = reply.status
        refusal.retry_after_seconds = min(reply.retry_after_seconds, MAX_RETRY_AFTER_SECONDS)
        return refusal
