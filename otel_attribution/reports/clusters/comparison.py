"""How two versions of an app differ in the ways that they fail."""

from dataclasses import dataclass
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution.reports.clusters.groups import Clustering, Group

_LISTED_VERSIONS = 12

Origins = dict[Path, set[str]]  # The ids of the episodes in each input.


@dataclass(frozen=True, slots=True)
class Side:
    name: str
    episode_ids: frozenset[str]

    def count(self, group: Group) -> int:
        return sum(member.episode_id in self.episode_ids for member in group.members)


@dataclass(frozen=True, slots=True)
class VersionComparison:
    old: Side
    new: Side

    def change(self, group: Group) -> str | None:
        """Episodes do not say how many runs went well, so only presence can be compared."""
        before, after = self.old.count(group), self.new.count(group)
        if before and after:
            return "persists"
        return "gone" if before else "new" if after else None


def compare_sides(
    clustering: Clustering, origins: Origins, old: str, new: str
) -> VersionComparison:
    """Split the episodes by input, or else by the field of their state that holds both values."""
    if Path(old) in origins and Path(new) in origins:
        return VersionComparison(*(Side(n, frozenset(origins[Path(n)])) for n in (old, new)))
    found: dict[str, dict[str, set[str]]] = {}
    for group in clustering.groups:
        for member in group.members:
            for field, value in member.state.items():
                found.setdefault(field, {}).setdefault(value, set()).add(member.episode_id)
    for ids in found.values():
        if old in ids and new in ids:
            return VersionComparison(Side(old, frozenset(ids[old])), Side(new, frozenset(ids[new])))
    known = [
        f"{field} {', '.join(sorted(ids)[:_LISTED_VERSIONS])}"
        for field, ids in found.items()
        if field != "service" or len(ids) > 1
    ]
    raise AttributionError(
        f"no field of the episodes holds both {old} and {new} ({'; '.join(known) or 'none is set'})"
        "; name two values of one field, or two of the PATHs"
    )
