"""Verdicts as OpenTelemetry metrics, for dashboards and alerts. See docs/reference/metrics.md."""

import logging
import weakref
from collections.abc import Iterator
from functools import partial

from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation, get_meter

from otel_attribution.exporters.drift import DriftWatch
from otel_attribution.exporters.step_metrics import OTHER, Labels, StepMetrics
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.schemas.report import Analysis, RootCause

_FEEDBACK_OUTCOMES = {True: "success", False: "failure", None: "unknown"}
# Scores are spread evenly for normal runs, so what matters is how they crowd towards 1.
_SCORE_BUCKETS = (0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999)

_logger = logging.getLogger("otel_attribution")

# A meter keeps only the first callback given for a gauge, so that one answers for all of these.
_alive: list["weakref.ref[RunMetrics]"] = []


class RunMetrics:
    """An observer of the pipeline. It counts runs: most traces hold one."""

    def __init__(self, drift: DriftWatch, meter_provider: MeterProvider | None = None) -> None:
        self._drift = drift
        self._provider = meter_provider
        self._categories = frozenset(load_taxonomy().categories)
        self._agents: set[str] = set()
        meter = get_meter("otel_attribution", meter_provider=meter_provider)
        self._labels = Labels()
        self._steps = StepMetrics(meter, self._labels)
        self._traces = meter.create_counter("attribution.traces", "{trace}", "Analysed runs.")
        self._anomalous = meter.create_counter(
            "attribution.traces.anomalous", "{trace}", "Runs that were flagged."
        )
        self._cancelled = meter.create_counter(
            "attribution.traces.cancelled", "{trace}", "Runs that were stopped from outside."
        )
        self._feedback = meter.create_counter(
            "attribution.feedback", "{feedback}", "Outcomes that were reported after their run."
        )
        self._causes = meter.create_counter(
            "attribution.root_causes", "{trace}", "Root causes, by agent and category."
        )
        self._scores = meter.create_histogram(
            "attribution.trace.score",
            description="The score of each run, from 0 to 1.",
            explicit_bucket_boundaries_advisory=_SCORE_BUCKETS,
        )
        _alive.append(weakref.ref(self))
        meter.create_observable_gauge(
            "attribution.drift",
            [partial(_collect, meter_provider)],
            description="1 while the bundle no longer fits the app.",
        )

    def watch_with(self, drift: DriftWatch) -> None:
        """For a new bundle, against which earlier scores say nothing."""
        self._drift = drift

    def __call__(self, analysis: Analysis) -> None:
        trace, report = analysis.trace, analysis.report
        for feedback in trace.feedback:
            self._feedback.add(1, {"outcome": _FEEDBACK_OUTCOMES[feedback.outcome.success]})
        step_reports = {step.span_id: step for step in report.steps}
        for each in trace.runs:
            self._steps.add(each, step_reports, trace.complete)
            if each.cancelled:
                self._cancelled.add(1, {"failed": each.crashed})
        for run in report.runs:
            self._traces.add(1, {"status": report.status, "calibrated": report.calibrated})
            self._anomalous.add(int(run.anomalous))
            self._scores.record(run.score)
            if run.root_cause:
                self._count_cause(run.root_cause)
        for agent in dict.fromkeys(step.agent for step in report.steps):
            self._label(agent)
        if warning := self._drift.add(report):
            _logger.warning("otel-attribution: %s", warning)

    def _count_cause(self, cause: RootCause) -> None:
        category = cause.category if cause.category in self._categories else OTHER
        self._causes.add(1, {"agent": self._label(cause.agent), "category": category})

    def _label(self, agent: str) -> str:
        """The agent's label. A new one's series start at 0, before it is ever blamed."""
        if (label := self._labels.agent(agent)) not in self._agents:
            self._agents.add(label)
            for category in self._categories:
                self._causes.add(0, {"agent": label, "category": category})
        return label

    def _start_at_zero(self) -> None:
        """Prometheus sees no increase in a series that is born at 1."""
        self._anomalous.add(0)
        for failed in (False, True):
            self._cancelled.add(0, {"failed": failed})
        for outcome in ("success", "failure"):
            self._feedback.add(0, {"outcome": outcome})
        self._causes.add(0, {"agent": OTHER, "category": OTHER})
        for status in ("complete", "partial"):
            for calibrated in (False, True):
                self._traces.add(0, {"status": status, "calibrated": calibrated})


def _collect(provider: MeterProvider | None, _: CallbackOptions) -> Iterator[Observation]:
    alive = [each for reference in _alive if (each := reference())]
    for each in alive:
        each._steps.publish()
    ours = [each for each in alive if each._provider is provider]
    for each in ours:
        # Here, because zeros added before the app sets its meter provider would be lost.
        each._start_at_zero()
    yield Observation(int(any(each._drift.is_drifting for each in ours)))
