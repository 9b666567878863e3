"""Record, train, deploy and alert, on the demo's scripted app. It needs no key and no backend.

By default it fits with `calibrate`. With the `train` extra, pass `train` to fit the network too.
A second argument is the number of runs to record; training takes time in proportion to it.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution import AttributionSpanProcessor, Report
from otel_attribution.demo.app import play


def serve(scenarios: list[str], first_seed: int, **settings) -> None:
    """Stands for your app, which would give the processor its own exporter."""
    provider = TracerProvider()
    provider.add_span_processor(AttributionSpanProcessor(InMemorySpanExporter(), **settings))
    for seed, scenario in enumerate(scenarios, first_seed):
        play(provider.get_tracer("support-desk"), scenario, seed)
        provider.force_flush()  # The script makes runs far faster than a real agent could.
    provider.shutdown()


def alert(report: Report) -> None:
    if cause := report.root_cause:
        print(f"ALERT {report.trace_id}: {cause.category} in {cause.agent}: {cause.summary}")


with tempfile.TemporaryDirectory() as folder:
    runs, bundle = Path(folder, "runs"), Path(folder, "bundle")

    count = int(sys.argv[2]) if sys.argv[2:] else 200
    print(f"1. Record {count} ordinary runs.", flush=True)
    serve(["healthy"] * count, 1000, record_file=runs / "runs.jsonl")

    print("2. Fit a bundle to them.", flush=True)
    command = sys.argv[1] if sys.argv[1:] else "calibrate"
    subprocess.run(
        [sys.executable, "-m", "otel_attribution", command, runs, "--out", bundle], check=True
    )

    print("3. Deploy it. Of 11 new runs, one spends far too many tokens, and raises no error.")
    serve(["healthy"] * 10 + ["token blow-up"], 0, model=bundle, on_anomaly=alert)
