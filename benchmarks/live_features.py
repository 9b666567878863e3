"""What histories, step metrics and reloading cost, each beside a baseline in the same process.

python -m benchmarks.live_features
"""

import json
import shutil
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from benchmarks.reading import message
from otel_attribution.analysis import Analyzer
from otel_attribution.bundle import DEFAULT_BUNDLE, MANIFEST
from otel_attribution.exporters.drift import DriftWatch
from otel_attribution.exporters.metrics import RunMetrics
from otel_attribution.ingest.files.spool import SpanGroup
from otel_attribution.ingest.files.traces import to_trace
from otel_attribution.processors.reloading import ReloadingAnalyzer
from otel_attribution.schemas.rules import NO_RULES
from otel_attribution.schemas.span import Span

TURNS = 30
MODEL_CALLS = 3
RELOADS = 20


def exchange(number):
    """A call and its result of about 1 KB, in which every id is new."""
    arguments = json.dumps({"order": f"A{number}"})
    result = json.dumps([{"item": f"P{number}-{n}", "state": "packed"} for n in range(25)])
    call = {"type": "tool_call", "name": "get_order", "arguments": arguments}
    return arguments, result, [{"role": "assistant", "parts": [call]}, message("tool", result)]


def turn(number, earlier_turns):
    messages = []
    for index in range(earlier_turns):
        asked, answered = f"Where is order A{index}?", f"Order A{index} is packed."
        *_, pair = exchange(1000 * number + index)
        messages += [message("user", asked), *pair, message("assistant", answered)]
    messages.append(message("user", "And my other orders?"))
    steps = [("invoke_agent", {"gen_ai.agent.name": "desk"})]
    for index in range(MODEL_CALLS):
        arguments, result, pair = exchange(1000 * number + 900 + index)
        chat = {
            "gen_ai.input.messages": json.dumps(messages),
            "gen_ai.output.messages": json.dumps(pair[:1]),
            "gen_ai.usage.input_tokens": 500,
            "gen_ai.usage.output_tokens": 20,
        }
        tool = {"gen_ai.tool.name": "get_order", "gen_ai.tool.call.arguments": arguments}
        steps += [("chat", chat), ("execute_tool", tool | {"gen_ai.tool.call.result": result})]
        messages += pair
    spans = [
        Span(
            f"{number:032x}",
            f"{n:016x}",
            f"{1:016x}",
            name,
            n,
            n + 1,
            values | {"gen_ai.operation.name": name},
        )
        for n, (name, values) in enumerate(steps, 1)
    ]
    spans[0] = replace(spans[0], parent_id=None, end_ns=len(spans) + 1)
    return SpanGroup(spans[0].trace_id, spans)


def cpu_seconds(work):
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def histories(analyzer):
    print(
        "| earlier turns | ms a turn | times a first turn | KB of history kept |\n|---|---|---|---|"
    )
    first = None
    for earlier_turns in (0, 5, 20, 100):
        groups = [turn(number + 1, earlier_turns) for number in range(TURNS)]
        seconds = cpu_seconds(lambda g=groups: analyzer.analyze(list(map(to_trace, g))))
        first = first or seconds
        kept = sum(map(len, to_trace(groups[0]).runs[0].history.texts())) / 1000
        milliseconds = 1000 * seconds / TURNS
        print(f"| {earlier_turns} | {milliseconds:.1f} | {seconds / first:.1f} | {kept:.0f} |")


def metrics(analyzer):
    groups = [turn(number + 1, 0) for number in range(10 * TURNS)]
    analyses = analyzer.analyze(list(map(to_trace, groups)))
    reader = InMemoryMetricReader()
    count = RunMetrics(DriftWatch(analyzer.bundle.manifest), MeterProvider([reader]))
    seconds = cpu_seconds(lambda: [*map(count, analyses), reader.get_metrics_data()])
    share = seconds / cpu_seconds(lambda: analyzer.analyze(list(map(to_trace, groups))))
    print(f"metrics: {1e6 * seconds / len(groups):.0f} µs a run, {share:.0%} of its analysis")


def longest_wait(work):
    """Of an app thread that sleeps for 1 ms at a time, while `work` runs on another."""
    thread, waits = threading.Thread(target=work), [0.0]
    thread.start()
    while thread.is_alive():
        start = time.perf_counter()
        time.sleep(0.001)
        waits.append(time.perf_counter() - start)
    return max(waits)


def reloading(folder):
    analyzer = ReloadingAnalyzer(shutil.copytree(DEFAULT_BUNDLE, folder), NO_RULES)
    unchanged = cpu_seconds(analyzer.check)

    def reload():
        (folder / MANIFEST).touch()
        analyzer.check()

    waits = [
        1000 * median(longest_wait(work) for _ in range(RELOADS))
        for work in (reload, lambda: time.sleep(0.02))
    ]
    print(f"check: {1e6 * unchanged:.0f} µs; reload: {1000 * cpu_seconds(reload):.0f} ms of CPU")
    print(f"longest 1 ms sleep: {waits[0]:.1f} ms during a reload, {waits[1]:.1f} ms otherwise")


if __name__ == "__main__":
    histories(Analyzer())
    metrics(Analyzer())
    with tempfile.TemporaryDirectory() as scratch:
        reloading(Path(scratch, "model"))
