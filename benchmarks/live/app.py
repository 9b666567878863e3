"""An app that plays planned runs on the SDK, and measures what they cost."""

import json
import os
import platform
import statistics
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution.ingest.sdk import from_sdk
from otel_attribution.otlp import spans_to_json
from otel_attribution.schemas.attributes import TRACE_STATUS

CALIBRATION_RUNS = 200


class Cost(NamedTuple):
    """In µs a span."""

    app_thread: float  # The median time to start and end it.
    total_cpu: float  # Of all threads.


class Encoder(SpanExporter):
    def __init__(self):
        self.spans = self.skipped = 0

    def export(self, spans):
        encode_spans(spans).SerializePartialToString()
        self.spans += len(spans)
        self.skipped += sum(span.attributes.get(TRACE_STATUS) == "skipped" for span in spans)
        return SpanExportResult.SUCCESS


class App:
    def __init__(self, make_processor, exporter=None):
        self.exporter = exporter or Encoder()
        self.provider = TracerProvider(shutdown_on_exit=False)
        if make_processor:
            self.provider.add_span_processor(make_processor(self.exporter))
        self.tracer = self.provider.get_tracer("benchmark")
        self.hook_seconds = []
        self.played = 0
        self.before_end = lambda span, plan: None

    def steps(self, plan, context=None):
        """Yields as each span ends."""
        began = time.perf_counter()
        span = self.tracer.start_span(plan.name, context, attributes=plan.attributes)
        starting = time.perf_counter() - began
        for child in plan.children:
            yield from self.steps(child, trace.set_span_in_context(span))
        for event in plan.events:
            span.add_event(event.name, event.attributes)
        if plan.error is not None:
            span.set_status(trace.StatusCode.ERROR, plan.error)
        self.before_end(span, plan)
        began = time.perf_counter()
        span.end()
        self.hook_seconds.append(starting + time.perf_counter() - began)
        self.played += 1
        yield span

    def play(self, plan, between=None):
        for _ in self.steps(plan):
            if between:
                between()

    def cost(self, plans, between=None):
        self.hook_seconds.clear()
        began = time.process_time()
        for plan in plans:
            self.play(plan, between)
        self.provider.force_flush(600_000)
        cpu = (time.process_time() - began) / len(self.hook_seconds)
        assert (self.exporter.spans, self.exporter.skipped) == (self.played, 0), "spans were shed"
        return Cost(statistics.median(self.hook_seconds) * 1e6, cpu * 1e6)


def calibrated(folder, plans):
    """A bundle fitted to the next of these runs. It compares each run with past ones too."""
    Path(folder).mkdir(exist_ok=True)
    recorded, runs = InMemorySpanExporter(), Path(folder, "runs.jsonl")
    app = App(lambda _: SimpleSpanProcessor(recorded))
    with runs.open("w") as stream:
        for plan in islice(plans, CALIBRATION_RUNS):
            app.play(plan)
            spans = list(map(from_sdk, recorded.get_finished_spans()))
            print(json.dumps(spans_to_json(spans)), file=stream)
            recorded.clear()
    bundle = Path(folder, "bundle")
    command = [sys.executable, "-m", "otel_attribution", "calibrate", runs, "--out", bundle]
    subprocess.run(command, check=True, capture_output=True)
    return bundle


def hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return f"{os.cpu_count()} cores ({next(names, platform.machine())})"
