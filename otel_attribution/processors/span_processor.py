"""The span processor that users install."""

import os
from functools import partial

from opentelemetry.metrics import MeterProvider

from otel_attribution._internal.sdk import pack
from otel_attribution.exporters.attaching import AttachingExporter
from otel_attribution.exporters.fork_safety import (
    ExporterSource,
    exporter_after_fork,
    make_exporter,
)
from otel_attribution.exporters.late_span import stub_of
from otel_attribution.ingest.sdk import from_sdk, has_error, ids_of, is_feedback
from otel_attribution.processors import shutdown_hooks
from otel_attribution.processors.assembly.host import SpanFormat
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.processors.factory import OnAnomaly, PipelineFactory
from otel_attribution.processors.hooks import Hooks
from otel_attribution.processors.pipeline import DEFAULT_TIMEOUT_MILLIS, Pipeline
from otel_attribution.schemas.settings import Settings

SDK_FORMAT = SpanFormat(ids_of, from_sdk, stub_of, has_error, pack, is_feedback)
# Docker kills a process 10 s after SIGTERM, and the app needs some of that.
_SIGTERM_TIMEOUT_MILLIS = 5_000


class AttributionSpanProcessor(Hooks):
    """Use in place of `BatchSpanProcessor`: it exports each span once, with its step's score.

    Bad configuration raises `AttributionError` here. After that, nothing raises into the app.
    A setting that is not given is read from its variable, such as `OTEL_ATTRIBUTION_MODEL`.

    Args:
        exporter: Any `SpanExporter`, or a function that makes one, called again after a fork.
        model: A bundle's folder. The default is the bundled model.
        model_optional: Use the bundled model until that folder holds a sound bundle.
        reload_seconds: How often to look there for a new bundle. The default is 2, and 0 is never.
        data_dir: Record runs in its folder `runs`, and use the bundle in `model` once there is one.
        rules: A TOML file that mutes signals and declares what tools do.
        plugins: Modules or .py files that register signals and dialects, with commas between.
        max_hold_seconds: The longest that an ended span waits for its trace. The default is 20.
        max_memory_bytes: The cap on all that is queued or held. The default is 256 MiB.
        flush_on_sigterm: Flush for up to 5 s before SIGTERM takes its usual course.
        judge: A litellm model that reviews flagged runs. Needs the `judge` extra.
        judge_traces_per_minute: The most that one process sends to the judge. The default is 10.
        judge_timeout_seconds: For all of one trace's calls. The default is 60.
        judge_dollars_per_day: What one process may spend on the judge. The default is 5.
        judge_quotes: Allow the judge's own words, which may quote a prompt, on spans.
        episode_file: Append a failure episode here for each failed or flagged run.
        episode_text: Include redacted prompt text in those episodes.
        record_file: Append every run here, redacted, for `train` and `calibrate`.
        on_anomaly: Called with the `Report` of each flagged trace, on a thread of ours.
        meter_provider: Where our metrics go. The default is the global one.
    """

    _span_source = SpanSource.PROCESSOR

    def __init__(
        self,
        exporter: ExporterSource,
        *,
        model: str | os.PathLike[str] | None = None,
        model_optional: bool | None = None,
        reload_seconds: float | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        rules: str | os.PathLike[str] | None = None,
        plugins: str | None = None,
        max_hold_seconds: float | None = None,
        max_memory_bytes: int | None = None,
        flush_on_sigterm: bool | None = None,
        judge: str | None = None,
        judge_traces_per_minute: int | None = None,
        judge_timeout_seconds: float | None = None,
        judge_dollars_per_day: float | None = None,
        judge_quotes: bool | None = None,
        episode_file: str | os.PathLike[str] | None = None,
        episode_text: bool | None = None,
        record_file: str | os.PathLike[str] | None = None,
        on_anomaly: OnAnomaly | None = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        arguments = locals()
        settings = Settings.resolve({name: arguments[name] for name in Settings.model_fields})
        self._factory = PipelineFactory(settings, self._span_source, meter_provider, on_anomaly)
        self._exporter_source = exporter
        self._exit_deadline: float | None = None
        self._is_shut_down = False
        first = self._first_exporter = make_exporter(exporter)
        if settings.flush_on_sigterm:
            shutdown_hooks.at_sigterm(self._flush_at_sigterm)
        pipeline = self._factory.pipeline(AttachingExporter(lambda: first), SDK_FORMAT)
        self._pipelines = {os.getpid(): pipeline}
        # Never freed: a child that closed its parent's channel or model could hang.
        self._inherited: list[Pipeline] = []
        shutdown_hooks.after_fork(self._forget_parents_pipeline)
        self._cancel_exit_flush = shutdown_hooks.at_exit(self._flush_at_exit)
        pipeline.start()

    def force_flush(self, timeout_millis: float | None = DEFAULT_TIMEOUT_MILLIS) -> bool:
        """Export every span that has ended, scoring unfinished runs on what is known so far.

        Returns False if the time ran out, or if a span or alert was dropped since the last flush.
        """
        try:
            pipeline = self._pipelines.get(os.getpid())  # None in a child that made no span.
            return pipeline is None or pipeline.force_flush(timeout_millis)
        except Exception as error:
            self._warn_once(error)
            return False

    def shutdown(  # type: ignore[override]
        self, timeout_millis: float | None = DEFAULT_TIMEOUT_MILLIS
    ) -> bool:
        """Flush, then stop for good and shut the exporter down. Returns as `force_flush` does."""
        try:
            self._is_shut_down = True
            self._cancel_exit_flush()
            pipeline = self._pipelines.get(os.getpid())
            if pipeline and self._exit_deadline:  # A hung backend delays the exit once, not twice.
                timeout_millis = max(0.0, self._exit_deadline - pipeline.clock()) * 1000
            return pipeline is None or pipeline.shutdown(timeout_millis)
        except Exception as error:
            self._warn_once(error)
            return False

    def _start_in_child(self) -> Pipeline | None:
        """At a child's first span, not at the fork: gevent may patch in between."""
        if self._is_shut_down:
            return None
        exporter = AttachingExporter(partial(exporter_after_fork, self._exporter_source))
        candidate = self._factory.pipeline(exporter, SDK_FORMAT, forked=True)
        pipeline = self._pipelines.setdefault(os.getpid(), candidate)  # Atomic.
        if pipeline is candidate:
            pipeline.start()
        return pipeline

    def _forget_parents_pipeline(self) -> None:
        """The parent exports its own spans, and one day its process id may be a descendant's."""
        self._inherited.extend(self._pipelines.values())
        self._pipelines.clear()

    def _flush_at_exit(self) -> None:
        if pipeline := self._pipelines.get(os.getpid()):
            now = pipeline.clock()
            self._exit_deadline = self._exit_deadline or now + DEFAULT_TIMEOUT_MILLIS / 1000
            self.force_flush((self._exit_deadline - now) * 1000)

    def _flush_at_sigterm(self) -> None:
        self.force_flush(_SIGTERM_TIMEOUT_MILLIS)
