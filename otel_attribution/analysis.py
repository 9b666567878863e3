"""Spans in, reports out. The processor, the command line and the gateway all come through here."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from os import PathLike
from typing import TYPE_CHECKING

from otel_attribution._internal.batching import batched
from otel_attribution._internal.plugins import load_plugins
from otel_attribution.attribution.feedback import feedback_report
from otel_attribution.attribution.verdict import Verdict, reach_verdicts
from otel_attribution.bundle import Bundle, load_bundle
from otel_attribution.error_graph.inference import bundle_graph, chain_links
from otel_attribution.schemas.report import Analysis, Report, RunReport, TraceStatus, worst
from otel_attribution.schemas.rules import NO_RULES, Rules
from otel_attribution.schemas.steps import Trace
from otel_attribution.scoring.rules_file import load_rules

if TYPE_CHECKING:
    from otel_attribution.ingest.sources import Source

StrPath = str | PathLike[str]

_BATCH_TRACES = 64
_NEW_APP = (
    "the model was fitted to other agents, or with content capture set the other way, so only "
    "hard evidence can flag this run; train or calibrate on runs like it"
)

logger = logging.getLogger("otel_attribution")


class Analyzer:
    """Holds one bundle, its graph, the rules and no other state, so threads may share it."""

    def __init__(self, model: StrPath | Bundle | None = None, rules: Rules = NO_RULES) -> None:
        self.rules = rules
        self.bundle = model if isinstance(model, Bundle) else load_bundle(model)
        self.graph = bundle_graph(None if isinstance(model, Bundle) else model)
        self._links = chain_links(self.graph)

    def analyze(self, traces: Sequence[Trace], rank_healthy: bool = True) -> list[Analysis]:
        """No attribute holds a rank, so a live app can leave a healthy trace's ranks at 0."""
        extractor = self.bundle.extractor
        traces = [trace.under(self.rules) for trace in traces]
        runs = extractor.prepare([run for trace in traces for run in trace.runs])
        features = extractor.extract(runs)
        verdicts = reach_verdicts(features, self.bundle.manifest, self._links)
        analyses, remaining = [], iter(features)
        for trace in traces:
            count = len(trace.runs)
            report = self._report(trace, [*islice(verdicts, count)], rank_healthy)
            own = [*islice(remaining, count)]
            report.changes = [*dict.fromkeys(each for run in own for each in run.names.changes)]
            errors = tuple(error for run in own for error in run.prepared.signal_errors)
            report.warnings += dict.fromkeys(errors)
            analyses.append(Analysis(trace, report, errors))
        return analyses

    def stream(self, traces: Iterable[Trace]) -> Iterator[Analysis]:
        """Any number of traces, a batch at a time."""
        for batch in batched(traces, _BATCH_TRACES):
            yield from self.analyze(batch)

    def _report(self, trace: Trace, verdicts: list[Verdict], rank_healthy: bool) -> Report:
        manifest = self.bundle.manifest
        if trace.feedback and not trace.runs:
            return feedback_report(trace, manifest.version)
        runs = [verdict.run for verdict in verdicts]
        overall = worst(runs) if runs else RunReport("", 0.0, anomalous=False)
        status: TraceStatus = "complete" if trace.complete else "partial"
        calibrated = manifest.calibration is not None and all(each.calibrated for each in verdicts)
        if rank_healthy or overall.anomalous:
            _rank(verdicts)
        steps = [step for verdict in verdicts for step in verdict.steps]
        starts = {step.span_id: step.start_ns for run in trace.runs for step in run.steps}
        return Report(
            trace_id=trace.trace_id,
            score=overall.score,
            anomalous=overall.anomalous,
            status=status if runs else "skipped",
            warnings=trace.warnings + [_NEW_APP] * (bool(manifest.calibration) and not calibrated),
            root_cause=overall.root_cause,
            steps=sorted(steps, key=lambda step: starts[step.span_id]),
            runs=runs,
            calibrated=calibrated,
            model_version=manifest.version,
            source=overall.source,
            conversation_id=next(filter(None, (run.conversation_id for run in trace.runs)), None),
        )


def analyze(
    source: "Source",
    model: StrPath | None = None,
    *,
    rules: StrPath | None = None,
) -> list[Report]:
    """Report on each trace in a file, a folder, several of either, or finished SDK spans.

    `model` is a bundle's folder; without it the bundled model is used. `rules` is a rules file;
    the default is `OTEL_ATTRIBUTION_RULES`. Raises `AttributionError` if any cannot be read.
    """
    # Imported here because a live app never reads files.
    from otel_attribution.ingest.files.traces import to_trace
    from otel_attribution.ingest.sources import read_source

    load_plugins()
    analyzer = Analyzer(model, load_rules(rules))
    traces = map(to_trace, read_source(source, logger.warning))
    return [analysis.report for analysis in analyzer.stream(traces)]


def _rank(verdicts: list[Verdict]) -> None:
    """Rank across the trace, worst run first, so that rank 1 is the trace's root cause."""
    rank = 0
    for verdict in sorted(verdicts, key=lambda each: (not each.run.anomalous, -each.run.score)):
        for index in verdict.order():
            verdict.steps[index].rank = rank = rank + 1
