"""Groups of episodes, and what their members have in common."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from otel_attribution._internal.errors import AttributionError
from otel_attribution.reports.clusters.grouping import assign_groups
from otel_attribution.reports.clusters.headings import heading, shared_summary
from otel_attribution.reports.clusters.members import STATE_FIELDS, Counts, Member, examples, tally
from otel_attribution.schemas.episode import Episode

# A value is shared if this much of a group has it.
SHARED = 0.8
_NUMBER = re.compile(r"\b\d[\d.,]*(st|nd|rd|th)?")


@dataclass(frozen=True, slots=True)
class SharedValue:
    field: str
    value: str
    count: int
    count_elsewhere: int  # Among the episodes of all other groups.


@dataclass(frozen=True, slots=True)
class Group:
    number: int  # From 1, the largest first.
    members: list[Member]
    heading: str  # True of every member.
    reasons: Counts  # The members' summaries, if they are too unlike to give the heading.
    issues: Counts
    modes: Counts
    causes: Counts
    places: Counts
    shared_state: list[SharedValue]
    examples: list[Member]  # The most typical first.

    @property
    def size(self) -> int:
        return len(self.members)

    @property
    def mode(self) -> str | None:
        return next(iter(self.modes), None)

    @property
    def cause(self) -> str | None:
        return next(iter(self.causes), None)


@dataclass(frozen=True, slots=True)
class Clustering:
    groups: list[Group]
    notes: list[str]  # What the reader should know about how the groups were found.

    @property
    def size(self) -> int:
        return sum(group.size for group in self.groups)

    @property
    def members(self) -> list[Member]:
        return [member for group in self.groups for member in group.members]


def cluster_episodes(episodes: Iterable[Episode]) -> Clustering:
    """Group episodes by how they failed. Their order does not matter, and a repeat counts once.

    Without scikit-learn it groups by failure mode and cause alone, and says so in `notes`.
    """
    return cluster_members(map(Member.of, episodes))


def cluster_members(given: Iterable[Member]) -> Clustering:
    by_id = {member.episode_id: member for member in given}
    members = [by_id[key] for key in sorted(by_id)]
    notes: list[str] = []
    by_label: dict[Hashable, list[Member]] = defaultdict(list)
    for label, member in zip(_labels(members, notes), members, strict=True):
        by_label[label].append(member)
    everywhere = Counter(pair for member in members for pair in member.state.items())
    ordered = sorted(by_label.values(), key=len, reverse=True)
    return Clustering([_describe(n, part, everywhere) for n, part in enumerate(ordered, 1)], notes)


def _labels(members: list[Member], notes: list[str]) -> Sequence[Hashable]:
    try:
        if len(members) > 1:
            return list(assign_groups(members, notes.append))
    except AttributionError as error:
        notes.append(f"grouped by failure mode and cause alone, because {error}")
    return [(member.mode, member.cause) for member in members]


def _describe(number: int, members: list[Member], everywhere: Counter[tuple[str, str]]) -> Group:
    modes, places = tally(m.mode for m in members), tally(m.place for m in members)
    templates = tally(map(_summary_template, members))

    def typicality(member: Member) -> tuple[int, ...]:
        mode, place = member.mode or "", member.place or ""
        return modes.get(mode, 0), templates.get(_summary_template(member), 0), places.get(place, 0)

    typical = sorted(members, key=typicality, reverse=True)
    state = Counter(pair for member in members for pair in member.state.items())
    shared = [
        SharedValue(field, value, count, everywhere[field, value] - count)
        for (field, value), count in state.items()
        if count >= SHARED * len(members)
    ]
    return Group(
        number,
        members,
        heading(members),
        {} if shared_summary(members) else tally(member.summary for member in members),
        tally(member.issue for member in members),
        modes,
        tally(member.cause for member in members),
        places,
        sorted(shared, key=lambda each: STATE_FIELDS.index(each.field)),
        examples(typical),
    )


def _summary_template(member: Member) -> str:
    return _NUMBER.sub("#", member.summary or "")
