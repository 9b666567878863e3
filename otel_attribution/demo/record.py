"""`python -m otel_attribution.demo.record FILE` writes the runs that the demo's bundle learns."""

from typing import TextIO

import click
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution.demo.app import new_provider, play
from otel_attribution.exporters.otlp_file import write_spans
from otel_attribution.ingest.sdk import from_sdk

RECORDED_SEEDS = range(1000, 1400)
EPOCH_SECONDS = 1_750_000_000


@click.command()
@click.argument("file", type=click.File("w", encoding="utf-8", atomic=True))
def main(file: TextIO) -> None:
    """Write healthy runs of the demo's app to FILE, as OTLP/JSON lines."""
    exporter = InMemorySpanExporter()
    provider = new_provider(SimpleSpanProcessor(exporter), seed=0)
    tracer = provider.get_tracer(__package__)
    for seed in RECORDED_SEEDS:
        play(tracer, seed=seed, end_ns=(EPOCH_SECONDS + 60 * seed) * 10**9)
        write_spans(file, list(map(from_sdk, exporter.get_finished_spans())))
        exporter.clear()


if __name__ == "__main__":
    main()
