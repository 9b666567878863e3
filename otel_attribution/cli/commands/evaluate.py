"""`evaluate`: how often the reports agree with the user's own labels."""

from __future__ import annotations

import json
from dataclasses import asdict
from functools import partial
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import plural
from otel_attribution.cli.judging import JudgeOptions, judge_options, make_judge, open_session
from otel_attribution.cli.output import warn

if TYPE_CHECKING:
    from otel_attribution.evaluation.judges import JudgeSummary
    from otel_attribution.evaluation.matching import Matching
    from otel_attribution.evaluation.metrics import Estimate
    from otel_attribution.evaluation.scorecard import Scorecard, Table

RESULT_VERSION = 1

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
_PATH = click.Path(path_type=Path)


@click.command("evaluate")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@click.option(
    "--labels",
    metavar="FILE",
    required=True,
    type=_PATH,
    help='One JSON object a line, such as {"trace_id": "...", "success": false}; or a folder.',
)
@click.option("--model", metavar="DIR", type=_PATH, help="A bundle to use in place of the default.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
@judge_options("--judge-all", "--graph")
@click.option("--random-graph", is_flag=True, help="As a control, judge again with a random graph.")
def command(
    paths: tuple[Path, ...],
    labels: Path,
    model: Path | None,
    as_json: bool,
    judging: JudgeOptions | None,
    random_graph: bool,
) -> None:
    """Measure accuracy on your own labelled traces, beside simple rules.

    Use traces that the model was not trained or calibrated on, or the figures will flatter it.
    """
    from otel_attribution.analysis import Analyzer
    from otel_attribution.error_graph.labels import gather_labels
    from otel_attribution.evaluation.matching import Matching
    from otel_attribution.evaluation.scorecard import score
    from otel_attribution.ingest.files.traces import read_traces

    if random_graph and not judging:
        raise click.UsageError("--random-graph is for the judge; add --judge MODEL")
    matching = Matching(gather_labels([labels]), keeps_cases=judging is not None)
    card = score(matching.cases(read_traces(paths, warn), Analyzer(model)))
    if len(matching.unknown_traces) == len(matching.labels):
        raise AttributionError(
            f"{labels}: no label's trace_id is among the traces; use the ids that `analyze` prints"
        )
    for warning in matching.warnings():
        warn(warning)
    is_listed = card.listing or (judging and any(label.errors for _, label in matching.kept))
    if not card.locating and not card.detecting and not is_listed:
        raise AttributionError(
            f"{labels}: nothing to measure; give an agent run a success or a root_cause_span_id"
        )
    accounts: dict[str, JudgeSummary] = {}
    if judging:
        card, accounts = _judge(card, matching, judging, random_graph, model, [*paths, labels])
    if as_json:
        click.echo(json.dumps(_result(card, matching, accounts)))
    else:
        _print(card, matching, accounts)


def _judge(
    card: Scorecard,
    matching: Matching,
    options: JudgeOptions,
    random_graph: bool,
    model: Path | None,
    inputs: list[Path],
) -> tuple[Scorecard, dict[str, JudgeSummary]]:
    from otel_attribution.error_graph.events import label_events, onsets
    from otel_attribution.error_graph.labels import choose_taxonomy
    from otel_attribution.evaluation import judges
    from otel_attribution.evaluation.error_scores import lists_errors
    from otel_attribution.judge.offline import with_long_texts
    from otel_attribution.llm.runner import in_order

    listed = {label.trace_id: label for _, label in matching.kept if lists_errors(label)}
    names = {error.category for label in listed.values() for error in label.errors}
    taxonomy = choose_taxonomy(sorted(names), options.taxonomy, warn)
    # Matching has already warned of spans that are not there.
    events = label_events(listed, taxonomy, matching.groups.values(), lambda _: None)
    judge = make_judge(options, model, taxonomy)
    by_fold = judges.fold_judges(judge, {key: onsets(each) for key, each in events.items()})
    methods = {judges.JUDGE: by_fold}
    if random_graph and any(each.edges for each in by_fold):
        methods[judges.CONTROL] = judges.control_judges(by_fold)
    elif random_graph:
        warn("the judge is guided by no edge, so a random graph would change nothing")
    analyses = [
        with_long_texts(a, matching.groups[a.trace.trace_id].spans) for a, _ in matching.kept
    ]
    verdicts = {}
    with open_session(options, inputs) as session:
        for method, own in methods.items():
            # A verdicts file is a labels file too, with one line a trace.
            ask = partial(session.verdict, save=method == judges.JUDGE)
            jobs = [partial(ask, own[judges.fold_of(a.trace.trace_id)], a) for a in analyses]
            verdicts[method] = list(in_order(call, jobs, options.threads))
    accounts = {name: judges.JudgeSummary.of(own, verdicts[name]) for name, own in methods.items()}
    return judges.with_judges(card, matching.kept, verdicts, taxonomy), accounts


def _result(
    card: Scorecard, matching: Matching, accounts: dict[str, JudgeSummary]
) -> dict[str, object]:
    return {
        "version": RESULT_VERSION,
        "traces": matching.evaluated,
        "unlabelled_traces": matching.unlabelled,
        **asdict(card),
        "judges": {method: asdict(account) for method, account in accounts.items()},
        "left_out": card.left_out(),
        "unmatched": {
            "traces": matching.unknown_traces,
            "spans": sorted(set(matching.unknown_spans)),
            "agents": matching.unknown_agents,
        },
        "unscored_traces": matching.unscored_traces,
    }


def _print(card: Scorecard, matching: Matching, accounts: dict[str, JudgeSummary]) -> None:
    click.echo(
        f"Traces: {matching.evaluated} evaluated, {matching.unlabelled} without a label. "
        "In brackets: 95% intervals."
    )
    tables = {
        "Which step?": card.locating,
        "Which runs?": card.detecting,
        "Which errors?": card.listing,
    }
    for title, table in tables.items():
        if table:
            click.echo(f"\n{_layout(title, table)}")
    if accounts:
        click.echo()
    for method, account in accounts.items():
        click.echo(f"{method}: {_describe(account)}")
    if left_out := card.left_out():
        click.echo("\nLeft out, for want of labels:")
        for measure, needs in left_out.items():
            click.echo(f"  {_HEADINGS[measure]}: needs {needs}")


def _describe(account: JudgeSummary) -> str:
    fewest, most = min(account.edges_by_fold), max(account.edges_by_fold)
    parts = [
        plural(account.verdicts, "verdict"),
        f"{account.tokens_per_verdict:,} tokens each" if account.verdicts else "",
        f"{plural(account.without_verdict, 'trace')} without" if account.without_verdict else "",
        "guided by " + (f"{fewest} to " if fewest < most else "") + plural(most, "edge"),
    ]
    return ", ".join(filter(None, parts))


def _layout(title: str, table: Table) -> str:
    """A method a row and a measure a column, headed by the first row's `n`."""
    first: dict[str, Estimate] = {}
    for row in table.values():
        first |= {measure: row[measure] for measure in row if measure not in first}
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
