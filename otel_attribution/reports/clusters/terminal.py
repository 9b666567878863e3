"""Groups and issues in a terminal."""

from collections.abc import Iterator
from math import ceil

from rich.console import Console
from rich.text import Text

from otel_attribution._internal.text import one_line, plural
from otel_attribution.reports.clusters.comparison import VersionComparison
from otel_attribution.reports.clusters.groups import Clustering, Group, SharedValue
from otel_attribution.reports.clusters.issues import Issue, clustering_issues
from otel_attribution.reports.clusters.members import Counts
from otel_attribution.reports.clusters.timeline import Timeline
from otel_attribution.reports.lines import labelled, print_lines

_FULL_GROUPS = 10
_BRIEF_GROUPS = 20
_LISTED_COUNTS = 3
_NAME_LIMIT = 60
_BAR_WIDTH = 20
_LEVELS = "·▁▂▃▄▅▆▇"
_ASCII = str.maketrans(f"█…{_LEVELS}", "#~._,-=+*#")
_TIME = "%Y-%m-%d %H:%M:%S"
_CHANGE_STYLES = {"new": "bold red", "gone": "bold green"}


def print_groups(
    console: Console, clustering: Clustering, comparison: VersionComparison | None
) -> None:
    print_lines(console, _lines(console, clustering, comparison), _ASCII)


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
    yield from _issues(console, found)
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
        "Why": _counts(group.reasons, group.size, 2 * _NAME_LIMIT),
        "Cause": _counts(group.causes, group.size),
        "Kind": _counts(group.modes, group.size),
        "Where": _counts(group.places, group.size),
        "Shared": Text(", ".join(shared), "yellow"),
        "Issues": _counts(group.issues, group.size),
    }
    yield from _rows(console, rows)
    for index, member in enumerate(group.examples):
        yield Text.assemble(
            (f"   {'' if index else 'Examples':<9}", "dim"),
            (one_line(member.trace_id or member.episode_id, _NAME_LIMIT), "cyan"),
            f"  {one_line(member.task, console.width)}" if member.task else "",
        )


def _rows(console: Console, rows: dict[str, Text]) -> Iterator[Text]:
    for label, body in rows.items():
        if body:
            yield from labelled(console, f"   {label:<9}", body)


def _issues(console: Console, found: Clustering) -> Iterator[Text]:
    issues, timeline = clustering_issues(found)
    if not issues:
        return
    size = sum(issue.size for issue in issues)
    yield Text()
    yield Text(f"{plural(size, 'episode')} in {plural(len(issues), 'issue')}", "bold")
    notes = ["An issue is one signal, agent and tool."]
    if size < found.size:
        notes.append("The other episodes name no root cause.")
    if timeline and len(timeline.totals) > 1:
        notes.append(
            f"A rate is episodes per {timeline.period_name} from {timeline.start:{_TIME}} UTC, "
            "not a share of all runs: episodes do not say how many went well."
        )
    if any(issue.tokens for issue in issues):
        notes.append("Wasted tokens are those spent from the root cause to the end of its run.")
    yield from labelled(console, "", Text(" ".join(notes), "dim"))
    for issue in issues[:_FULL_GROUPS]:
        yield Text()
        yield from labelled(console, f"{_id(issue)}  ", Text(_title(issue), "bold"))
        yield from _rows(console, _issue_rows(issue, timeline, found.size))
    if brief := issues[_FULL_GROUPS:][:_BRIEF_GROUPS]:
        yield Text()
        for issue in brief:
            place = f", {one_line(issue.place, _NAME_LIMIT)}" if issue.place else ""
            yield Text(f"{_id(issue)}  {plural(issue.size, 'episode')}{place}: {_title(issue)}")
    if unlisted := issues[_FULL_GROUPS + _BRIEF_GROUPS :]:
        yield Text(f"Not listed: {plural(len(unlisted), 'smaller issue')}; see --json.", "dim")


def _issue_rows(issue: Issue, timeline: Timeline | None, total: int) -> dict[str, Text]:
    signal = "none, so the cause is a guess" if issue.is_guess else issue.signal
    rows = {
        "Size": Text(f"{issue.size:,} of {plural(total, 'episode')}, {issue.size / total:.0%}"),
        "Signal": Text(one_line(signal or "", _NAME_LIMIT)),
        "Where": Text(one_line(issue.place or "", 3 * _NAME_LIMIT)),
    }
    if issue.first_seen and issue.last_seen:
        first, last = f"{issue.first_seen:{_TIME}}", f"{issue.last_seen:{_TIME}}"
        rows["Seen"] = Text(f"{first} UTC" if first == last else f"first {first}, last {last} UTC")
    if timeline and len(issue.counts) > 1 and (peak := max(issue.counts)):
        bars = "".join(_LEVELS[ceil(n / peak * (len(_LEVELS) - 1))] for n in issue.counts)
        rows["Rate"] = Text.assemble((bars, "red"), f" up to {peak:,} per {timeline.period_name}")
    if issue.tokens and issue.wasted_tokens is not None:
        spent = plural(issue.tokens, "token")
        rows["Wasted"] = Text(f"{issue.wasted_tokens:,} of the {spent} in these runs")
    advice = [
        one_line(text, 300) + (f" ({count:,})" if count < issue.size else "")
        for text, count in list(issue.advice.items())[:_LISTED_COUNTS]
    ]
    return rows | {"Advice": Text("\n".join(advice))}


def _id(issue: Issue) -> str:
    return one_line(issue.id, 16)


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


def _title(episodes: Group | Issue) -> str:
    return one_line(episodes.heading, 200)


def _counts(counts: Counts, size: int, limit: int = _NAME_LIMIT) -> Text:
    if list(counts.values()) == [size]:
        return Text(one_line(next(iter(counts)), limit))
    parts = [f"{one_line(name, limit)} ({count:,})" for name, count in counts.items()]
    rest = [f"{len(parts) - _LISTED_COUNTS} more"] * (len(parts) > _LISTED_COUNTS)
    return Text(", ".join(parts[:_LISTED_COUNTS] + rest))


def _is_everywhere(value: SharedValue, total: int) -> bool:
    return value.count + value.count_elsewhere == total


def _pair(value: SharedValue) -> str:
    return f"{value.field}={one_line(value.value, _NAME_LIMIT)}"
