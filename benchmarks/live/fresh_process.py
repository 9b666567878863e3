"""Measures that need an interpreter of their own. Each prints its numbers."""

import gc
import json
import os
import statistics
import sys
import time
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

OPEN_RUNS = 2000


class Discarder(OTLPSpanExporter):
    """An app has the real exporter's modules loaded too."""

    def export(self, spans):
        return SpanExportResult.SUCCESS


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def ours(exporter):
    from otel_attribution import AttributionSpanProcessor

    return AttributionSpanProcessor(exporter, max_hold_seconds=300)


def stock(exporter):
    return BatchSpanProcessor(exporter, max_queue_size=10_000)


def startup(make_processor):
    """CPU seconds and megabytes."""
    exporter = Discarder()
    seconds, megabytes = time.process_time(), resident_mb()
    make_processor(exporter)
    print(time.process_time() - seconds, resident_mb() - megabytes)


def collection(make_processor):
    """The CPU milliseconds of a full garbage collection, while each open run has 4 ended steps."""
    provider = TracerProvider()
    provider.add_span_processor(make_processor(Discarder()))
    tracer, prompt = provider.get_tracer("app"), [{"role": "user", "content": "word " * 200}]

    def start(operation, parent=None, attributes=()):
        attributes = {"gen_ai.operation.name": operation, **dict(attributes)}
        return tracer.start_span(
            operation, trace.set_span_in_context(parent), attributes=attributes
        )

    roots = [start("invoke_agent") for _ in range(OPEN_RUNS)]
    for root in roots * 2:
        start("chat", root, {"gen_ai.input.messages": json.dumps(prompt)}).end()
        start("execute_tool", root).end()
    used = -1.0
    while time.process_time() - used > 0.01:  # Until the processor is idle.
        used = time.process_time()
        time.sleep(0.5)
    timings = []
    for _ in range(7):
        began = time.thread_time()
        gc.collect()
        timings.append(time.thread_time() - began)
    print(statistics.median(timings) * 1e3)


if __name__ == "__main__":
    measure, processor = (globals()[name] for name in sys.argv[1:])
    measure(processor)
    sys.stdout.flush()
    os._exit(0)  # Without the flush at exit, which would score every open run.
