"""`graph validate`: test a graph's candidate edges by patching and replaying runs."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import one_line
from otel_attribution.cli import output
from otel_attribution.cli.options import PATH, check_judging, event_options, input_files
from otel_attribution.schemas.rules import Rules

if TYPE_CHECKING:
    from otel_attribution.error_graph.validation.trials import Validation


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
    rules: Rules,
    max_dollars: float,
    concurrency: int,
    replay: str | None,
    per_edge: int,
) -> None:
    """Test each candidate edge: repair its source, replay, and see if its target goes.

    Give the LABELS and --traces that GRAPH was built from. The judge is sent the traces' text,
    redacted. No tool is ever run. If it stops, run it again: paid-for answers are kept.
    """
    from otel_attribution.cli.spending import paid_model, resumable
    from otel_attribution.error_graph.inference import load_graph
    from otel_attribution.error_graph.validation.replay import import_function, live, simulated
    from otel_attribution.error_graph.validation.rollout import Rollout
    from otel_attribution.error_graph.validation.trials import validate
    from otel_attribution.training.graph_corpus import read_corpus

    check_judging(traces, max_dollars)
    graph, out = load_graph(file), out or file
    if not any(edge.candidate for edge in graph.edges):
        raise AttributionError(f"{file} has no candidate edge to test; build it from more traces")
    function = import_function(replay) if replay else None
    with resumable(out, max_dollars) as (budget, replies):
        with output.open_output(out, input_files(labels, traces, taxonomy)) as stream:
            corpus = read_corpus(labels, traces, taxonomy, model, output.warn, rules)
            llm = replies.cached(judge, paid_model(judge, budget))
            corpus.locate(llm, concurrency)
            trials = corpus.trials(graph, per_edge)
            player = live(function, str(replay), replies) if function else simulated(llm)
            rollout = Rollout(corpus.taxonomy, llm, player)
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


def _report(result: Validation) -> None:
    verdicts = {True: "validated", False: "rejected", None: "too few confirmed patches"}
    for edge in result.graph.edges:
        if (trials := result.edge_counts.get((edge.source, edge.target))) is None:
            continue
        counts = {
            **{name.replace("_", " "): count for name, count in trials.outcomes.most_common()},
            "not confirmed": trials.unconfirmed,
            "without a usable reply": trials.unusable,
        }
        details = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        verdict = verdicts[edge.validated] if trials.finished else "not finished"
        output.say(f"{edge.source} → {edge.target}: {verdict} ({details or 'no trial ran'})")
