"""A new span that carries a verdict which came after the blamed span was exported."""

import os
import time
from collections.abc import Callable

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, TraceFlags

from otel_attribution.exporters.attributes import Values
from otel_attribution.schemas.attributes import LATE_SPAN_NAME


def new_id_and_time() -> tuple[int, int]:
    # Not from `random`, whose sequence the app may have seeded. And now, not at the blamed span:
    # Tempo leaves spans older than 30 s out of its metrics.
    return int.from_bytes(os.urandom(8)) or 1, time.time_ns()


def stub_of(span: ReadableSpan) -> Callable[[str, Values], ReadableSpan]:
    """A function that makes late spans in this span's trace, and keeps none of its content."""
    origin, resource, scope = span.context, span.resource, span.instrumentation_scope

    def late_span(parent_id: str, added: Values) -> ReadableSpan:
        flags = TraceFlags(origin.trace_flags)
        span_id, now_ns = new_id_and_time()
        context, parent = (
            SpanContext(origin.trace_id, each, False, flags, origin.trace_state)
            for each in (span_id, int(parent_id, 16))
        )
        return ReadableSpan(
            LATE_SPAN_NAME,
            context,
            parent,
            resource,
            added,
            instrumentation_scope=scope,
            start_time=now_ns,
            end_time=now_ns,
        )

    return late_span
