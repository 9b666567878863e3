"""The error events from which a graph is built and validated, read from labels or traces."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution._internal.text import one_line, plural
from otel_attribution.error_graph.building import build_graph, require_enough
from otel_attribution.error_graph.events import Events, label_events, onsets, signal_events
from otel_attribution.error_graph.labels import gather_labels
from otel_attribution.error_graph.locating import locate
from otel_attribution.error_graph.taxonomy_choice import choose_taxonomy
from otel_attribution.error_graph.validation.rollout import Trial
from otel_attribution.error_graph.validation.trials import plan_trials, trials_of
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.ingest.files.traces import load_traces, read_traces, to_trace
from otel_attribution.llm.chat import ChatModel
from otel_attribution.llm.runner import results_until_outage
from otel_attribution.schemas.graph import Criterion, ErrorGraph
from otel_attribution.schemas.rules import NO_RULES, Rules
from otel_attribution.schemas.steps import Trace
from otel_attribution.schemas.taxonomy import Taxonomy


@dataclass(slots=True)
class GraphCorpus:
    taxonomy: Taxonomy
    events: dict[str, Events]  # By trace id.
    provenance: list[str]
    paths: Sequence[Path]  # Of the traces.
    warn: Warn

    def locate(self, judge: ChatModel, threads: int) -> None:
        """Give a place to the events that have none."""
        # A trace with one category orders nothing, so it is not worth a call.
        several = {key: events.values() for key, events in self.events.items() if len(events) > 1}
        traces = self._load({key for key in several if not all(e.span_id for e in several[key])})

        def work(trace: Trace) -> Events:
            return locate(trace, self.events[trace.trace_id], self.taxonomy, judge)

        results = results_until_outage(work, traces, threads)
        located = {trace.trace_id: events for trace, events in results if events}
        self.events |= located
        if failures := len(traces) - len(located):
            total = plural(len(traces), "trace")
            self.warn(f"the judge gave no usable places for {failures:,} of {total}")
        if located:
            self.provenance.append(f"Onsets in {plural(len(located), 'trace')} are model-labelled.")

    def build(self, criterion: Criterion, bootstraps: int, shuffles: int) -> ErrorGraph:
        self._check_placed()
        found = list(map(onsets, self.events.values()))
        require_enough(found)
        graph = build_graph(
            found, self.taxonomy.name, criterion=criterion, bootstraps=bootstraps, shuffles=shuffles
        )
        graph.trail = self.taxonomy.trail
        graph.provenance = list(map(one_line, self.provenance))
        return graph

    def trials(self, graph: ErrorGraph, per_edge: int) -> list[Trial]:
        plan = plan_trials(graph, self.events, per_edge)
        if not plan:
            raise AttributionError(
                "no trace holds a candidate edge's source before its target; "
                "give the labels and traces that the graph was built from"
            )
        if trials := trials_of(plan, self.events, self._load(plan)):
            return trials
        raise AttributionError(
            "the traces hold no prompt, reply or tool text to patch; "
            "turn on content capture in your instrumentation"
        )

    def _load(self, trace_ids: Collection[str]) -> list[Trace]:
        """A second pass, so that only these traces are held. The first gave the warnings."""
        groups = read_traces(self.paths, lambda _: None) if trace_ids else ()
        return [to_trace(group) for group in groups if group.trace_id in trace_ids]

    def _check_placed(self) -> None:
        places = [e.onset for each in self.events.values() if len(each) > 1 for e in each.values()]
        if not (unplaced := places.count(None)):
            return
        hint = 'give each a "step", or a "span_id" ' + (
            "of its trace, or pass --judge MODEL" if self.paths else "and pass --traces PATH"
        )
        if unplaced == len(places):
            raise AttributionError(f"the errors cannot be put in order; {hint}")
        self.warn(f"{unplaced:,} of {len(places):,} errors count as present but unordered; {hint}")


def read_corpus(
    label_paths: Sequence[Path],
    paths: Sequence[Path],
    taxonomy: str | None,
    model: Path | None,
    warn: Warn,
    rules: Rules = NO_RULES,
) -> GraphCorpus:
    """Events from the labels' errors, or where they name none, from the signals."""
    if not label_paths and not paths:
        raise AttributionError("give a labels file, or --traces PATH to use the built-in signals")
    labels = gather_labels(label_paths)
    names = dict.fromkeys(error.category for label in labels.values() for error in label.errors)
    if names:
        chosen = choose_taxonomy(names, taxonomy, warn)
        events = label_events(labels, chosen, read_traces(paths, warn) if paths else None, warn)
        sources = ", ".join(path.name or str(path) for path in label_paths[:5])
        return GraphCorpus(chosen, events, [f"Events from the labels in {sources}."], paths, warn)
    if not paths:
        raise AttributionError(
            "too little data for a graph: the labels list no errors; add some, "
            "or pass --traces PATH to use the built-in signals"
        )
    if taxonomy and load_taxonomy(taxonomy) is not load_taxonomy("trail"):
        raise AttributionError("the signals use TRAIL's categories; drop --taxonomy, or add labels")
    if labels:
        warn("the labels list no errors, so the events come from the built-in signals")
    # Imported here because it loads onnxruntime, which labels do not need.
    from otel_attribution.analysis import Analyzer

    analyzer = Analyzer(model, rules)
    traces = (trace for trace in load_traces(paths, warn) if trace.runs)
    events = {each.trace.trace_id: signal_events(each) for each in analyzer.stream(traces)}
    made_by = f"Events from the built-in signals, with model {analyzer.bundle.manifest.version}."
    return GraphCorpus(load_taxonomy("trail"), events, [made_by], paths, warn)
