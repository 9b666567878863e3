"""`augment`: more successful runs to train on, played by a language model."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, TextIO

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import plural
from otel_attribution.cli import output
from otel_attribution.cli.options import PATH, check_amount, rules_options, spending_options
from otel_attribution.schemas.rules import Rules

if TYPE_CHECKING:
    from otel_attribution.analysis import Analyzer
    from otel_attribution.training.augment.batch import ReplayBatch
    from otel_attribution.training.augment.sources import SourceRun


@click.command("augment")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("--out", required=True, type=PATH, metavar="FILE", help="Where the replays go.")
@click.option("--llm", required=True, metavar="NAME", help="A litellm model: openai/gpt-4o-mini.")
@click.option("--labels", type=PATH, metavar="FILE", help="Outcomes and right answers, if known.")
@click.option("--replays", type=click.IntRange(1), default=5, metavar="N", help="A run; default 5.")
@spending_options("The spending cap; default 5.", "At once; default 4.")
@rules_options
def command(
    paths: tuple[Path, ...],
    out: Path,
    llm: str,
    labels: Path | None,
    replays: int,
    max_dollars: float,
    concurrency: int,
    rules: Rules,
) -> None:
    """Have a language model solve recorded tasks again, to give `train` more healthy runs.

    The model is sent each run's task, instructions and tool results, redacted, and never its
    answer. No tool is run. A replay is kept only if its answer passes a check.

    Give it training runs only, never those that you evaluate on.
    """
    from otel_attribution.analysis import Analyzer
    from otel_attribution.cli.spending import paid_model, say_spent
    from otel_attribution.llm.budget import Budget
    from otel_attribution.training.augment.batch import TEMPERATURE, ReplayBatch

    check_amount(max_dollars)
    with output.open_output(out, [*paths, *filter(None, [labels])]) as stream:
        analyzer, budget = Analyzer(rules=rules), Budget(max_dollars)
        sources = _sources(paths, labels, analyzer)
        batch = ReplayBatch(paid_model(llm, budget, TEMPERATURE), analyzer, concurrency)
        is_interrupted = _write_replays(batch, sources, replays, stream)
        kept, stopped_by = len(batch.alignments), batch.breaker.opened_by
        _summarize(batch)
        say_spent(budget.spent)
        if not kept:
            if is_interrupted:
                raise KeyboardInterrupt
            raise stopped_by or AttributionError(
                "no replay was kept, so nothing was written; try a stronger model"
            )
    output.say(f"Wrote {plural(kept, 'run')} to {out}; give `train` that file too.")
    if is_interrupted:
        raise KeyboardInterrupt
    if stopped_by:
        output.warn(f"stopped early: {stopped_by}")


def _sources(paths: tuple[Path, ...], labels: Path | None, analyzer: Analyzer) -> list[SourceRun]:
    from otel_attribution.ingest.files.labels import read_labels
    from otel_attribution.ingest.files.traces import load_traces
    from otel_attribution.judge.offline import JUDGE_TEXT_LIMIT
    from otel_attribution.training.augment.sources import find_sources

    known = read_labels(labels) if labels else {}
    skipped: Counter[str] = Counter()
    traces = load_traces(paths, output.warn, JUDGE_TEXT_LIMIT)
    sources = list(find_sources(traces, known, analyzer, skipped))
    output.say(f"Replaying {len(sources):,} of {plural(len(sources) + skipped.total(), 'run')}.")
    _list("skipped", skipped)
    if not sources:
        raise AttributionError("no run can be replayed; give successful runs with their content")
    return sources


def _write_replays(
    batch: ReplayBatch, sources: list[SourceRun], replays: int, stream: TextIO
) -> bool:
    """Whether Ctrl-C ended it. What was paid for by then is still worth keeping."""
    from rich.console import Console
    from rich.progress import track

    from otel_attribution.exporters.otlp_file import write_spans

    console, total = Console(stderr=True), len(sources) * replays
    ended, is_piped = batch.run(sources, replays), not console.is_terminal
    try:
        for spans in track(ended, "", total, console=console, transient=True, disable=is_piped):
            write_spans(stream, spans)
    except KeyboardInterrupt:
        return True
    return False


def _summarize(batch: ReplayBatch) -> None:
    kept = batch.alignments
    output.say(f"Kept {len(kept):,} of {plural(len(kept) + batch.rejected.total(), 'replay')}.")
    _list("rejected", batch.rejected)
    if kept:
        spread = f"from {min(kept):.2f} to {max(kept):.2f}"
        output.say(
            f"Alignment with their sources: median {median(kept):.2f}, {spread} (1 is a copy)."
        )


def _list(outcome: str, reasons: Counter[str]) -> None:
    for reason, count in reasons.most_common():
        output.say(f"- {count:,} {outcome}: {reason}")
