"""Groups of episodes, and what their members have in common."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from otel_attribution._internal.errors import AttributionError
from otel_attribution.reports.clusters.cases import STATE_FIELDS, Case
from otel_attribution.reports.clusters.grouping import assign_groups
from otel_attribution.schemas.episode import Episode

# A value is shared if this much of a group has it.
SHARED = 0.8
_EXAMPLES = 3
_NUMBER = re.compile(r"\b\d[\d.,]*(st|nd|rd|th)?")

Counts = dict[str, int]  # The commonest first.


@dataclass(frozen=True, slots=True)
class SharedValue:
    field: str
    value: str
    count: int
    count_elsewhere: int  # Among the episodes of all other groups.


@dataclass(frozen=True, slots=True)
class Group:
    number: int  # From 1, the largest first.
    cases: list[Case]
    summary: str | None  # The commonest, numbers aside.
    modes: Counts
    causes: Counts
    places: Counts
    shared_state: list[SharedValue]
    examples: list[Case]  # The most typical first.

    @property
    def size(self) -> int:
        return len(self.cases)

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


def cluster_episodes(episodes: Iterable[Episode]) -> Clustering:
    """Group episodes by how they failed. Their order does not matter, and a repeat counts once.

    Without scikit-learn it groups by failure mode and cause alone, and says so in `notes`.
    """
    by_id = {episode.episode_id: Case.of(episode) for episode in episodes}
    cases = [by_id[key] for key in sorted(by_id)]
    notes: list[str] = []
    members: dict[Hashable, list[Case]] = defaultdict(list)
    for label, case in zip(_labels(cases, notes), cases, strict=True):
        members[label].append(case)
    everywhere = Counter(pair for case in cases for pair in case.state.items())
    ordered = sorted(members.values(), key=len, reverse=True)
    return Clustering([_describe(n, part, everywhere) for n, part in enumerate(ordered, 1)], notes)


def _labels(cases: list[Case], notes: list[str]) -> Sequence[Hashable]:
    try:
        if len(cases) > 1:
            return list(assign_groups(cases, notes.append))
    except AttributionError as error:
        notes.append(f"grouped by failure mode and cause alone, because {error}")
    return [(case.mode, case.cause) for case in cases]


def _describe(number: int, cases: list[Case], everywhere: Counter[tuple[str, str]]) -> Group:
    modes, places = _counts(c.mode for c in cases), _counts(c.place for c in cases)
    templates = _counts(map(_summary_template, cases))

    def typicality(case: Case) -> tuple[int, ...]:
        mode, place = case.mode or "", case.place or ""
        return modes.get(mode, 0), templates.get(_summary_template(case), 0), places.get(place, 0)

    typical = sorted(cases, key=typicality, reverse=True)
    by_task: dict[str, Case] = {}
    for case in typical:
        by_task.setdefault(case.task or case.episode_id, case)
    state = Counter(pair for case in cases for pair in case.state.items())
    shared = [
        SharedValue(field, value, count, everywhere[field, value] - count)
        for (field, value), count in state.items()
        if count >= SHARED * len(cases)
    ]
    return Group(
        number,
        cases,
        typical[0].summary,
        modes,
        _counts(case.cause for case in cases),
        places,
        sorted(shared, key=lambda each: STATE_FIELDS.index(each.field)),
        list(by_task.values())[:_EXAMPLES],
    )


def _summary_template(case: Case) -> str:
    return _NUMBER.sub("#", case.summary or "")


def _counts(values: Iterable[str | None]) -> Counts:
    return dict(Counter(filter(None, values)).most_common())
