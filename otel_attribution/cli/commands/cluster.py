"""`cluster`: episode files in, groups of like failures out."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import plural
from otel_attribution.cli import output
from otel_attribution.cli.options import PATH

if TYPE_CHECKING:
    from otel_attribution.reports.clusters.groups import Group


@click.command("cluster")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option(
    "--compare",
    nargs=2,
    metavar="OLD NEW",
    help="Compare two service versions, policy versions or models, or two of the PATHs.",
)
@click.option("--export", type=PATH, metavar="FILE", help="Write the tasks as a regression set.")
@click.option(
    "--group",
    "numbers",
    type=int,
    multiple=True,
    metavar="N",
    help="Export only this group. May be repeated.",
)
def command(
    paths: tuple[Path, ...],
    as_json: bool,
    compare: tuple[str, str] | None,
    export: Path | None,
    numbers: tuple[int, ...],
) -> None:
    """Group failure episodes by how they failed, and list their issues.

    PATH is an episode file, a folder of them, or - for standard input. To start from traces:

    \b
      otel-attribution episodes traces/ | otel-attribution cluster -
    """
    if numbers and not export:
        raise click.UsageError("--group says what to export; add --export FILE")
    if as_json and str(export) == output.STDOUT:
        raise click.UsageError("--json and --export - both want standard output; name a file")

    from otel_attribution.reports.clusters.comparison import compare_sides
    from otel_attribution.reports.clusters.files import check_not_input, cluster_files
    from otel_attribution.reports.clusters.json_output import select_groups, summary
    from otel_attribution.reports.clusters.terminal import print_groups

    if export:
        check_not_input(export, paths)
    clustering, origins = cluster_files(paths, output.warn)
    for note in clustering.notes:
        output.warn(note)
    comparison = compare_sides(clustering, origins, *compare) if compare else None
    if export:
        _export(select_groups(clustering, numbers), export, paths)
    if as_json:
        click.echo(json.dumps(summary(clustering, comparison)))
    elif str(export) != output.STDOUT:
        print_groups(output.stdout_console(), clustering, comparison)


def _export(groups: list[Group], path: Path, inputs: Sequence[Path]) -> None:
    from otel_attribution.reports.clusters.json_output import regression_set

    tasks = [task for group in groups for task in regression_set(group)]
    textless = sum(not member.task for group in groups for member in group.members)
    hint = "record with episode_text=True, or run `episodes` on traces with content"
    if textless and not tasks:
        raise AttributionError(f"these episodes hold no task text to export; {hint}")
    with output.open_output(path, inputs) as stream:
        stream.writelines(json.dumps(task) + "\n" for task in tasks)
    if textless:
        output.warn(f"left out {plural(textless, 'episode')} without task text; {hint}")
    if str(path) != output.STDOUT:
        output.tell("wrote", f"{plural(len(tasks), 'task')} to {path}")
