"""What the processor costs beside the stock `BatchSpanProcessor`, both encoding to OTLP.

    python -m benchmarks.overhead [--traces PATH...] [--details]

Prints tables of docs/benchmarks.md. Rounds alternate between the two, and medians are reported.
Linux only: it reads /proc.
"""

import argparse
import logging
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.version import __version__ as sdk_version

from benchmarks.live import details, fresh_process
from benchmarks.live.app import App, calibrated, hardware
from benchmarks.live.loads import LOADS, recorded, take
from otel_attribution import AttributionSpanProcessor

ROUNDS = 9
ROUND_SPANS = 1000  # Between flushes; the stock queue drops spans beyond 2,048.
PACED_ROUNDS = 15
PACED_SPANS = 600
PACED_SPANS_PER_SECOND = 200
RECORDED_TRACES = 1500


def row(measure, load, baseline, ours, ratio):
    print(f"| {measure} | {load} | {baseline} | {ours} | {ratio} |", flush=True)


def compared(measure, load, pairs, unit="µs"):
    baseline, ours = (f"{statistics.median(side):.0f} {unit}" for side in zip(*pairs, strict=True))
    ratio = statistics.median(ours / baseline for baseline, ours in pairs)
    row(measure, load, baseline, ours, f"{ratio:.2f}\N{MULTIPLICATION SIGN}")


def side_by_side(processors, load, rounds=ROUNDS, spans=ROUND_SPANS, between=None):
    """Each round's pair of costs. Both get the same runs, and no run is played to one twice."""
    apps, warm_up = [App(each) for each in processors], take(load, 100)
    for app in apps:
        app.cost(warm_up)
    chunks = filter(None, (take(load, spans) for _ in range(rounds)))
    costs = [[app.cost(plans, between) for app in apps] for plans in chunks]
    for app in apps:
        app.provider.shutdown()
    return costs


def total_cpu(measure, label, costs):
    compared(measure, label, [[cost.total_cpu for cost in pair] for pair in costs])


def app_thread(measure, label, costs):
    compared(measure, label, [[cost.app_thread for cost in pair] for pair in costs])


def in_fresh_process(measure, processor):
    command = [sys.executable, fresh_process.__file__, measure, processor]
    return [float(number) for number in subprocess.check_output(command).split()]


def table(folder, trace_paths):
    both, small = (BatchSpanProcessor, AttributionSpanProcessor), LOADS["4 KB spans"]
    row("measure", "load", "`BatchSpanProcessor`", "this processor", "ratio")
    print("|---" * 5 + "|")

    sleep = partial(time.sleep, 1 / PACED_SPANS_PER_SECOND)
    paced = side_by_side(both, small, PACED_ROUNDS, PACED_SPANS, sleep)
    app_thread("the app's thread, at 200 spans a second", "4 KB spans", paced)
    total_cpu("total CPU, at that rate", "4 KB spans", paced)

    flat_out = {label: side_by_side(both, load) for label, load in LOADS.items()}
    app_thread("the app's thread, flat out", "4 KB spans", flat_out["4 KB spans"])
    for label, costs in flat_out.items():
        total_cpu("total CPU, flat out", label, costs)
    fitted = BatchSpanProcessor, partial(AttributionSpanProcessor, model=calibrated(folder, small))
    total_cpu("total CPU, flat out", "4 KB spans, calibrated", side_by_side(fitted, small))
    for path in trace_paths:
        load = iter(recorded(path, RECORDED_TRACES))
        total_cpu("total CPU, flat out", path.name, side_by_side(both, load, spans=500))

    recording = partial(AttributionSpanProcessor, record_file=Path(folder, "recording.jsonl"))
    costs = side_by_side((AttributionSpanProcessor, recording), small, ROUNDS // 2)
    total_cpu("total CPU with `record_file`, against this processor without", "4 KB spans", costs)

    pauses = [
        [in_fresh_process("collection", each)[0] for each in ("stock", "ours")] for _ in range(7)
    ]
    compared("a full garbage collection", f"{fresh_process.OPEN_RUNS:,} open runs", pauses, "ms")
    seconds, megabytes = min(in_fresh_process("startup", "ours") for _ in range(3))
    row("import and construction", "", "", f"{seconds:.2f} s, {megabytes:.0f} MB", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--traces", type=Path, nargs="+", default=[], help="files or folders to replay too"
    )
    parser.add_argument("--details", action="store_true", help="print the other tables instead")
    options = parser.parse_args()
    # Random words draw warnings that say nothing about cost.
    logging.getLogger("otel_attribution").setLevel(logging.ERROR)
    print(f"{hardware()}, Python {platform.python_version()}, SDK {sdk_version}\n")
    if options.details:
        details.shares()
        details.others()
        return
    with tempfile.TemporaryDirectory() as folder:
        table(folder, options.traces)


if __name__ == "__main__":
    main()
