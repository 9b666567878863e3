"""`compare`: two windows of runs in, what changed out."""

import json
import sys
from contextlib import nullcontext
from datetime import datetime
from functools import cache
from pathlib import Path

import click

from otel_attribution.cli import output
from otel_attribution.cli.options import PATH, model_option, rules_options
from otel_attribution.schemas.rules import Rules


@click.command("compare")
@click.argument("before", type=PATH)
@click.argument("after", type=PATH, required=False)
@click.option(
    "--split-at",
    type=datetime.fromisoformat,
    metavar="TIME",
    help="Split one input at a time such as 2026-03-01T14:00; local unless it has an offset.",
)
@click.option(
    "--split-by", metavar="ATTRIBUTE", help="Split one input by an attribute: service.version, say."
)
@click.option(
    "--values",
    nargs=2,
    metavar="OLD NEW",
    help="The attribute's two values; by default, the two that appeared last.",
)
@model_option
@rules_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--markdown", is_flag=True, help="Print a comment for a pull request.")
@click.option("--html", type=PATH, metavar="FILE", help="Write a self-contained page.")
def command(
    before: Path,
    after: Path | None,
    split_at: datetime | None,
    split_by: str | None,
    values: tuple[str, str] | None,
    model: Path | None,
    rules: Rules,
    as_json: bool,
    markdown: bool,
    html: Path | None,
) -> None:
    """Say what changed between two sets of runs.

    BEFORE and AFTER are trace files or folders. One input can be split by time or by an
    attribute. Given one input and no split, it finds when each change began.

    Exits 1 if the later runs are worse, 0 if not, and 2 on input that it cannot read.
    """
    from otel_attribution.analysis import Analyzer
    from otel_attribution.comparison.windows import compare_sources
    from otel_attribution.reports import comparison as reports

    if as_json + markdown + (str(html) == output.STDOUT) > 1:
        raise click.UsageError("only one of --json, --markdown and --html - can be printed")
    inputs = [before, after] if after else [before]
    with output.open_output(html, inputs) if html else nullcontext() as page:
        analyzer, warn = Analyzer(model, rules), cache(output.warn)
        found = compare_sources(analyzer, warn, before, after, split_at, split_by, values)
        if page:
            page.write(reports.html(found))
    try:
        if as_json:
            click.echo(json.dumps(found.to_dict()))
        elif markdown:
            click.echo(reports.markdown(found), nl=False)
        elif str(html) != output.STDOUT:
            reports.print_comparison(found, output.stdout_console())
    except BrokenPipeError:  # `compare | head` must still fail a gate.
        output.discard_stdout()
    sys.exit(int(found.regressed))
