"""What the processor costs beside the stock `BatchSpanProcessor`, both encoding to OTLP.

    python benchmarks/overhead.py [--captures FOLDER]
    python benchmarks/overhead.py --soak SPANS     the test of memory alone, at any length

Prints tables of docs/benchmarks.md. Rounds alternate between the two, and medians are reported.
"""

import argparse
import gc
import json
import logging
import os
import platform
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest.mock import patch

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import (
    BatchSpanProcessor,
    SimpleSpanProcessor,
    SpanExporter,
    SpanExportResult,
)
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.version import __version__ as sdk_version

from otel_attribution import AttributionSpanProcessor
from otel_attribution.analysis import Analyzer
from otel_attribution.ingest.files.traces import read_traces
from otel_attribution.ingest.sdk import from_sdk
from otel_attribution.otlp import spans_to_json
from otel_attribution.processors.assembly import assembler, batch_scorer
from otel_attribution.schemas.attributes import TRACE_STATUS
from otel_attribution.schemas.span import Status

ROUNDS = 21
SOAK_SPANS = 20_000
CALIBRATION_RUNS = 200
CHUNK_SPANS = 1000  # Between flushes; the stock queue drops spans beyond 2,048.
TOOLS = ("search_orders", "read_policy", "check_stock", "get_customer", "quote_shipping")
RANDOM = random.Random(0)
WORDS = [
    "".join(RANDOM.choices("etaoinshrdlucmfw", k=RANDOM.randint(2, 9))) for _ in range(20_000)
] + [str(RANDOM.randrange(10**5)) for _ in range(400)]

STARTUP = """
import resource, time
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import ConsoleSpanExporter
def used():
    pages = int(open("/proc/self/statm").read().split()[1])
    return time.perf_counter(), pages * resource.getpagesize() / 1e6
before = used()
from otel_attribution import AttributionSpanProcessor
processor = AttributionSpanProcessor(ConsoleSpanExporter())
print(*(now - then for now, then in zip(used(), before)))
"""


@dataclass
class Plan:
    """A span to play on a tracer."""

    name: str
    attributes: dict
    children: list = field(default_factory=list)
    events: tuple = ()
    error: str | None = None


def text(characters):
    return " ".join(RANDOM.choices(WORDS, k=characters // 6))[:characters]


def messages(role, characters, *parts):
    said = {"type": "text", "content": text(characters)}
    return json.dumps([{"role": role, "parts": [said, *parts]}])


def fresh_trace(spans=20):
    """An agent that alternates model and tool calls, with 4 KB of new text in every span."""

    def talk(operation, *calls):
        return {
            "gen_ai.operation.name": operation,
            "gen_ai.agent.name": "support",
            "gen_ai.input.messages": messages("user", 3000),
            "gen_ai.output.messages": messages("assistant", 800, *calls),
        }

    steps = []
    while len(steps) < spans - 1:
        name, arguments = RANDOM.choice(TOOLS), {"query": text(100)}
        is_last = len(steps) == spans - 2
        calls = [] if is_last else [{"type": "tool_call", "name": name, "arguments": arguments}]
        usage = {
            "gen_ai.request.model": "model",
            "gen_ai.usage.input_tokens": RANDOM.randint(700, 900),
            "gen_ai.usage.output_tokens": RANDOM.randint(180, 260),
        }
        call = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            "gen_ai.tool.call.result": text(3900),
        }
        steps += [Plan("chat", talk("chat", *calls) | usage), Plan(f"execute_tool {name}", call)]
    return Plan("invoke_agent support", talk("invoke_agent"), steps[: spans - 1])


def fresh_chunk():
    return [fresh_trace() for _ in range(CHUNK_SPANS // 20)]


def captured(folder):
    plans = []
    for group in read_traces(sorted(folder.glob("*.jsonl")), lambda warning: None):
        under = defaultdict(list)
        known = {span.span_id for span in group.spans}
        for span in sorted(group.spans, key=lambda span: span.start_ns):
            error = span.status_message if span.status is Status.ERROR else None
            plan = Plan(span.name, span.attributes, under[span.span_id], span.events, error)
            (under[span.parent_id] if span.parent_id in known else plans).append(plan)
    return plans


class Encoder(SpanExporter):
    def __init__(self):
        self.spans = self.skipped = 0

    def export(self, spans):
        encode_spans(spans).SerializePartialToString()
        self.spans += len(spans)
        self.skipped += sum(span.attributes.get(TRACE_STATUS) == "skipped" for span in spans)
        return SpanExportResult.SUCCESS


class App:
    def __init__(self, make_processor):
        self.exporter = Encoder()
        self.provider = TracerProvider(shutdown_on_exit=False)
        if make_processor:
            self.provider.add_span_processor(make_processor(self.exporter))
        self.tracer = self.provider.get_tracer("benchmark")
        self.hook_seconds = []
        self.played = 0

    def play(self, plan, context=None, between=None):
        began = time.perf_counter()
        span = self.tracer.start_span(plan.name, context, attributes=plan.attributes)
        starting = time.perf_counter() - began
        for child in plan.children:
            self.play(child, trace.set_span_in_context(span), between)
        for event in plan.events:
            span.add_event(event.name, event.attributes)
        if plan.error is not None:
            span.set_status(trace.StatusCode.ERROR, plan.error)
        if between:
            between()
        began = time.perf_counter()
        span.end()
        self.hook_seconds.append(starting + time.perf_counter() - began)
        self.played += 1

    def cost(self, plans):
        """The median on the app's thread, and the CPU of all threads, in µs a span."""
        self.hook_seconds.clear()
        began = time.process_time()
        for plan in plans:
            self.play(plan)
        self.provider.force_flush(600_000)
        cpu = (time.process_time() - began) / len(self.hook_seconds)
        assert (self.exporter.spans, self.exporter.skipped) == (self.played, 0), "spans were shed"
        return statistics.median(self.hook_seconds) * 1e6, cpu * 1e6


def calibrated(folder):
    """A bundle fitted to runs like those that are timed. With it, each run is also recalled."""
    recorded, runs = InMemorySpanExporter(), Path(folder, "runs.jsonl")
    app = App(lambda _: SimpleSpanProcessor(recorded))
    with runs.open("w") as stream:
        for _ in range(CALIBRATION_RUNS):
            app.play(fresh_trace())
            spans = list(map(from_sdk, recorded.get_finished_spans()))
            print(json.dumps(spans_to_json(spans)), file=stream)
            recorded.clear()
    bundle = Path(folder, "bundle")
    command = [sys.executable, "-m", "otel_attribution", "calibrate", runs, "--out", bundle]
    subprocess.run(command, check=True, capture_output=True)
    return bundle


def row(measure, stock, ours, result, target):
    print(f"| {measure} | {stock} | {ours} | {result} | {target} |", flush=True)


def pair(model):
    return App(BatchSpanProcessor), App(partial(AttributionSpanProcessor, model=model))


def side_by_side(label, make_plans, model):
    apps = pair(model)
    rounds = [[app.cost(plans) for app in apps] for plans in map(make_plans, range(ROUNDS + 1))]
    for app in apps:
        app.provider.shutdown()
    measures = ("start and end on the app's thread", "1.2"), ("total CPU a span", "4")
    for index, (measure, target) in enumerate(measures):
        pairs = [(stock[index], ours[index]) for stock, ours in rounds[1:]]  # One to warm up.
        stock, ours = (f"{statistics.median(side):.0f} µs" for side in zip(*pairs, strict=True))
        ratio = statistics.median(ours / stock for stock, ours in pairs)
        row(f"{measure}, {label}", stock, ours, f"{ratio:.2f} times", f"{target} times")


def wake_up_ms(make_processor, seconds=10):
    """The 99th percentile of how late an app that ends 200 spans a second wakes from its sleeps."""
    app, delays = App(make_processor), []

    def sleep():
        began = time.perf_counter()
        time.sleep(0.005)
        delays.append(time.perf_counter() - began - 0.005)

    for plan in [fresh_trace() for _ in range(seconds * 10)]:
        app.play(plan, between=sleep)
    app.provider.shutdown()
    return statistics.quantiles(delays, n=100)[98] * 1e3


def wake_up(model):
    bare = wake_up_ms(None)
    stock, ours = (
        f"{wake_up_ms(make) - bare:+.2f} ms"
        for make in (BatchSpanProcessor, partial(AttributionSpanProcessor, model=model))
    )
    row("added p99 wake-up delay, 200 spans a second, calibrated", stock, ours, ours, "2 ms")


def long_trace():
    app = App(AttributionSpanProcessor)
    short = statistics.median(app.cost([fresh_trace(1000)])[1] for _ in range(3))
    long = app.cost([fresh_trace(10_000)])[1]
    ours, ratio = f"{long:.0f} and {short:.0f} µs", f"{long / short:.2f} times"
    row("CPU a span, traces of 10,000 and 1,000 spans", "", ours, ratio, "1.5 times")


def startup():
    outputs = [subprocess.check_output([sys.executable, "-c", STARTUP]) for _ in range(3)]
    seconds, megabytes = min(tuple(map(float, output.split())) for output in outputs)
    result = f"{seconds:.2f} s, {megabytes:.0f} MB"
    row("import and construction, beyond the SDK", "", result, result, "1 s, 120 MB")


def resident_mb():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def soak(spans):
    app, sizes = App(AttributionSpanProcessor), []
    for _ in range(spans // CHUNK_SPANS):
        app.cost(fresh_chunk())
        sizes.append(resident_mb())
    half, end = sizes[len(sizes) // 2], sizes[-1]
    measure = f"resident memory after {spans // 2:,} and {spans:,} spans"
    row(measure, "", f"{half:.0f} and {end:.0f} MB", f"{end - half:+.1f} MB", "flat")
    time.sleep(1)  # For the last trace's timers.
    began = time.process_time()
    time.sleep(3)
    idle = f"{(time.process_time() - began) / 3:.3%} of a core"
    row("CPU when idle", "", idle, idle, "none")


def shares(workloads):
    """Splits our CPU by timing, in place, the calls that the processor makes to the analysis."""
    spent = Counter()

    def timed(part, function):
        def call(*args, **keywords):
            began = time.thread_time()
            try:
                return function(*args, **keywords)
            finally:
                spent[part] += time.thread_time() - began

        return call

    parts = {
        "reading spans": (assembler, "parse_span"),
        "building trees": (batch_scorer, "build_trace"),
        "scoring and attributing": (Analyzer, "analyze"),
    }
    print(f"\n| CPU a span, µs | SDK and OTLP | {' | '.join(parts)} | the processor itself |")
    print("|---" * 6 + "|")
    with ExitStack() as stack:
        for part, (owner, name) in parts.items():
            stack.enter_context(patch.object(owner, name, timed(part, getattr(owner, name))))
        for label, (make_plans, model) in workloads.items():
            (stock, ours), rounds = pair(model), []
            for plans in map(make_plans, range(5)):
                spent.clear()
                base, total = stock.cost(plans)[1], ours.cost(plans)[1]
                timings = [spent[part] * 1e6 / len(ours.hook_seconds) for part in parts]
                rounds.append([base, *timings, total - base - sum(timings)])
            cells = [f"{statistics.median(column):.0f}" for column in zip(*rounds, strict=True)]
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


def hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return f"{os.cpu_count()} cores ({next(names, platform.machine())})"


def everything(model, captures):
    workloads = {
        "4 KB spans": (lambda _: fresh_chunk(), None),
        "4 KB spans, calibrated": (lambda _: fresh_chunk(), model),
    }
    if captures:
        plans = captured(captures)
        workloads["captures"] = lambda _: plans, None
    for label, workload in workloads.items():
        side_by_side(label, *workload)
    wake_up(model)
    startup()
    soak(SOAK_SPANS)
    long_trace()
    shares(workloads)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--captures", type=Path, help="a folder of OTLP/JSON lines to replay too")
    parser.add_argument("--soak", type=int, help="test only memory, over this many spans")
    options = parser.parse_args()
    # The wake-up test's spans last longer than those calibrated on, which counts as drift.
    logging.getLogger("otel_attribution").setLevel(logging.ERROR)
    print(f"{hardware()}, Python {platform.python_version()}, SDK {sdk_version}\n")
    row("measure", "stock", "ours", "result", "target")
    print("|---" * 5 + "|")
    if options.soak:
        soak(options.soak)
        return
    with tempfile.TemporaryDirectory() as folder:
        everything(calibrated(folder), options.captures)


if __name__ == "__main__":
    main()
