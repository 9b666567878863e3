"""The result of `evaluate` as text."""

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table

from otel_attribution._internal.text import plural
from otel_attribution.evaluation import scorecard
from otel_attribution.evaluation.evaluate import EvaluationResult, JudgeSummary
from otel_attribution.evaluation.metrics import Estimate

_HEADINGS = {
    "agent_accuracy": "right agent",
    "step_accuracy": "right step",
    "cause_in_top_fifth": "cause in top fifth",
    "errors_in_top_fifth": "errors in top fifth",
    "auroc": "AUROC",
    "failed_flagged": "failed runs flagged",
    "false_alarms": "false alarms",
    "weighted_f1": "weighted F1",
    "macro_f1": "macro F1",
    "location_accuracy": "location",
    "location_precision": "its precision",
    "joint_accuracy": "joint",
    "joint_precision": "its precision",
}
_UNLIMITED_WIDTH = 1000  # A wrapped or cut figure would be misread.


def evaluation_lines(result: EvaluationResult) -> Iterator[str]:
    card, matching = result.card, result.matching
    yield (
        f"Traces: {matching.evaluated} evaluated, {matching.unlabelled} without a label. "
        "In brackets: 95% intervals."
    )
    titles = "Which step?", "Which runs?", "Which errors?"
    for title, rows in zip(titles, (card.locating, card.detecting, card.listing), strict=True):
        if rows:
            yield from ("", *_table(title, rows))
    if result.judges:
        yield ""
    yield from (f"{method}: {_describe(summary)}" for method, summary in result.judges.items())
    if left_out := card.left_out():
        yield "\nLeft out, for want of labels:"
        yield from (f"  {_HEADINGS[measure]}: needs {needs}" for measure, needs in left_out.items())


def _describe(summary: JudgeSummary) -> str:
    fewest, most = min(summary.edges_by_fold), max(summary.edges_by_fold)
    parts = [
        plural(summary.verdicts, "verdict"),
        f"{summary.tokens_per_verdict:,} tokens each" if summary.verdicts else "",
        f"{plural(summary.without_verdict, 'trace')} without" if summary.without_verdict else "",
        "guided by " + (f"{fewest} to " if fewest < most else "") + plural(most, "edge"),
    ]
    return ", ".join(filter(None, parts))


def _table(title: str, rows: scorecard.Table) -> Iterator[str]:
    """A method a row and a measure a column, headed by the first row's `n`."""
    sizes: dict[str, int] = {}
    for row in rows.values():
        sizes |= {measure: row[measure].n for measure in row if measure not in sizes}
    table = Table(title, *(_HEADINGS[measure] for measure in sizes), box=None, pad_edge=False)
    table.add_row("", *(f"n = {n}" for n in sizes.values()))
    for position, (method, row) in enumerate(rows.items()):
        cells = (_cell(measure, row.get(measure)) for measure in sizes)
        table.add_row(method, *cells, style=None if position else "bold")
    console = Console(width=_UNLIMITED_WIDTH, highlight=False, markup=False)
    with console.capture() as capture:
        console.print(table)
    return map(str.rstrip, capture.get().splitlines())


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
