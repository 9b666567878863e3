"""One setting and one scheduled command, on the demo's scripted app. It needs no key or backend.

The app starts with no bundle, and is never restarted.
"""

import subprocess
import sys
import tempfile
import time

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution import AttributionSpanProcessor
from otel_attribution.demo.app import play


def serve(scenario: str, seed: int) -> dict:
    """Stands for one request to your app. Gives the attributes of its root span."""
    backend.clear()
    play(provider.get_tracer("support-desk"), scenario, seed)
    provider.force_flush()
    return next(dict(s.attributes) for s in backend.get_finished_spans() if s.parent is None)


def show(verdict: dict) -> None:
    cause = verdict.get("attribution.root_cause.summary", "no")
    print(f"   calibrated: {verdict['attribution.calibrated']}; flagged: {cause}", flush=True)


with tempfile.TemporaryDirectory() as folder:
    backend, provider = InMemorySpanExporter(), TracerProvider()
    # The setting. Its variable is OTEL_ATTRIBUTION_DATA_DIR.
    provider.add_span_processor(AttributionSpanProcessor(backend, data_dir=folder))

    print("1. Serve 200 ordinary runs, with the bundled model.")
    for seed in range(1000, 1200):
        verdict = serve("healthy", seed)
    show(verdict)

    print("2. The scheduled command runs.", flush=True)
    command = ["calibrate", f"{folder}/runs", "--out", f"{folder}/model", "--refuse-worse"]
    subprocess.run([sys.executable, "-m", "otel_attribution", *command], check=True)

    print("3. Within seconds the app has the new bundle. A run spends far too many tokens.")
    for seed in range(2000, 2120):
        if serve("healthy", seed)["attribution.calibrated"]:
            break
        time.sleep(0.5)
    show(serve("token blow-up", 1))
    provider.shutdown()
