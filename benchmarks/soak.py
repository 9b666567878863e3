"""Mixed loads, a flapping backend and bundle reloads: account for every span, alert and byte.

    python -m benchmarks.soak [--seconds 600] [--seed 0]

The runs and the backend's schedule follow from the seed. It prints a table of docs/benchmarks.md,
and exits with 1 if an account does not balance. Linux only: it reads /proc.
"""

import argparse
import logging
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from benchmarks.live import loads
from benchmarks.live.accounts import Ledger, accounts, totals
from benchmarks.live.app import App, calibrated, hardware
from benchmarks.live.flapping import FlappingBackend
from benchmarks.live.fresh_process import resident_mb
from otel_attribution import AttributionSpanProcessor

SPANS_PER_SECOND = 80
OPEN_RUNS = 40  # So a coding run lasts longer than the hold.
CAP_BYTES = 64 * 2**20
CRASH_SHARE = 0.1
BUNDLES = 12
WEIGHTS = {"4 KB spans": 25, "chat": 68, "coding": 5, "long history": 2}


def runs(choices, crash_share):
    sources = loads.LOADS | {"long history": loads.endless(lambda: [loads.long_history()])}
    while True:
        (label,) = choices.choices(list(WEIGHTS), list(WEIGHTS.values()))
        plan = next(sources[label])
        plan.error = "RuntimeError: it crashed" if choices.random() < crash_share else None
        yield plan


def play(app, choices, seconds, each_second):
    """Interleave the runs at a steady rate, and then finish those that are open."""
    plans, began = runs(choices, CRASH_SHARE), time.monotonic()
    playing = [app.steps(next(plans)) for _ in range(OPEN_RUNS)]
    for tick in range(seconds * SPANS_PER_SECOND):
        time.sleep(max(0.0, began + tick / SPANS_PER_SECOND - time.monotonic()))
        if tick % SPANS_PER_SECOND == 0:
            app.hook_seconds.clear()
            each_second(tick // SPANS_PER_SECOND)
        index = choices.randrange(OPEN_RUNS)
        while next(playing[index], None) is None:
            playing[index] = app.steps(next(plans))
    for steps in playing:
        list(steps)


def soak(folder, seconds, seed):
    loads.RANDOM.seed(seed)
    healthy = runs(random.Random(seed), 0)
    bundles = [calibrated(folder / name, healthy) for name in ("first", "second")]
    live = shutil.copytree(bundles[0], folder / "live")
    ledger, reader = Ledger(folder / "recording" / "runs.jsonl"), InMemoryMetricReader()
    backend = FlappingBackend(ledger, random.Random(seed), seconds)
    processor = partial(
        AttributionSpanProcessor,
        model=live,
        max_memory_bytes=CAP_BYTES,
        on_anomaly=ledger.alerted,
        record_file=ledger.recording,
        meter_provider=MeterProvider([reader]),
    )
    app, counted_bytes, resident = App(processor, backend), [], []

    app.before_end = ledger.made

    def each_second(second):
        backend.second = second
        counted_bytes.append(totals(reader)["attribution.processor.memory"].total())
        resident.append(resident_mb())
        swaps, rest = divmod(second, max(5, seconds // BUNDLES))
        if swaps and not rest:  # File by file, so that a check may find half of each bundle.
            shutil.copytree(bundles[swaps % 2], live, dirs_exist_ok=True)

    began = time.process_time()
    play(app, random.Random(seed), seconds, each_second)
    backend.second = seconds
    app.provider.shutdown()
    core_share = (time.process_time() - began) / seconds

    fifth = len(resident) // 5
    early, late = (
        statistics.median(each) for each in (resident[fifth:][:fifth], resident[-fifth:])
    )
    results = accounts(ledger, totals(reader), max(counted_bytes), CAP_BYTES)
    print("| account | figures | balanced |\n|---|---|---|")
    for name, figures, is_balanced in results:
        print(f"| {name} | {figures} | {'yes' if is_balanced else 'NO'} |")
    phases = ", ".join(f"{name} {count} s" for name, count in Counter(backend.schedule).items())
    print(f"\nThe backend was {phases}. The process used {core_share:.0%} of a core.")
    print(
        f"Resident memory: {early:.0f} MB in the second fifth, {late:.0f} MB in the last, ", end=""
    )
    print(f"and {max(resident):.0f} MB at most.")
    return all(is_balanced for *_, is_balanced in results)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=600, help="at least 20")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.getLogger("otel_attribution").setLevel(logging.ERROR)  # Losses are meant to happen.
    print(f"{hardware()}, {options.seconds} s, seed {options.seed}\n")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if soak(Path(folder), max(20, options.seconds), options.seed) else 1)


if __name__ == "__main__":
    main()
