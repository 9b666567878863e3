"""`cluster`: episode files in, groups of like failures out."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import plural
from otel_attribution.cli import output
from otel_attribution.cli.options import PATH

if TYPE_CHECKING:
    from otel_attribution.reports.clusters import Clustering, Group
    from otel_attribution.reports.clusters.comparison import VersionComparison
    from otel_attribution.schemas.episode import Episode

Origins = dict[Path, set[str]]  # The ids of the episodes in each input.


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
    """Group failure episodes by how they failed.

    PATH is an episode file, a folder of them, or - for standard input. To start from traces:

    \b
      otel-attribution episodes traces/ | otel-attribution cluster -
    """
    if numbers and not export:
        raise click.UsageError("--group says what to export; add --export FILE")
    if as_json and str(export) == output.STDOUT:
        raise click.UsageError("--json and --export - both want standard output; name a file")

    from otel_attribution.cli.console import stdout_console
    from otel_attribution.reports.clusters import cluster_episodes
    from otel_attribution.reports.clusters.documents import summary
    from otel_attribution.reports.clusters.view import print_groups

    if export:
        _check_not_input(export, paths)
    origins: Origins = {path: set() for path in paths}
    clustering = cluster_episodes(_read(origins))
    for note in clustering.notes:
        output.warn(note)
    comparison = _compare(clustering, origins, *compare) if compare else None
    if export:
        _export(_chosen(clustering, numbers), export, paths)
    if as_json:
        click.echo(json.dumps(summary(clustering, comparison)))
    elif str(export) != output.STDOUT:
        print_groups(stdout_console(), clustering, comparison)


def _read(origins: Origins) -> Iterator[Episode]:
    from otel_attribution.ingest.files.episodes import read_episodes

    for path, ids in origins.items():
        for episode in read_episodes(path, output.warn):
            ids.add(episode.episode_id)
            yield episode


def _compare(clustering: Clustering, origins: Origins, old: str, new: str) -> VersionComparison:
    from otel_attribution.reports.clusters.comparison import Side, VersionComparison, version_sides

    if Path(old) in origins and Path(new) in origins:
        return VersionComparison(
            *(Side(name, frozenset(origins[Path(name)])) for name in (old, new))
        )
    return version_sides(clustering, old, new)


def _check_not_input(export: Path, paths: Sequence[Path]) -> None:
    """`atomic_write` knows the files that are named, but in a folder only the trace files."""
    from otel_attribution.ingest.files.episodes import read_episodes

    is_inside = any(export.resolve().is_relative_to(path.resolve()) for path in paths)
    try:
        is_input = is_inside and export.is_file() and any(read_episodes(export, lambda _: None))
    except AttributionError:
        return
    if is_input:
        raise AttributionError(f"{export} is also an input and would be lost; write somewhere else")


def _chosen(clustering: Clustering, numbers: Sequence[int]) -> list[Group]:
    count = len(clustering.groups)
    for number in numbers:
        if not 1 <= number <= count:
            raise AttributionError(
                f"there is no group {number} among {plural(count, 'group')}; "
                "run without --export to see them"
            )
    return [group for group in clustering.groups if not numbers or group.number in numbers]


def _export(groups: list[Group], path: Path, inputs: Sequence[Path]) -> None:
    from otel_attribution.reports.clusters.documents import regression_set

    tasks = [task for group in groups for task in regression_set(group)]
    textless = sum(not case.task for group in groups for case in group.cases)
    hint = "record with episode_text=True, or run `episodes` on traces with content"
    if textless and not tasks:
        raise AttributionError(f"these episodes hold no task text to export; {hint}")
    with output.atomic_write(path, inputs) as stream:
        stream.writelines(json.dumps(task) + "\n" for task in tasks)
    if textless:
        output.warn(f"left out {plural(textless, 'episode')} without task text; {hint}")
    if str(path) != output.STDOUT:
        output.tell("wrote", f"{plural(len(tasks), 'task')} to {path}")
