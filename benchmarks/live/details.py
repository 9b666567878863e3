"""Further measures of the processor: delays, long traces, idling, and where its CPU goes."""

import statistics
import time
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

from opentelemetry.sdk.trace.export import BatchSpanProcessor

from benchmarks.live.app import App
from benchmarks.live.loads import LOADS, fresh_trace, take
from otel_attribution import AttributionSpanProcessor
from otel_attribution.analysis import Analyzer
from otel_attribution.processors.assembly import assembler, batch_scorer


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


def others():
    print("\n| other measure | result |\n|---|---|")
    bare, stock, ours = map(wake_up_ms, (None, BatchSpanProcessor, AttributionSpanProcessor))
    delays = f"{ours - bare:.2f} ms; stock {stock - bare:.2f} ms"
    print(f"| added p99 wake-up delay, at 200 spans a second | {delays} |")
    app = App(AttributionSpanProcessor)
    short = statistics.median(app.cost([fresh_trace(1000)]).total_cpu for _ in range(3))
    long = app.cost([fresh_trace(10_000)]).total_cpu
    print(f"| CPU a span in traces of 1,000 and 10,000 spans | {short:.0f} and {long:.0f} µs |")
    time.sleep(1)  # For the last trace's timers.
    began = time.process_time()
    time.sleep(3)
    print(f"| CPU when idle | {(time.process_time() - began) / 3:.3%} of a core |")


def shares():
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
        for label, load in LOADS.items():
            stock, ours, rounds = App(BatchSpanProcessor), App(AttributionSpanProcessor), []
            for plans in (take(load, 1000) for _ in range(5)):
                spent.clear()
                base, total = stock.cost(plans).total_cpu, ours.cost(plans).total_cpu
                timings = [spent[part] * 1e6 / len(ours.hook_seconds) for part in parts]
                rounds.append([base, *timings, total - base - sum(timings)])
            cells = [f"{statistics.median(column):.0f}" for column in zip(*rounds, strict=True)]
            print(f"| {label} | {' | '.join(cells)} |", flush=True)
