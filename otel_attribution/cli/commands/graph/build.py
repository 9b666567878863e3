"""`graph build`: from labels or traces to a graph file."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import one_line, plural
from otel_attribution.cli import output
from otel_attribution.cli.commands.graph.options import (
    check_judging,
    event_options,
    input_files,
)
from otel_attribution.cli.options import PATH

if TYPE_CHECKING:
    from otel_attribution.cli.commands.graph.inputs import Corpus
    from otel_attribution.schemas.graph import ErrorGraph


@click.command("build")
@click.option("--out", required=True, type=PATH, metavar="FILE", help="Where the graph goes.")
@click.option(
    "--judge", metavar="MODEL", help="A litellm model, to place errors that name no span."
)
@event_options
@click.option(
    "--criterion",
    type=click.Choice(["aic", "bic"], case_sensitive=False),
    default="aic",
    help="What an edge must pay for in pruning; bic is stricter. Default aic.",
)
@click.option(
    "--bootstraps",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Resamples that measure each edge's stability; try 100.",
)
@click.option(
    "--shuffles",
    type=click.IntRange(0),
    default=50,
    metavar="N",
    help="Shuffles that measure what chance would give; default 50.",
)
def command(
    labels: tuple[Path, ...],
    out: Path,
    judge: str | None,
    traces: tuple[Path, ...],
    taxonomy: str | None,
    model: Path | None,
    max_dollars: float,
    concurrency: int,
    criterion: Literal["aic", "bic"],
    bootstraps: int,
    shuffles: int,
) -> None:
    """Build a graph from labelled errors, or from traces alone.

    LABELS are labels files, saved judge verdicts, or folders of TRAIL-style annotations. Without
    them, the errors are those that the built-in signals find in --traces.
    """
    from otel_attribution.cli.commands.graph.inputs import Spending, locate_events, read_corpus
    from otel_attribution.error_graph.building import build_graph, require_enough
    from otel_attribution.error_graph.events import onsets

    if judge:
        check_judging(traces, max_dollars)
    with output.atomic_write(out, input_files(labels, traces, taxonomy)) as stream:
        corpus = read_corpus(labels, traces, taxonomy, model)
        if judge:
            with Spending(out, max_dollars) as spending:
                locate_events(corpus, traces, spending.model(judge), concurrency)
        _check_placed(corpus, bool(traces))
        found = list(map(onsets, corpus.events.values()))
        require_enough(found)
        graph = build_graph(
            found,
            corpus.taxonomy.name,
            criterion=criterion,
            bootstraps=bootstraps,
            shuffles=shuffles,
        )
        graph.trail = corpus.taxonomy.trail
        graph.provenance = [one_line(line) for line in corpus.provenance]
        stream.write(graph.to_json())
    _report_built(graph, out)


def _check_placed(corpus: Corpus, has_traces: bool) -> None:
    places = [
        e.onset for events in corpus.events.values() if len(events) > 1 for e in events.values()
    ]
    if not (unplaced := places.count(None)):
        return
    hint = 'give each a "step", or a "span_id" ' + (
        "of its trace, or pass --judge MODEL" if has_traces else "and pass --traces PATH"
    )
    if unplaced == len(places):
        raise AttributionError(f"the errors cannot be put in order; {hint}")
    output.warn(f"{unplaced:,} of {len(places):,} errors count as present but unordered; {hint}")


def _report_built(graph: ErrorGraph, out: Path) -> None:
    from otel_attribution.error_graph.inference import (
        chain_links,
        could_be_chance,
        inference_edges,
    )

    output.say(
        f"Wrote {out}: {plural(len(graph.edges), 'edge')} from {plural(graph.traces, 'trace')}, "
        f"{sum(edge.candidate for edge in graph.edges):,} kept by pruning."
    )
    if not graph.edges:
        output.say("No category of error both precedes another and makes it likelier.")
        return
    strong = inference_edges(graph)
    if all(map(could_be_chance, graph.edges)):
        output.warn(
            "too little data to tell any edge from chance: shuffled events score as high, "
            "so none is drawn or explains a run; add traces"
        )
    elif doubtful := sum(map(could_be_chance, strong)):
        output.warn(
            f"{doubtful} of the {len(strong)} well-scored edges could be chance, "
            "and will not be drawn or explain a run; add traces"
        )
    if str(out) != output.STDOUT:
        click.echo(f"  see it: otel-attribution graph show {shlex.quote(str(out))}", err=True)
        if chain_links(graph):
            click.echo("  use it: copy it into your model bundle's folder as graph.json", err=True)
