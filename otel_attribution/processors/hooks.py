"""All that runs on the app's thread for each span, where every call adds 1 or 2% to its cost."""

import logging
import os
from contextlib import suppress

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import TraceFlags

from otel_attribution._internal.sdk import context_of
from otel_attribution.exporters.span_size import SPAN_BYTES, span_bytes
from otel_attribution.processors.memory_budget import MESSAGE_BYTES
from otel_attribution.processors.pipeline import Pipeline
from otel_attribution.processors.provider_inspection import warn_if_sent_twice

_SAMPLED = TraceFlags.SAMPLED

_logger = logging.getLogger("otel_attribution")


class Hooks(SpanProcessor):
    """Posts starts and ends to this process's pipeline, with no lock. It never raises."""

    # By process id, because servers such as uWSGI fork without running Python's hooks.
    _pipelines: dict[int, Pipeline]
    _has_warned = _has_checked_provider = False

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        try:
            pipeline = self._pipelines.get(os.getpid()) or self._start_in_child()
            if pipeline is None:
                return
            if pipeline.queue.posted < pipeline.credit or pipeline.fits(0):
                pipeline.queue.put(span, MESSAGE_BYTES)
            if not self._has_checked_provider:
                self._check_provider(span)
        except Exception as error:
            self._warn_once(error)

    def on_end(self, span: ReadableSpan) -> None:
        try:
            pipeline = self._pipelines.get(os.getpid()) or self._start_in_child()
            try:  # A context is a tuple, and each property is a call.
                flags = context_of(span)[3]
            except (AttributeError, TypeError):
                flags = span.context.trace_flags
            if pipeline is None or not flags & _SAMPLED:
                return
            number = next(pipeline.ended)
            try:
                size = span_bytes(span)
            except Exception as error:
                pipeline.health.failed("read", error)
                size = SPAN_BYTES
            has_credit = pipeline.queue.posted + size < pipeline.credit and not pipeline.is_closed
            if has_credit or pipeline.fits(size):
                pipeline.queue.put((span, pipeline.clock(), size), size + MESSAGE_BYTES)
            else:
                pipeline.refuse(span, number)
        except Exception as error:
            self._warn_once(error)

    def _start_in_child(self) -> Pipeline | None:
        """The pipeline for a process that has none yet, if it is to have one."""
        return None

    def _check_provider(self, owner: object) -> None:
        """At the first span, when the app has added all its processors."""
        if not self._has_checked_provider:
            self._has_checked_provider = True
            with suppress(Exception):  # Others' processors may do anything when asked.
                warn_if_sent_twice(self, owner)

    def _warn_once(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            _logger.warning(
                "otel-attribution: %s in a hook; spans may be lost", type(error).__name__
            )
