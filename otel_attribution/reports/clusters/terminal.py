"""Groups in a terminal."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from otel_attribution._internal.text import one_line, plural
from otel_attribution.reports.clusters.comparison import VersionComparison
from otel_attribution.reports.clusters.groups import Clustering, Counts, Group, SharedValue
from otel_attribution.reports.lines import labelled, print_lines

_FULL_GROUPS = 10
_BRIEF_GROUPS = 20
_LISTED_COUNTS = 3
_NAME_LIMIT = 60
_BAR_WIDTH = 20
_CHANGE_STYLES = {"new": "bold red", "gone": "bold green"}


def print_groups(
    console: Console, clustering: Clustering, comparison: VersionComparison | None
) -> None:
    print_lines(console, _lines(console, clustering, comparison), str.maketrans("█…", "#~"))


def _lines(
    console: Console, found: Clustering, comparison: VersionComparison | None
) -> Iterator[Text]:
    groups, total = found.groups, found.size
    if not groups:
        yield Text("No episodes, so nothing to group.")
        return
    yield Text(f"{plural(total, 'episode')} in {plural(len(groups), 'group')}", "bold")
    common = [value for value in groups[0].shared_state if _is_everywhere(value, total)]
    if common:
        yield from labelled(console, "All have ", Text(", ".join(map(_pair, common)), "dim"))
    for group in groups[:_FULL_GROUPS]:
        yield Text()
        yield from _group(console, group, total)
    if brief := groups[_FULL_GROUPS:][:_BRIEF_GROUPS]:
        yield Text()
        for group in brief:
            yield Text(f"{group.number}. {plural(group.size, 'episode')}: {_title(group)}")
    if unlisted := groups[_FULL_GROUPS + _BRIEF_GROUPS :]:
        yield Text(f"Not listed: {plural(len(unlisted), 'smaller group')}; see --json.", "dim")
    if comparison:
        yield Text()
        yield from _comparison(console, groups, comparison)


def _group(console: Console, group: Group, total: int) -> Iterator[Text]:
    yield from labelled(console, f"{group.number}. ", Text(_title(group), "bold"))
    share = group.size / total
    bar = "█" * max(1, round(share * _BAR_WIDTH))
    shared = [
        f"{_pair(value)} ({value.count / group.size:.0%}; "
        f"{value.count_elsewhere / max(total - group.size, 1):.0%} in other groups)"
        if group.size < total
        else f"{_pair(value)} ({value.count / group.size:.0%})"
        for value in group.shared_state
        if not _is_everywhere(value, total)
    ]
    rows = {
        "Size": Text.assemble((bar, "red"), f" {plural(group.size, 'episode')}, {share:.0%}"),
        "Cause": _counts(group.causes, group.size),
        "Kind": _counts(group.modes, group.size),
        "Where": _counts(group.places, group.size),
        "Shared": Text(", ".join(shared), "yellow"),
    }
    for label, body in rows.items():
        if body:
            yield from labelled(console, f"   {label:<9}", body)
    for index, member in enumerate(group.examples):
        yield Text.assemble(
            (f"   {'' if index else 'Examples':<9}", "dim"),
            (one_line(member.trace_id or member.episode_id, _NAME_LIMIT), "cyan"),
            f"  {one_line(member.task, console.width)}" if member.task else "",
        )


def _comparison(
    console: Console, groups: list[Group], comparison: VersionComparison
) -> Iterator[Text]:
    sides = (comparison.old, comparison.new)
    names = [one_line(side.name, 24) for side in sides]
    width = max(8, *map(len, names)) + 2
    yield Text("".join(f"{name:>{width}}" for name in names), "bold")
    changed = [(group, change) for group in groups if (change := comparison.change(group))]
    # What is new comes first, so that it is never the part that is cut.
    changed.sort(key=lambda pair: pair[1] != "new")
    for group, change in changed[: _FULL_GROUPS + _BRIEF_GROUPS]:
        yield Text.assemble(
            "".join(f"{side.count(group):>{width},}" for side in sides),
            (f"  {change:<10}", _CHANGE_STYLES.get(change, "")),
            f"{group.number}. {_title(group)}",
        )
    totals = "".join(f"{len(side.episode_ids):>{width},}" for side in sides)
    yield Text(f"{totals}  in all", "bold")
    caveat = "These are counts, not rates: episodes do not say how many runs went well."
    yield from labelled(console, "", Text(caveat, "dim"))


def _title(group: Group) -> str:
    return one_line(group.summary or group.mode or "no failure mode was recorded", 200)


def _counts(counts: Counts, size: int) -> Text:
    if list(counts.values()) == [size]:
        return Text(one_line(next(iter(counts)), _NAME_LIMIT))
    parts = [f"{one_line(name, _NAME_LIMIT)} ({count:,})" for name, count in counts.items()]
    rest = [f"{len(parts) - _LISTED_COUNTS} more"] * (len(parts) > _LISTED_COUNTS)
    return Text(", ".join(parts[:_LISTED_COUNTS] + rest))


def _is_everywhere(value: SharedValue, total: int) -> bool:
    return value.count + value.count_elsewhere == total


def _pair(value: SharedValue) -> str:
    return f"{value.field}={one_line(value.value, _NAME_LIMIT)}"
