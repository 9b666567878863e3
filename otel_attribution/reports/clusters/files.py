"""Cluster the episodes in files, and remember which file each came from."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution.ingest.files.episodes import read_episodes
from otel_attribution.reports.clusters.comparison import Origins
from otel_attribution.reports.clusters.groups import Clustering, cluster_episodes
from otel_attribution.schemas.episode import Episode


def cluster_files(paths: Sequence[Path], warn: Warn) -> tuple[Clustering, Origins]:
    origins: Origins = {path: set() for path in paths}

    def episodes() -> Iterator[Episode]:
        for path, ids in origins.items():
            for episode in read_episodes(path, warn):
                ids.add(episode.episode_id)
                yield episode

    return cluster_episodes(episodes()), origins


def check_not_input(export: Path, paths: Sequence[Path]) -> None:
    """Refuse to overwrite episodes in an input folder, where `would_read` sees only traces."""
    is_inside = any(export.resolve().is_relative_to(path.resolve()) for path in paths)
    try:
        is_input = is_inside and export.is_file() and any(read_episodes(export, lambda _: None))
    except AttributionError:
        return
    if is_input:
        raise AttributionError(f"{export} is also an input and would be lost; write somewhere else")
