"""`doctor`: what a user's traces give us to work with, what they lack, and how to fix that."""

from pathlib import Path

import click

from otel_attribution._internal.text import one_line, plural
from otel_attribution.cli import output
from otel_attribution.cli.options import PATH, plugin_option


@click.command("doctor")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@plugin_option
def command(paths: tuple[Path, ...]) -> None:
    """Check that your traces hold what scoring needs, and say how to fix them.

    PATH is anything that `analyze` reads. Exits 0 whatever it finds, and 2 on input that it
    cannot read.
    """
    from otel_attribution.ingest.coverage import Coverage
    from otel_attribution.ingest.files.traces import read_traces

    coverage = Coverage()
    for group in read_traces(paths, output.warn):
        coverage.add(group.spans, group.warnings)
    steps = coverage.kinds.total()
    click.echo(
        f"{plural(coverage.traces, 'trace')} with {plural(coverage.spans, 'span')}: "
        f"{plural(coverage.runs, 'run')} of {plural(steps, 'step')} in all"
    )
    lists = {"Dialects": coverage.dialects, "Steps": coverage.kinds, "Agents": coverage.agents}
    for title, counts in lists.items():
        if counts:
            shown = [f"{one_line(name, 40)} ({count:,})" for name, count in counts.most_common(8)]
            click.echo(f"{title + ':':<10}{', '.join(shown)}{', …' if len(counts) > 8 else ''}")
    if coverage.runs:
        click.echo("\nRecorded")
    for fact, possible in (+coverage.possible).items():
        click.echo(f"  {fact:<30}{coverage.recorded[fact]:>7,} of {possible:,}")
    problems = coverage.problems()
    click.echo("\nTo fix" if problems else "\nNothing that scoring needs is missing.")
    for problem in problems:
        text = one_line(problem)
        click.echo(click.wrap_text(text, 96, initial_indent="  - ", subsequent_indent="    "))
