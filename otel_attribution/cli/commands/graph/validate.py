"""`graph validate`: test a graph's candidate edges by patching and replaying runs."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import one_line
from otel_attribution.cli import output
from otel_attribution.cli.commands.graph.options import (
    check_judging,
    event_options,
    input_files,
)
from otel_attribution.cli.options import PATH

if TYPE_CHECKING:
    from otel_attribution.cli.commands.graph.inputs import Corpus
    from otel_attribution.error_graph.validation.rollout import Trial
    from otel_attribution.error_graph.validation.trials import Validation
    from otel_attribution.schemas.graph import ErrorGraph


@click.command("validate")
@click.argument("file", metavar="GRAPH", type=PATH)
@click.option("--judge", required=True, metavar="MODEL", help="A litellm model: openai/gpt-4o.")
@click.option("--out", type=PATH, metavar="FILE", help="Where the result goes; by default, GRAPH.")
@event_options
@click.option("--replay", metavar="MODULE:FUNCTION", help="Replay with your agent, not the judge.")
@click.option(
    "--per-edge",
    type=click.IntRange(1),
    default=30,
    metavar="N",
    help="The most traces to patch for one edge; default 30.",
)
def command(
    file: Path,
    judge: str,
    out: Path | None,
    labels: tuple[Path, ...],
    traces: tuple[Path, ...],
    taxonomy: str | None,
    model: Path | None,
    max_dollars: float,
    concurrency: int,
    replay: str | None,
    per_edge: int,
) -> None:
    """Test each candidate edge: repair its source, replay, and see if its target goes.

    Give the LABELS and --traces that GRAPH was built from. The judge is sent the traces' text,
    redacted. No tool is ever run. If it stops, run it again: paid-for answers are kept.
    """
    from otel_attribution.cli.commands.graph.inputs import Spending, locate_events, read_corpus
    from otel_attribution.error_graph import load_graph
    from otel_attribution.error_graph.validation.replay import live, simulated
    from otel_attribution.error_graph.validation.rollout import Rollout
    from otel_attribution.error_graph.validation.trials import validate

    check_judging(traces, max_dollars)
    graph, out = load_graph(file), out or file
    if not any(edge.candidate for edge in graph.edges):
        raise AttributionError(f"{file} has no candidate edge to test; build it from more traces")
    function = _import_function(replay) if replay else None
    with Spending(out, max_dollars) as spending:
        with output.atomic_write(out, input_files(labels, traces, taxonomy)) as stream:
            corpus = read_corpus(labels, traces, taxonomy, model)
            asked = spending.model(judge)
            locate_events(corpus, traces, asked, concurrency)
            trials = _trials(graph, corpus, traces, per_edge)
            player = live(function, str(replay), spending.journal) if function else simulated(asked)
            rollout = Rollout(corpus.taxonomy, asked, player)
            with click.progressbar(length=len(trials), label="Patching", file=sys.stderr) as bar:
                result = validate(graph, trials, rollout, concurrency, lambda: bar.update(1))
            if result.graph.edges != graph.edges:
                how = f"live by {replay}" if replay else "simulated"
                note = one_line(f"Effects are model-labelled by {judge}, with replays {how}.")
                result.graph.provenance = list(dict.fromkeys([*graph.provenance, note]))
            stream.write(result.graph.to_json())
        _report(result)
        output.say(f"Wrote {out}.")
        if result.stopped:
            raise result.stopped


def _trials(
    graph: ErrorGraph, corpus: Corpus, paths: tuple[Path, ...], per_edge: int
) -> list[Trial]:
    from otel_attribution.cli.commands.graph.inputs import load_chosen
    from otel_attribution.error_graph.validation.trials import plan_trials, trials_of

    plan = plan_trials(graph, corpus.events, per_edge)
    if not plan:
        raise AttributionError(
            "no trace holds a candidate edge's source before its target; "
            "give the labels and traces that the graph was built from"
        )
    if trials := trials_of(plan, corpus.events, load_chosen(paths, plan)):
        return trials
    raise AttributionError(
        "the traces hold no prompt, reply or tool text to patch; "
        "turn on content capture in your instrumentation"
    )


def _import_function(name: str) -> Callable[..., Any]:
    """From "module:function", where the module may be in the current folder."""
    module, _, attribute = name.partition(":")
    if not module or not attribute:
        raise AttributionError(f"--replay {name} names no function; write it as module:function")
    sys.path.append(str(Path.cwd()))
    try:
        function = getattr(importlib.import_module(module.removesuffix(".py")), attribute)
    except Exception as error:
        raise AttributionError(f"cannot load {name}: {error!r}; check the name") from None
    if not callable(function):
        raise AttributionError(f"{name} is not a function; name one")
    found: Callable[..., Any] = function
    return found


def _report(result: Validation) -> None:
    verdicts = {True: "validated", False: "rejected", None: "too few confirmed patches"}
    for edge in result.graph.edges:
        if (tally := result.edge_counts.get((edge.source, edge.target))) is None:
            continue
        counts = {
            **{fate.replace("_", " "): count for fate, count in tally.outcomes.most_common()},
            "not confirmed": tally.unconfirmed,
            "without a usable reply": tally.unusable,
        }
        details = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        verdict = verdicts[edge.validated] if tally.finished else "not finished"
        output.say(f"{edge.source} → {edge.target}: {verdict} ({details or 'no trial ran'})")
