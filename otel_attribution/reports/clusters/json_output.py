"""Groups as JSON: the summary of `cluster --json`, and regression sets."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import plural
from otel_attribution.ingest.text import ELISION
from otel_attribution.reports.clusters.comparison import VersionComparison
from otel_attribution.reports.clusters.groups import Clustering, Group
from otel_attribution.reports.clusters.issues import Issue, clustering_issues
from otel_attribution.reports.clusters.members import Member, tally
from otel_attribution.reports.clusters.timeline import Timeline

VERSION = 1


def summary(clustering: Clustering, comparison: VersionComparison | None) -> dict[str, Any]:
    sides = comparison and {"old": comparison.old.name, "new": comparison.new.name}
    issues, timeline = clustering_issues(clustering)
    return {
        "version": VERSION,
        "episodes": clustering.size,
        "comparison": sides,
        "groups": [_group(group, comparison) for group in clustering.groups],
        "issues": [
            issue_json(issue) | _episodes(issue.members, issue.examples) for issue in issues
        ],
        "timeline": timeline and timeline_json(timeline),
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
            "failure_mode": next(iter(tally(member.mode for member in members)), None),
            "suspected_cause": next(iter(tally(member.cause for member in members)), None),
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
        "summary": group.heading if any(member.summary for member in group.members) else None,
        "issues": group.issues,
        "failure_mode": group.mode,
        "suspected_cause": group.cause,
        "failure_modes": group.modes,
        "suspected_causes": group.causes,
        "places": group.places,
        "shared_state": list(map(asdict, group.shared_state)),
        "comparison": counts,
        **_episodes(group.members, group.examples),
    }


def issue_json(issue: Issue) -> dict[str, Any]:
    return {
        "issue": issue.id,
        "size": issue.size,
        "summary": issue.heading,
        "signal": issue.signal,
        "place": issue.place,
        "advice": issue.advice,
        "first_seen": issue.first_seen and issue.first_seen.isoformat(),
        "last_seen": issue.last_seen and issue.last_seen.isoformat(),
        "counts": issue.counts,
        "tokens": issue.tokens,
        "wasted_tokens": issue.wasted_tokens,
    }


def timeline_json(timeline: Timeline) -> dict[str, Any]:
    return {
        "start": timeline.start.isoformat(),
        "period_seconds": int(timeline.period.total_seconds()),
        "totals": timeline.totals,
    }


def _episodes(members: list[Member], examples: list[Member]) -> dict[str, Any]:
    return {
        "examples": [
            {"episode_id": member.episode_id, "trace_id": member.trace_id, "task": member.task}
            for member in examples
        ],
        "episode_ids": [member.episode_id for member in members],
    }
