"""Episodes by their issue id: when each issue was seen, how often, and what it cost."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from otel_attribution.attribution.root_cause import issue_id
from otel_attribution.reports.clusters.groups import Clustering
from otel_attribution.reports.clusters.headings import common, heading
from otel_attribution.reports.clusters.members import Counts, Member, examples, tally
from otel_attribution.reports.clusters.timeline import Timeline


@dataclass(frozen=True, slots=True)
class Issue:
    id: str
    members: list[Member]
    heading: str  # True of every member, as are the signal and the place.
    signal: str | None
    place: str | None
    advice: Counts  # A signal's advice can depend on the kind of error.
    first_seen: datetime | None
    last_seen: datetime | None
    counts: list[int]  # In each period of the timeline.
    tokens: int | None
    wasted_tokens: int | None

    @property
    def size(self) -> int:
        return len(self.members)

    @property
    def is_guess(self) -> bool:
        return all(member.is_guess for member in self.members)

    @property
    def examples(self) -> list[Member]:
        return examples(self.members)


def clustering_issues(clustering: Clustering) -> tuple[list[Issue], Timeline | None]:
    """One issue can lie in several groups, so issues are found among all episodes."""
    members = clustering.members
    timeline = Timeline.of([member.time for member in members if member.time])
    return find_issues(members, timeline), timeline


def find_issues(members: Iterable[Member], timeline: Timeline | None) -> list[Issue]:
    """The largest first, but guesses last: they give nothing to repair."""
    by_id: dict[str, list[Member]] = defaultdict(list)
    for member in sorted(members, key=lambda member: member.episode_id):
        if member.issue:
            by_id[member.issue].append(member)
    issues = [_describe(key, part, timeline) for key, part in by_id.items()]
    return sorted(issues, key=lambda issue: (issue.is_guess, -issue.size, issue.id))


def _describe(key: str, members: list[Member], timeline: Timeline | None) -> Issue:
    times = [member.time for member in members if member.time]
    return Issue(
        key,
        members,
        heading(members),
        common(member.signal for member in members),
        _place(members),
        tally(member.advice for member in members),
        min(times, default=None),
        max(times, default=None),
        timeline.count(times) if timeline else [],
        _total(member.tokens for member in members),
        _total(member.wasted_tokens for member in members),
    )


def _place(members: list[Member]) -> str | None:
    """A tool's call and the model call that asked for it are one issue, so no kind is named."""
    tool, agent = common(m.tool for m in members), common(m.agent for m in members)
    # Some signals, such as a cost, are not about the tool that the step asked for.
    if tool and members[0].issue == issue_id(members[0].signal or "", agent or "", tool):
        return f"{tool} in {agent}" if agent else tool
    return common(member.place for member in members) or agent


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
