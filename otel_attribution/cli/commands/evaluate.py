"""`evaluate`: how often the reports agree with the user's own labels."""

import json
from pathlib import Path

import click

from otel_attribution.cli.judging import judge_options, open_judge
from otel_attribution.cli.options import model_option, rules_options
from otel_attribution.cli.output import warn
from otel_attribution.judge.options import JudgeOptions
from otel_attribution.schemas.rules import Rules

_PATH = click.Path(path_type=Path)


@click.command("evaluate")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=_PATH)
@click.option(
    "--labels",
    metavar="FILE",
    type=_PATH,
    help='One JSON object a line, such as {"trace_id": "...", "success": false}; or a folder. '
    "By default, the feedback and outcomes in the traces.",
)
@model_option
@rules_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
@judge_options("--judge-all", "--graph")
@click.option("--random-graph", is_flag=True, help="As a control, judge again with a random graph.")
def command(
    paths: tuple[Path, ...],
    labels: Path | None,
    model: Path | None,
    rules: Rules,
    as_json: bool,
    judging: JudgeOptions | None,
    random_graph: bool,
) -> None:
    """Measure accuracy on your own labelled traces, beside simple rules.

    Use traces that the model was not trained or calibrated on, or the figures will flatter it.
    """
    from otel_attribution.evaluation.evaluate import evaluate
    from otel_attribution.evaluation.judges import add_judge
    from otel_attribution.reports.evaluation import evaluation_lines

    if random_graph and not judging:
        raise click.UsageError("--random-graph is for the judge; add --judge MODEL")
    result = evaluate(paths, labels, model, warn, for_judge=judging is not None, rules=rules)
    if judging:
        inputs = [*paths, labels] if labels else [*paths]
        add_judge(result, judging, model, random_graph, open_judge(judging, inputs), warn)
    click.echo(json.dumps(result.to_dict()) if as_json else "\n".join(evaluation_lines(result)))
