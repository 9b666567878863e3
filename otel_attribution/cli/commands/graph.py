"""`graph`: build, validate and show the graph of which errors lead to which."""

from __future__ import annotations

import math
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from otel_attribution.cli import output
from otel_attribution.cli.fitting import PATH
from otel_attribution.reports.text import one_line, plural
from otel_attribution.schemas.errors import AttributionError

if TYPE_CHECKING:
    from otel_attribution.attribution.graph.validation import Validation
    from otel_attribution.cli.graph_inputs import Corpus
    from otel_attribution.schemas.graph import ErrorGraph

_MAX_CHANCE = 0.05
_FORMATS = {".svg": "svg", ".mmd": "mermaid", ".mermaid": "mermaid", ".txt": "table"}

_EVENT_OPTIONS = (
    click.argument("labels", metavar="[LABELS]...", nargs=-1, type=PATH),
    click.option(
        "--traces", multiple=True, type=PATH, metavar="PATH", help="A trace file or folder."
    ),
    click.option(
        "--taxonomy",
        metavar="NAME",
        help="trail, mast, agentrx or a JSON file; by default, the one that the labels use.",
    ),
    click.option("--model", type=PATH, metavar="DIR", help="The bundle for the signals."),
    click.option(
        "--max-dollars",
        type=click.FloatRange(0, min_open=True),
        default=5.0,
        metavar="AMOUNT",
        help="The judge's spending cap; default 5.",
    ),
    click.option(
        "--workers",
        type=click.IntRange(1, 64),
        default=4,
        metavar="N",
        help="Calls to the judge at once; default 4.",
    ),
)


def _event_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_EVENT_OPTIONS):
        function = option(function)
    return function


@click.group("graph")
def command() -> None:
    """Learn which errors lead to which, and what to repair first."""


@command.command()
@click.option("--out", required=True, type=PATH, metavar="FILE", help="Where the graph goes.")
@click.option(
    "--judge", metavar="MODEL", help="A litellm model, to place errors that name no span."
)
@_event_options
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
def build(
    labels: tuple[Path, ...],
    out: Path,
    judge: str | None,
    traces: tuple[Path, ...],
    taxonomy: str | None,
    model: Path | None,
    max_dollars: float,
    workers: int,
    criterion: Literal["aic", "bic"],
    bootstraps: int,
    shuffles: int,
) -> None:
    """Build a graph from labelled errors, or from traces alone.

    LABELS are labels files, saved judge verdicts, or folders of TRAIL-style annotations. Without
    them, the errors are those that the built-in signals find in --traces.
    """
    from otel_attribution.attribution.graph.building import build_graph, require_enough
    from otel_attribution.attribution.graph.events import onsets
    from otel_attribution.cli.graph_inputs import Spending, locate_events, read_corpus

    if judge:
        _check_judging(traces, max_dollars)
    with output.atomic_write(out, _inputs(*labels, *traces, taxonomy=taxonomy)) as stream:
        corpus = read_corpus(labels, traces, taxonomy, model)
        if judge:
            spending = Spending(out, max_dollars)
            locate_events(corpus, traces, spending.model(judge), workers)
            _say(spending.summary())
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
        graph.provenance = [one_line(line) for line in corpus.provenance]
        stream.write(graph.model_dump_json(indent=2) + "\n")
    _report_built(graph, out)


@command.command()
@click.argument("file", metavar="GRAPH", type=PATH)
@click.option("--judge", required=True, metavar="MODEL", help="A litellm model: openai/gpt-4o.")
@click.option("--out", type=PATH, metavar="FILE", help="Where the result goes; by default, GRAPH.")
@_event_options
@click.option("--replay", metavar="MODULE:FUNCTION", help="Replay with your agent, not the judge.")
@click.option(
    "--per-edge",
    type=click.IntRange(1),
    default=30,
    metavar="N",
    help="The most traces to patch for one edge; default 30.",
)
def validate(
    file: Path,
    judge: str,
    out: Path | None,
    labels: tuple[Path, ...],
    traces: tuple[Path, ...],
    taxonomy: str | None,
    model: Path | None,
    max_dollars: float,
    workers: int,
    replay: str | None,
    per_edge: int,
) -> None:
    """Test each candidate edge: repair its source, replay, and see if its target goes.

    Give the LABELS and --traces that GRAPH was built from. The judge is sent the traces' text,
    redacted. No tool is ever run. If it stops, run it again: paid-for answers are kept.
    """
    from otel_attribution.attribution.graph import load_graph, validation
    from otel_attribution.attribution.graph.replay import live, simulated
    from otel_attribution.attribution.graph.rollout import Rollout
    from otel_attribution.cli import graph_inputs

    _check_judging(traces, max_dollars)
    graph, out = load_graph(file), out or file
    if not any(edge.candidate for edge in graph.edges):
        raise AttributionError(f"{file} has no candidate edge to test; build it from more traces")
    function = graph_inputs.import_function(replay) if replay else None
    with output.atomic_write(out, _inputs(*labels, *traces, taxonomy=taxonomy)) as stream:
        corpus = graph_inputs.read_corpus(labels, traces, taxonomy, model)
        spending = graph_inputs.Spending(out, max_dollars)
        asked = spending.model(judge)
        graph_inputs.locate_events(corpus, traces, asked, workers)
        plan = validation.plan_trials(graph, corpus.events, per_edge)
        trials = validation.trials_of(plan, corpus.events, graph_inputs.load_chosen(traces, plan))
        if not trials:
            raise AttributionError(
                "no trace holds a candidate edge's source before its target; "
                "give the labels and traces that the graph was built from"
            )
        player = live(function, str(replay), spending.journal) if function else simulated(asked)
        rollout = Rollout(corpus.taxonomy, asked, player)
        with click.progressbar(length=len(trials), label="Patching", file=sys.stderr) as bar:
            result = validation.validate(graph, trials, rollout, workers, lambda: bar.update(1))
        if result.graph.edges != graph.edges:
            how = f"live by {replay}" if replay else "simulated"
            note = one_line(f"Effects are model-labelled by {judge}, with replays {how}.")
            result.graph.provenance = list(dict.fromkeys([*graph.provenance, note]))
        stream.write(result.graph.model_dump_json(indent=2) + "\n")
    _report_validated(result)
    _say(f"{spending.summary()} Wrote {out}.")
    if result.stopped:
        raise AttributionError(f"{result.stopped}. The same command resumes from here.")


@command.command()
@click.argument("file", metavar="[GRAPH]", required=False, type=PATH)
@click.option(
    "--format",
    "style",
    type=click.Choice(["table", "mermaid", "svg"], case_sensitive=False),
    help="By default, what the name of --out says, else table.",
)
@click.option("--out", type=PATH, metavar="FILE", help="Write to a file, such as graph.svg.")
def show(file: Path | None, style: str | None, out: Path | None) -> None:
    """Show a graph with its repair order. Without GRAPH, show the bundled one."""
    from otel_attribution.attribution.graph import load_graph
    from otel_attribution.cli.console import stdout_console
    from otel_attribution.reports.graph_picture import graph_svg
    from otel_attribution.reports.graph_text import graph_mermaid, graph_table

    style = style or (_FORMATS.get(out.suffix.lower()) if out and out.suffix else "table")
    if style is None:
        raise AttributionError(f"cannot tell a format from {out}; name it .svg, or pass --format")
    graph = load_graph(file)
    with output.atomic_write(out or output.STDOUT, _inputs(file)) as stream:
        if style == "table":
            console = stdout_console()
            console.file = stream
            for part in graph_table(graph, console.width):
                console.print(part)
        else:
            stream.write(graph_svg(graph) if style == "svg" else graph_mermaid(graph))


def _inputs(*paths: Path | None, taxonomy: str | None = None) -> list[Path]:
    return [*filter(None, paths), *([Path(taxonomy)] if taxonomy else [])]


def _check_judging(traces: tuple[Path, ...], max_dollars: float) -> None:
    if not traces:
        raise AttributionError("the judge needs the traces to read; pass --traces PATH")
    if any(str(path) == output.STDOUT or path.is_fifo() for path in traces):
        raise AttributionError("with a judge the traces are read twice; save them to a file")
    if math.isnan(max_dollars):
        raise click.BadParameter("give an amount, such as 5", param_hint="--max-dollars")


def _check_placed(corpus: Corpus, has_traces: bool) -> None:
    places = [
        e.onset for events in corpus.events.values() if len(events) > 1 for e in events.values()
    ]
    if not (unplaced := places.count(None)):
        return
    cure = 'give each a "step", or a "span_id" ' + (
        "of its trace, or pass --judge MODEL" if has_traces else "and pass --traces PATH"
    )
    if unplaced == len(places):
        raise AttributionError(f"the errors cannot be put in order; {cure}")
    output.warn(f"{unplaced:,} of {len(places):,} errors count as present but unordered; {cure}")


def _report_built(graph: ErrorGraph, out: Path) -> None:
    candidates = [edge for edge in graph.edges if edge.candidate]
    _say(
        f"Wrote {out}: {plural(len(graph.edges), 'edge')} from {plural(graph.traces, 'trace')}, "
        f"{len(candidates):,} kept by pruning."
    )
    doubtful = sum((edge.chance or 0) > _MAX_CHANCE for edge in candidates)
    if doubtful:
        output.warn(
            f"{doubtful} of the {len(candidates)} could be chance: shuffled events give edges that "
            "score as high; add traces before you trust them"
        )
    if not graph.edges:
        _say("No category of error both precedes another and makes it likelier.")
    elif str(out) != output.STDOUT:
        click.echo(f"  see it: otel-attribution graph show {shlex.quote(str(out))}", err=True)
        click.echo("  use it: copy it into your model bundle's folder as graph.json", err=True)


def _report_validated(result: Validation) -> None:
    verdicts = {True: "validated", False: "rejected", None: "too few confirmed patches"}
    for edge in result.graph.edges:
        if (tally := result.tallies.get((edge.source, edge.target))) is None:
            continue
        counts = {
            **{fate.replace("_", " "): count for fate, count in tally.fates.most_common()},
            "not confirmed": tally.unconfirmed,
            "with unusable replies": tally.unusable,
        }
        details = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        verdict = verdicts[edge.validated] if tally.finished else "not finished"
        _say(f"{edge.source} → {edge.target}: {verdict} ({details or 'no trial ran'})")


def _say(line: str) -> None:
    """On standard error, since the graph may take standard output."""
    click.echo(one_line(line), err=True)
