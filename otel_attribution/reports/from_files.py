"""Analyse trace files of any size, a batch at a time, and warn of drift."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from otel_attribution._internal.errors import Warn
from otel_attribution.analysis import Analyzer
from otel_attribution.exporters.drift import DriftWatch
from otel_attribution.ingest.files.spool import SpanGroup
from otel_attribution.ingest.files.traces import read_traces, to_trace
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.rules import NO_RULES, Rules
from otel_attribution.schemas.span import Span

_BATCH_SPANS = 2000
_BATCH_BYTES = 32 * 2**20


def analyze_files(
    paths: Iterable[Path], model: Path | None, warn: Warn, rules: Rules = NO_RULES
) -> Iterator[tuple[list[Span], Analysis]]:
    analyzer = Analyzer(model, rules)
    drift = DriftWatch(analyzer.bundle.manifest)
    for batch in _batches(read_traces(paths, warn)):
        analyses = analyzer.analyze([to_trace(group) for group in batch])
        for group, analysis in zip(batch, analyses, strict=True):
            if warning := drift.add(analysis.report):
                warn(warning)
            yield group.spans, analysis


def _batches(groups: Iterable[SpanGroup]) -> Iterator[list[SpanGroup]]:
    batch: list[SpanGroup] = []
    spans = size = 0
    for group in groups:
        batch.append(group)
        spans, size = spans + len(group.spans), size + group.size_bytes
        if spans >= _BATCH_SPANS or size >= _BATCH_BYTES:
            yield batch
            batch, spans, size = [], 0, 0
    if batch:
        yield batch
