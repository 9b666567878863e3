"""Runs the support desk under the real span processor, and keeps what its exporter is handed."""

from dataclasses import dataclass
from pathlib import Path

from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution._internal.errors import AttributionError
from otel_attribution.analysis import Analyzer
from otel_attribution.bundle import DEFAULT_BUNDLE
from otel_attribution.demo.app import PlayedRun, new_provider, play
from otel_attribution.demo.script import HEALTHY, LOOP, PLAIN_FAULTS, SWALLOWED_ERROR, TOKEN_BLOW_UP
from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.sdk import from_sdk
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.processors.span_processor import AttributionSpanProcessor
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.span import Span

# Trained on the healthy runs that `record` writes.
BUNDLE = Path(__file__).with_name("bundle")
UNTRAINED = (*[HEALTHY] * 10, *PLAIN_FAULTS, LOOP)
TRAINED = (*[HEALTHY] * 10, SWALLOWED_ERROR, TOKEN_BLOW_UP)
SCENARIOS = UNTRAINED + TRAINED
SHOWN_SEEDS = range(len(SCENARIOS))


@dataclass(frozen=True, slots=True)
class ExportedRun:
    """One run, as a backend would receive it."""

    scenario: str
    played: PlayedRun
    spans: list[Span]
    analysis: Analysis  # For drawing: the processor's own function, run again on these spans.

    @property
    def root(self) -> Span:
        return next(span for span in self.spans if span.parent_id is None)

    @property
    def is_flagged(self) -> bool:
        return bool(self.root.attributes.get(names.TRACE_ANOMALOUS))

    @property
    def is_traced_to_fault(self) -> bool:
        return self.root.attributes.get(names.ROOT_CAUSE_SPAN_ID) in self.played.fault_span_ids


def run_scenarios() -> list[ExportedRun]:
    """Those of `UNTRAINED` under the bundled model, then those of `TRAINED` under the app's own."""
    return _run(UNTRAINED, 0, None) + _run(TRAINED, len(UNTRAINED), BUNDLE)


def _run(scenarios: tuple[str, ...], first_seed: int, model: Path | None) -> list[ExportedRun]:
    exporter = InMemorySpanExporter()
    provider = new_provider(AttributionSpanProcessor(exporter, model=model or DEFAULT_BUNDLE))
    tracer = provider.get_tracer(__package__)
    runs = [play(tracer, name, seed) for seed, name in enumerate(scenarios, first_seed)]
    provider.shutdown()
    spans = [from_sdk(span) for span in exporter.get_finished_spans()]
    if not spans:
        raise AttributionError("the SDK recorded no spans; unset OTEL_SDK_DISABLED")
    groups = [[span for span in spans if span.trace_id == run.trace_id] for run in runs]
    analyses = Analyzer(model).analyze([build_trace(map(parse_span, group)) for group in groups])
    return [ExportedRun(*parts) for parts in zip(scenarios, runs, groups, analyses, strict=True)]
