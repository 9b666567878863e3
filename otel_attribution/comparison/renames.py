"""Recognise a renamed agent or tool, so that it is compared with itself."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from otel_attribution.comparison.summaries import RunSummary, Subject

_MIN_RUNS = 3  # A rarer name may be absent by chance.
_MAX_NAMES = 200  # Of the commonest, since every pair is tried.
_OVERLAP = 0.05  # The share of either name's runs that a rolling deploy may interleave.
_SIMILAR_NAME = 0.8
_SIMILAR_TOOLS = 0.6

Position = Callable[[RunSummary], int]  # A run's window, or its time.


class Rename(NamedTuple):
    old: Subject
    new: Subject
    old_runs: list[RunSummary]
    new_runs: list[RunSummary]


class _Usage(NamedTuple):
    runs: list[RunSummary]
    first: int
    last: int
    interface: frozenset[str]  # A tool's argument names, or an agent's tools and theirs.


def apply_renames(runs: list[RunSummary], position: Position) -> list[Rename]:
    """Give each renamed agent, then each renamed tool, its new name in all the runs."""
    found = []
    for kind in ("agent", "tool"):
        for rename in list(_renames(_usages(runs, kind, position))):
            found.append(rename)
            for run in runs:
                _rename(run, rename.old, rename.new)
    return found


def _usages(runs: list[RunSummary], kind: str, position: Position) -> dict[Subject, _Usage]:
    users: dict[Subject, list[RunSummary]] = defaultdict(list)
    interfaces: dict[Subject, set[str]] = defaultdict(set)
    for run in sorted(runs, key=position):
        for subject, activity in run.activities.items():
            users[subject].append(run)
            interfaces[subject] |= activity.argument_names
            if subject.kind == "tool" and subject.operator:
                interfaces[Subject("agent", subject.agent)].update(
                    (subject.operator, *activity.argument_names)
                )
    common = [each for each in users if each.kind == kind and len(users[each]) >= _MIN_RUNS]
    usages = {}
    for subject in sorted(common, key=lambda each: -len(users[each]))[:_MAX_NAMES]:
        own = users[subject]
        edge = int(len(own) * _OVERLAP)
        first, last = position(own[edge]), position(own[-1 - edge])
        usages[subject] = _Usage(own, first, last, frozenset(interfaces[subject]))
    return usages


def _renames(usages: dict[Subject, _Usage]) -> Iterator[Rename]:
    """Pairs in which one name ends before a like one begins, the most alike first."""
    candidates = [
        (_likeness(old, new, usages), old, new)
        for old in usages
        for new in usages
        if usages[old].last < usages[new].first and (old.kind == "agent" or old.agent == new.agent)
    ]
    taken: set[Subject] = set()
    for likeness, old, new in sorted(candidates, key=lambda each: -each[0]):
        if likeness >= 1 and not taken & {old, new}:
            taken |= {old, new}
            yield Rename(old, new, usages[old].runs, usages[new].runs)


def _likeness(old: Subject, new: Subject, usages: dict[Subject, _Usage]) -> float:
    """At least 1 for the same interface or a very similar name, or a good part of each."""
    ours, theirs = usages[old].interface, usages[new].interface
    shared = len(ours & theirs) / max(len(ours | theirs), 1)
    if old.kind == "agent":  # Its rare tools may be absent, and others renamed with it.
        shared = shared / _SIMILAR_TOOLS if ours or theirs else 1
    names = SequenceMatcher(None, old.operator or old.agent, new.operator or new.agent).ratio()
    return shared + names / _SIMILAR_NAME


def _rename(run: RunSummary, old: Subject, new: Subject) -> None:
    def renamed(subject: Subject) -> Subject:
        if old.kind == "agent" and subject.agent == old.agent:
            return subject._replace(agent=new.agent)
        return new if subject == old else subject

    if old in run.activities:
        run.activities = {renamed(subject): each for subject, each in run.activities.items()}
        run.agent = renamed(Subject("agent", run.agent)).agent
