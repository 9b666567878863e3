"""From settings to a pipeline with its judge and observers, for the processor and the gateway."""

import inspect
import logging
from collections.abc import Callable

from opentelemetry.metrics import MeterProvider

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.plugins import load_plugins
from otel_attribution._internal.rotating_file import LineFile
from otel_attribution.exporters.drift import DriftWatch
from otel_attribution.exporters.evaluation_events import EvaluationEvents
from otel_attribution.exporters.metrics import RunMetrics
from otel_attribution.processors.assembly.batch_scorer import is_failure
from otel_attribution.processors.assembly.host import SpanFormat
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.processors.observers import Delivery, Observer
from otel_attribution.processors.pipeline import Pipeline
from otel_attribution.processors.reloading import ReloadingAnalyzer
from otel_attribution.processors.sender import Exporter
from otel_attribution.processors.worker import AsyncJudge
from otel_attribution.schemas.report import Report
from otel_attribution.schemas.settings import Settings
from otel_attribution.scoring.rules_file import load_rules

OnAnomaly = Callable[[Report], object]

_logger = logging.getLogger("otel_attribution")


class PipelineFactory:
    """What is checked and made once, before any fork. It holds no thread and no open file."""

    def __init__(
        self,
        settings: Settings,
        source: SpanSource,
        meter_provider: MeterProvider | None = None,
        on_anomaly: OnAnomaly | None = None,
    ) -> None:
        load_plugins(settings.plugins.split(","))
        rules = load_rules(settings.rules)
        self._analyzer = analyzer = ReloadingAnalyzer(
            settings.model, rules, settings.model_optional
        )
        self._settings = settings
        self._source = source
        self._meter_provider = meter_provider
        files = _files(analyzer, settings)
        callbacks = [] if on_anomaly is None else [_alerter(on_anomaly)]
        metrics = RunMetrics(DriftWatch(analyzer.current.bundle.manifest), meter_provider)
        analyzer.on_swap = lambda new: metrics.watch_with(DriftWatch(new.bundle.manifest))
        events = EvaluationEvents()
        self._observers = [
            Observer("metrics", Delivery.INLINE, metrics),
            Observer("evaluation_events", Delivery.ALERT, events, events.wants),
            *callbacks,
            *files,
        ]

    def pipeline(self, exporter: Exporter, format: SpanFormat, *, forked: bool = False) -> Pipeline:
        """One process's pipeline, not yet started."""
        if forked:
            self._analyzer.keep_inherited()
        return Pipeline(
            exporter,
            format,
            self._analyzer.analyze,
            self._settings,
            observers=self._observers,
            judge=self._judge(forked),
            reloading=self._analyzer,
            meter_provider=self._meter_provider,
            source=self._source,
        )

    def _judge(self, forked: bool) -> AsyncJudge | None:
        settings, graph = self._settings, self._analyzer.current.graph
        if settings.judge is None:
            return None
        try:
            from otel_attribution.processors.live_judge import LiveJudge

            return LiveJudge.of(settings.judge, settings, graph, self._meter_provider)
        except Exception as error:
            if not forked:  # A child is already serving, and must not lose spans for want of one.
                raise
            kind = type(error).__name__
            _logger.warning("otel-attribution: %s after a fork; this process has no judge", kind)
            return None


def _files(analyzer: ReloadingAnalyzer, settings: Settings) -> list[Observer]:
    episodes = settings.episode_file and LineFile(settings.episode_file)
    runs = settings.record_file and LineFile(settings.record_file)
    if episodes and runs and episodes.path == runs.path:
        raise AttributionError("episode_file and record_file are the same; give each its own file")
    # Imported on demand: most apps write neither, and should not pay for them at start-up.
    observers: list[Observer] = []
    if episodes:
        from otel_attribution.exporters.episode_file import EpisodeWriter

        writer = EpisodeWriter(
            episodes, lambda: analyzer.current.bundle.extractor.vae, settings.episode_text
        )
        observers.append(Observer("episode_file", Delivery.FILE, writer, is_failure))
    if runs:
        from otel_attribution.exporters.recording import RunRecorder, is_recorded

        observers.append(Observer("record_file", Delivery.FILE, RunRecorder(runs), is_recorded))
    return observers


def _alerter(on_anomaly: OnAnomaly) -> Observer:
    if not callable(on_anomaly) or inspect.iscoroutinefunction(on_anomaly):
        raise AttributionError(
            "on_anomaly must be a plain function that takes a Report; to reach an event loop, "
            "call asyncio.run_coroutine_threadsafe in it"
        )
    return Observer(
        "on_anomaly",
        Delivery.ALERT,
        lambda analysis: on_anomaly(analysis.report),
        lambda analysis: analysis.report.anomalous,
    )
