"""`evaluate`: how often the reports agree with the user's own labels."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_attribution.cli.output import warn
from otel_attribution.schemas.errors import AttributionError

if TYPE_CHECKING:
    from otel_attribution.training.evaluation.matching import Matching
    from otel_attribution.training.evaluation.metrics import Estimate
    from otel_attribution.training.evaluation.scorecard import Scorecard, Table

RESULT_VERSION = 1

_HEADINGS = {
    "agent_accuracy": "right agent",
    "step_accuracy": "right step",
    "cause_in_top_fifth": "cause in top fifth",
    "errors_in_top_fifth": "errors in top fifth",
    "auroc": "AUROC",
    "failed_flagged": "failed runs flagged",
    "false_alarms": "false alarms",
}
_PATH = click.Path(path_type=Path)


@click.command("evaluate")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@click.option(
    "--labels",
    metavar="FILE",
    required=True,
    type=_PATH,
    help='One JSON object a line, such as {"trace_id": "...", "success": false}.',
)
@click.option("--model", metavar="DIR", type=_PATH, help="A bundle to use in place of the default.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
def command(paths: tuple[Path, ...], labels: Path, model: Path | None, as_json: bool) -> None:
    """Measure accuracy on your own labelled traces, beside simple rules.

    Use traces that the model was not trained or calibrated on, or the figures will flatter it.
    """
    from otel_attribution.analysis import Analyzer
    from otel_attribution.ingest.files import read_traces
    from otel_attribution.ingest.labels import read_labels
    from otel_attribution.training.evaluation.matching import Matching
    from otel_attribution.training.evaluation.scorecard import score

    matching = Matching(read_labels(labels))
    card = score(matching.cases(read_traces(paths, warn), Analyzer(model)))
    if len(matching.unknown_traces) == len(matching.labels):
        raise AttributionError(
            f"{labels}: no label's trace_id is among the traces; use the ids that `analyze` prints"
        )
    for warning in matching.warnings():
        warn(warning)
    if not card.locating and not card.detecting:
        raise AttributionError(
            f"{labels}: nothing to measure; give an agent run a success or a root_cause_span_id"
        )
    if as_json:
        click.echo(json.dumps(_result(card, matching)))
    else:
        _print(card, matching)


def _result(card: Scorecard, matching: Matching) -> dict[str, object]:
    return {
        "version": RESULT_VERSION,
        "traces": matching.evaluated,
        "unlabelled_traces": matching.unlabelled,
        **asdict(card),
        "left_out": card.left_out(),
        "unmatched": {
            "traces": matching.unknown_traces,
            "spans": sorted(set(matching.unknown_spans)),
            "agents": matching.unknown_agents,
        },
        "unscored_traces": matching.unscored_traces,
    }


def _print(card: Scorecard, matching: Matching) -> None:
    click.echo(
        f"Traces: {matching.evaluated} evaluated, {matching.unlabelled} without a label. "
        "In brackets: 95% intervals."
    )
    for title, table in {"Which step?": card.locating, "Which runs?": card.detecting}.items():
        if table:
            click.echo(f"\n{_layout(title, table)}")
    if left_out := card.left_out():
        click.echo("\nLeft out, for want of labels:")
        for measure, needs in left_out.items():
            click.echo(f"  {_HEADINGS[measure]}: needs {needs}")


def _layout(title: str, table: Table) -> str:
    """A method a row and a measure a column. The first row is the model's, with every measure."""
    first = next(iter(table.values()))
    rows = [
        [title, *(_HEADINGS[measure] for measure in first)],
        ["", *(f"n = {estimate.n}" for estimate in first.values())],
        *([method, *(_cell(m, row.get(m)) for m in first)] for method, row in table.items()),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    for emphasized in (0, 2):
        lines[emphasized] = click.style(lines[emphasized], bold=True)
    return "\n".join(lines)


def _cell(measure: str, estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    if measure == "auroc":
        return f"{estimate.value:.2f} [{estimate.low:.2f}, {estimate.high:.2f}]"
    # A false-alarm rate is read against a target of about 1%.
    digits = 1 if measure == "false_alarms" else 0
    value, low, high = (
        f"{100 * x:.{digits}f}" for x in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value:>3}% [{low}, {high}]"
