"""Groups as JSON: the summary of `cluster --json`, and regression sets."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import plural
from otel_attribution.ingest.text import ELISION
from otel_attribution.reports.clusters.comparison import VersionComparison
from otel_attribution.reports.clusters.groups import Clustering, Group
from otel_attribution.reports.clusters.members import Member

VERSION = 1


def summary(clustering: Clustering, comparison: VersionComparison | None) -> dict[str, Any]:
    sides = comparison and {"old": comparison.old.name, "new": comparison.new.name}
    return {
        "version": VERSION,
        "episodes": clustering.size,
        "comparison": sides,
        "groups": [_group(group, comparison) for group in clustering.groups],
        "warnings": clustering.notes,
    }


def select_groups(clustering: Clustering, numbers: Sequence[int]) -> list[Group]:
    count = len(clustering.groups)
    for number in numbers:
        if not 1 <= number <= count:
            raise AttributionError(
                f"there is no group {number} among {plural(count, 'group')}; "
                "run without --export to see them"
            )
    return [group for group in clustering.groups if not numbers or group.number in numbers]


def regression_set(group: Group) -> Iterator[dict[str, Any]]:
    """Each distinct task of the group, with the episodes in which it failed."""
    by_task: dict[str, list[Member]] = {}
    for member in group.members:
        if member.task:
            by_task.setdefault(member.task, []).append(member)
    for task, members in by_task.items():
        yield {
            "version": VERSION,
            "input": task,
            "clipped": ELISION in task,
            "group": group.number,
            "failure_mode": members[0].mode,
            "suspected_cause": members[0].cause,
            "episode_ids": [member.episode_id for member in members],
        }


def _group(group: Group, comparison: VersionComparison | None) -> dict[str, Any]:
    counts = comparison and {
        "old": comparison.old.count(group),
        "new": comparison.new.count(group),
        "change": comparison.change(group),
    }
    return {
        "group": group.number,
        "size": group.size,
        "summary": group.summary,
        "failure_mode": group.mode,
        "suspected_cause": group.cause,
        "failure_modes": group.modes,
        "suspected_causes": group.causes,
        "places": group.places,
        "shared_state": list(map(asdict, group.shared_state)),
        "comparison": counts,
        "examples": [
            {"episode_id": member.episode_id, "trace_id": member.trace_id, "task": member.task}
            for member in group.examples
        ],
        "episode_ids": [member.episode_id for member in group.members],
    }
