"""The assembler on a fake clock, and an app on the real SDK."""

import json
import math
import threading
import time
from collections import Counter

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.trace import StatusCode

from otel_attribution.processors.assembly.assembler import Assembler
from otel_attribution.processors.assembly.host import EndedSpan, SpanFormat, StartedSpan
from otel_attribution.processors.assembly.release_policy import Limits, Trigger
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.processors.memory_budget import MemoryBudget
from otel_attribution.schemas.report import (
    Analysis,
    Report,
    RootCause,
    RunReport,
    StepReport,
    worst,
)
from otel_attribution.schemas.span import Status

HOLD = 20.0
WAIT = 60  # Seconds before a test gives up on another thread.


def blame(trace, pick, source="model"):
    """An analysis in which `pick(run)` names each run's cause, or None."""
    steps, runs = [], []
    for run in trace.runs:
        cause = pick(run)
        verdict = RunReport(run.steps[0].span_id, 0.9 if cause else 0.1, bool(cause), source=source)
        for step in run.steps:
            facts = step.span_id, None, step.kind, step.agent, step.operator, None, None
            steps.append(StepReport(*facts, step.failed, score=0.5, rank=1))
            if step is cause:
                steps[-1].anomalous, steps[-1].role = True, "root_cause"
                steps[-1].category = "Service Errors"
                verdict.root_cause = RootCause(step.span_id, step.agent, "Service Errors", "bad", 1)
        runs.append(verdict)
    bad = worst(runs) if runs else RunReport("", 0.0, False)
    status = "complete" if trace.complete else "partial"
    verdict = bad.score, bad.anomalous, status, [], bad.root_cause
    return Analysis(trace, Report(trace.trace_id, *verdict, steps, runs, False, "test"))


def blame_first_tool(traces):
    """Stands in for the model: an ended run that failed is the fault of its first tool."""

    def pick(run):
        if run.ended and run.success is False:
            return next((step for step in run.steps if step.kind == "tool"), run.steps[0])
        return None

    return [blame(trace, pick) for trace in traces]


class Stub:
    def __call__(self, *late):
        return late


class FakeHost:
    """Hosts an assembler on plain spans, and records all that it does."""

    def __init__(self, source=SpanSource.PROCESSOR, held_bytes=2**30, analyze=blame_first_tool):
        self.source = source
        self.budget = MemoryBudget(held_bytes * 8 // 5)
        self.format = SpanFormat(
            None,
            self._read,
            lambda span: Stub(),
            lambda s: s.status is Status.ERROR,
            is_feedback=lambda span: span.name == "attribution.feedback",
        )
        self.now = 0.0
        self.sent, self.late, self.observed, self.errors = [], [], [], []
        self.offers = {}
        self.reviewing = self.is_behind = self.overloaded = False
        self.unreadable = set()
        self.analyze = analyze
        self.steps_analyzed = self.traces_trimmed = 0
        self.assembler = Assembler(
            self, self._analyze, Limits(source, HOLD), self.budget, lambda: self.now
        )
        self.wake_at = math.inf

    @property
    def size_bytes(self):
        return self.assembler.usage.size_bytes

    def start(self, *spans):
        for span in spans:
            ids = span.trace_id, span.span_id, span.parent_id
            self.assembler.add(StartedSpan(lambda span=span: _copy(span), *ids))
        self.wake_at = self.assembler.advance()

    def end(self, *spans, overloaded=False, size_bytes=1000, age=0):
        self.overloaded = overloaded
        for span in spans:
            is_root = span.parent_id is None or span.parent_is_remote
            ids = span.trace_id, span.span_id, span.parent_id
            self.assembler.add(EndedSpan(span, *ids, is_root, self.now - age, size_bytes))
        self.wake_at = self.assembler.advance()

    def play(self, *spans):
        """Start in this order and end in the opposite one."""
        self.start(*spans)
        self.end(*reversed(spans))

    def wait(self, seconds):
        """Wakes the assembler only when it asked to be, as the worker does."""
        until = self.now + seconds
        while self.wake_at <= until:
            self.now = max(self.now, self.wake_at)
            self.wake_at = self.assembler.advance()
        self.now = until

    def flush(self):
        self.assembler.flush(Trigger.FLUSH)
        self.wake_at = self.assembler.advance()

    def reply(self, ticket, analysis):
        self.assembler.reviews.finish(ticket, analysis)
        self.wake_at = self.assembler.advance()

    def added(self, span):
        """What the span was exported with, or None if it is held. It must not be exported twice."""
        found = [added for ended, added, *_ in self.sent if ended.raw is span]
        assert len(found) <= 1
        return found[0] if found else None

    def outcomes(self):
        return Counter(counted_as for _, _, counted_as, _ in self.sent)

    def _analyze(self, traces):
        self.steps_analyzed += sum(len(run.steps) for trace in traces for run in trace.runs)
        return self.analyze(traces)

    def _read(self, span):
        if span.span_id in self.unreadable:
            raise ValueError(span.name)
        return span

    def take_queued(self, trace_id):
        return (), not self.is_behind

    def queued_end(self, trace_id, span_id):
        return None

    def is_overloaded(self, span):
        return self.overloaded

    def export(self, span, added, outcome):
        self.sent.append((span, added, outcome, self.now))

    def export_late(self, span):
        self.late.append(span)

    def request_review(self, analysis, ticket):
        if self.reviewing:
            self.offers[ticket] = analysis
        return self.reviewing

    def observe(self, analysis, size_bytes):
        self.observed.append(analysis)

    def trimmed(self):
        self.traces_trimmed += 1

    def failed(self, stage, error):
        self.errors.append(stage)


def _copy(span):
    return type(span)(**{name: getattr(span, name) for name in span.__dataclass_fields__})


class Stall:
    """A pipeline's clock. It stops the worker between two messages, while the app goes on."""

    def __init__(self):
        self.skipped_seconds = 0.0
        self._reached, self._released = threading.Event(), threading.Event()

    def __call__(self):
        return time.monotonic() + self.skipped_seconds

    def begin(self, app, seconds=0):
        app.processor.queue.put_urgently(self._wait)
        assert self._reached.wait(WAIT)
        self.skipped_seconds += seconds

    def end(self, seconds=0):
        self.skipped_seconds += seconds
        self._released.set()

    def _wait(self):
        self._reached.set()
        self._released.wait(WAIT)


class Backend(SpanExporter):
    """Clear `responding` to hang it. Set `result` to a failure or to an exception."""

    def __init__(self):
        self.spans = []
        self.result = SpanExportResult.SUCCESS
        self.flushes = self.shutdowns = 0
        self.called = threading.Event()
        self.responding = threading.Event()
        self.responding.set()
        self._changed = threading.Condition()

    def export(self, spans):
        self.called.set()
        self.responding.wait()
        if isinstance(self.result, BaseException):
            raise self.result
        if self.result is SpanExportResult.SUCCESS:
            with self._changed:
                self.spans += spans
                self._changed.notify_all()
        return self.result

    def force_flush(self, timeout_millis=30_000):
        self.flushes += 1
        return True

    def shutdown(self):
        self.shutdowns += 1

    def wait_for(self, count):
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.spans) >= count, WAIT)

    def named(self, name):
        (span,) = [span for span in self.spans if span.name == name]
        return span


class Meters:
    def __init__(self):
        self._reader = InMemoryMetricReader()
        self.provider = MeterProvider([self._reader], shutdown_on_exit=False)

    def data(self):
        return self._reader.get_metrics_data()

    def totals(self, name, by):
        totals = Counter()
        for resource in getattr(self.data(), "resource_metrics", ()):
            for metric in (each for scope in resource.scope_metrics for each in scope.metrics):
                for point in metric.data.data_points if metric.name.endswith(name) else ():
                    totals[point.attributes.get(by)] += point.value
        return totals


class App:
    """Spans are named for their agent or tool."""

    def __init__(self, processor, **provider_options):
        self.processor = processor
        self.provider = TracerProvider(shutdown_on_exit=False, **provider_options)
        self.provider.add_span_processor(processor)
        self.tracer = self.provider.get_tracer("app")

    def span(self, name, attributes=None, **options):
        return self.tracer.start_as_current_span(name, attributes=attributes, **options)

    def agent(self, name="agent", **options):
        return self.span(name, agent_attributes(name), **options)

    def tool(self, name="tool", attributes=None, error=None, **options):
        with self.span(name, tool_attributes(name) | (attributes or {}), **options) as span:
            if error:
                span.set_status(StatusCode.ERROR, error)
        return span

    def run(self, name="agent", tools=2):
        with self.agent(name):
            for number in range(tools):
                arguments = {"gen_ai.tool.call.arguments": json.dumps({"page": number})}
                self.tool(f"{name}.{number}", arguments)


def agent_attributes(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def tool_attributes(name):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
