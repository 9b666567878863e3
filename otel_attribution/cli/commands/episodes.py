"""`episodes`: trace files in, one failure episode a line out."""

import sys
from collections import Counter
from functools import cache
from pathlib import Path

import click

from otel_attribution._internal.text import plural
from otel_attribution.cli import output
from otel_attribution.cli.options import PATH, model_option, rules_options
from otel_attribution.schemas.rules import Rules

_MAX_TRACE_WARNINGS = 20


@click.command("episodes")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@model_option
@rules_options
@click.option("--labels", type=PATH, metavar="FILE", help="Outcomes that the traces do not hold.")
@click.option("--no-text", is_flag=True, help="Leave out prompts, arguments, results and errors.")
def command(
    paths: tuple[Path, ...], model: Path | None, rules: Rules, labels: Path | None, no_text: bool
) -> None:
    """Print each failed or anomalous run as a line of JSON.

    PATH is anything that `analyze` reads. The episodes hold the runs' text, with secrets and
    personal data redacted. Save them to a file, or pipe them to `otel-attribution cluster -`.
    """
    from otel_attribution.analysis import Analyzer
    from otel_attribution.episodes.building import apply_label, build_episodes
    from otel_attribution.ingest.files.labels import read_labels
    from otel_attribution.ingest.files.traces import load_traces

    analyzer = Analyzer(model, rules)
    known = read_labels(labels) if labels else {}
    warn = cache(output.warn)  # Most warnings are the same for all of an app's traces.
    counts: Counter[str] = Counter()
    for trace in load_traces(paths, warn):
        if label := known.get(trace.trace_id):
            apply_label(trace, label)
        (analysis,) = analyzer.analyze([trace])
        for warning in analysis.report.warnings:
            if warn.cache_info().currsize < _MAX_TRACE_WARNINGS:
                warn(warning)
        episodes = build_episodes(analysis, analyzer.bundle.extractor.vae, include_text=not no_text)
        sys.stdout.writelines(episode.to_line() for episode in episodes)
        counts.update(runs=len(trace.runs), episodes=len(episodes), labelled=bool(label))
    if known and not counts["labelled"]:
        warn("no label names a trace in the input; check their trace_id values")
    if not counts["episodes"]:
        advice = "" if model or labels else "; --labels or a fitted --model may find more"
        output.tell(
            "note", f"nothing failed or was flagged in {plural(counts['runs'], 'run')}{advice}"
        )
