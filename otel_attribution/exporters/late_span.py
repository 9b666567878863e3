"""A new span that carries a verdict which came after the blamed span was exported."""

import os
import time
from collections.abc import Callable
from functools import partial

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, TraceFlags

from otel_attribution.exporters.attributes import Values
from otel_attribution.schemas.attributes import LATE_SPAN_NAME


def new_id_and_time() -> tuple[int, int]:
    # Not from `random`, whose sequence the app may have seeded. And now, not at the blamed span:
    # Tempo leaves spans older than 30 s out of its metrics.
    return int.from_bytes(os.urandom(8)) or 1, time.time_ns()


def stub_of(span: ReadableSpan) -> Callable[[str, Values], ReadableSpan]:
    """A function that makes late spans in this span's trace, and keeps none of its content."""
    return partial(_late_span, span.context, span.resource, span.instrumentation_scope)


def _late_span(
    other: SpanContext,
    resource: Resource,
    scope: InstrumentationScope | None,
    parent_id: str,
    added: Values,
) -> ReadableSpan:
    def context(span_id: int) -> SpanContext:
        flags = TraceFlags(other.trace_flags)
        return SpanContext(other.trace_id, span_id, False, flags, other.trace_state)

    span_id, now_ns = new_id_and_time()
    return ReadableSpan(
        LATE_SPAN_NAME,
        context(span_id),
        parent=context(int(parent_id, 16)),
        resource=resource,
        instrumentation_scope=scope,
        attributes=added,
        start_time=now_ns,
        end_time=now_ns,
    )
