"""`doctor`: what a user's traces give us to work with, what they lack, and the cure."""

from pathlib import Path

import click

from otel_attribution.cli import output
from otel_attribution.cli.fitting import PATH
from otel_attribution.reports.text import one_line, plural


@click.command("doctor")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
def command(paths: tuple[Path, ...]) -> None:
    """Check that your traces hold what scoring needs, and say how to fix them.

    PATH is anything that `analyze` reads. Exits 0 whatever it finds, and 2 on input that it
    cannot read.
    """
    from otel_attribution.ingest.coverage import Coverage
    from otel_attribution.ingest.files.traces import read_traces

    checkup = Coverage()
    for group in read_traces(paths, output.warn):
        checkup.add(group.spans, group.warnings)
    steps = checkup.kinds.total()
    click.echo(
        f"{plural(checkup.traces, 'trace')} with {plural(checkup.spans, 'span')}: "
        f"{plural(checkup.runs, 'run')} of {plural(steps, 'step')} in all"
    )
    lists = {"Dialects": checkup.dialects, "Steps": checkup.kinds, "Agents": checkup.agents}
    for title, counts in lists.items():
        if counts:
            shown = [f"{one_line(name, 40)} ({count:,})" for name, count in counts.most_common(8)]
            click.echo(f"{title + ':':<10}{', '.join(shown)}{', …' if len(counts) > 8 else ''}")
    if checkup.runs:
        click.echo("\nRecorded")
    for fact, possible in (+checkup.possible).items():
        click.echo(f"  {fact:<30}{checkup.recorded[fact]:>7,} of {possible:,}")
    problems = checkup.problems()
    click.echo("\nTo fix" if problems else "\nNothing that scoring needs is missing.")
    for problem in problems:
        text = one_line(problem)
        click.echo(click.wrap_text(text, 96, initial_indent="  - ", subsequent_indent="    "))
