"""`graph build`: from labels or traces to a graph file."""

import shlex
from pathlib import Path
from typing import Literal

import click

from otel_attribution._internal.text import plural
from otel_attribution.cli import output
from otel_attribution.cli.options import PATH, check_judging, event_options, input_files
from otel_attribution.schemas.graph import ErrorGraph
from otel_attribution.schemas.rules import Rules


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
    rules: Rules,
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
    from otel_attribution.cli.spending import paid_model, resumable
    from otel_attribution.training.graph_corpus import read_corpus

    if judge:
        check_judging(traces, max_dollars)
    with output.open_output(out, input_files(labels, traces, taxonomy)) as stream:
        corpus = read_corpus(labels, traces, taxonomy, model, output.warn, rules)
        if judge:
            with resumable(out, max_dollars) as (budget, replies):
                corpus.locate(replies.cached(judge, paid_model(judge, budget)), concurrency)
        graph = corpus.build(criterion, bootstraps, shuffles)
        stream.write(graph.to_json())
    _report_built(graph, out)


def _report_built(graph: ErrorGraph, out: Path) -> None:
    from otel_attribution.error_graph.inference import chain_links, could_be_chance, inference_edges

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
