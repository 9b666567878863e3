"""A new span that carries a verdict which came after the blamed span was exported."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, TraceFlags, TraceState

from otel_attribution._internal.sdk import origin_of
from otel_attribution.exporters.attributes import Values
from otel_attribution.schemas.attributes import LATE_SPAN_NAME


def new_id_and_time() -> tuple[int, int]:
    # Not from `random`, whose sequence the app may have seeded. And now, not at the blamed span:
    # Tempo leaves spans older than 30 s out of its metrics.
    return int.from_bytes(os.urandom(8)) or 1, time.time_ns()


def stub_of(span: object) -> Callable[[str, Values], ReadableSpan]:
    """A function that makes late spans in this span's trace, and keeps none of its content."""
    return _Stub(*origin_of(span))


@dataclass(slots=True)
class _Stub:
    trace_id: int
    flags: int
    state: TraceState
    resource: Resource
    scope: InstrumentationScope | None

    def __call__(self, parent_id: str, added: Values) -> ReadableSpan:
        span_id, now_ns = new_id_and_time()
        context, parent = (
            SpanContext(self.trace_id, each, False, TraceFlags(self.flags), self.state)
            for each in (span_id, int(parent_id, 16))
        )
        return ReadableSpan(
            LATE_SPAN_NAME,
            context,
            parent,
            self.resource,
            added,
            instrumentation_scope=self.scope,
            start_time=now_ns,
            end_time=now_ns,
        )
