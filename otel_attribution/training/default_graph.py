"""Build the bundled error graph. `python -m benchmarks.rebuild` calls this."""

from heapq import nsmallest
from itertools import chain
from pathlib import Path

import click

from otel_attribution.analysis import Analyzer
from otel_attribution.error_graph.building import Onsets, build_graph
from otel_attribution.error_graph.events import label_events, onsets, signal_events
from otel_attribution.error_graph.inference import DEFAULT_GRAPH
from otel_attribution.ingest.files.labels import read_labels
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.ingest.files.traces import load_traces, read_traces
from otel_attribution.schemas.graph import ErrorGraph
from otel_attribution.schemas.steps import Trace
from otel_attribution.training.default_corpora import corpus_files, labels_file

_RUNS_PER_CORPUS = 200
_CREDITS = [
    "Runs: Who&When, AgentRx, AgentDojo, tau-bench, tau2-bench, WorkBench, InterCode, MINT, "
    "mini-SWE-agent and agent-trajectory-sentinel. The package's NOTICE file gives their licences.",
    "Every edge is observed. None has been validated by counterfactual rollout.",
]


def build(folder: Path) -> ErrorGraph:
    """Only a few runs have labelled errors. Pooling them with the rest would link any two labelled
    categories, so the two kinds of event are screened apart, and their edges joined."""
    files = corpus_files(folder)
    analyzer = Analyzer()
    found = (
        onsets(signal_events(analysis))
        for file in files
        for analysis in analyzer.analyze(_sample(file), rank_healthy=False)
    )
    graph = build_graph(found, bootstraps=100, shuffles=50)
    labelled = build_graph(chain(*map(_labelled, files)), bootstraps=100, shuffles=50)
    linked = {frozenset((edge.source, edge.target)) for edge in graph.edges}
    added = [edge for edge in labelled.edges if {edge.source, edge.target} not in linked]
    graph.edges = sorted(graph.edges + added, key=lambda edge: -edge.score)
    graph.categories = labelled.categories | graph.categories
    graph.provenance = [
        f"Events from this package's signals, on {graph.traces:,} public runs.",
        f"Edges from AgentRx's labels of {labelled.traces} runs, by its authors, in the nearest "
        f"TRAIL categories: {'; '.join(f'{e.source} to {e.target}' for e in added) or 'none'}.",
        *_CREDITS,
    ]
    return graph


def _sample(file: Path) -> list[Trace]:
    """The same number of runs from each corpus, so that no one app's habits become edges."""
    traces = load_traces([file], click.echo)
    return nsmallest(_RUNS_PER_CORPUS, traces, key=lambda trace: trace.trace_id)  # Ids are hashes.


def _labelled(file: Path) -> list[Onsets]:
    """Runs with labelled errors, and the successful runs beside them."""
    labels = read_labels(labels_file(file))
    if not any(label.errors for label in labels.values()):
        return []
    known = {name: label for name, label in labels.items() if label.errors or label.success}
    agentrx = load_taxonomy("agentrx")
    traces: list[Onsets] = []
    groups = read_traces([file], click.echo)
    for events in label_events(known, agentrx, groups, click.echo).values():
        trace: dict[str, int | None] = {}
        for name in filter(agentrx.trail.__contains__, events):  # They come in order of onset.
            trace.setdefault(agentrx.trail[name], events[name].onset)
        traces.append(trace)
    return traces


@click.command()
@click.argument("corpora", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(corpora: Path) -> None:
    DEFAULT_GRAPH.write_text(build(corpora).to_json(), encoding="utf-8")


if __name__ == "__main__":
    main()
