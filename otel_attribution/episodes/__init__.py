"""From an analysis to a failure episode for each of its failed or anomalous runs."""

from otel_attribution.episodes.building import build_episodes

__all__ = ["build_episodes"]
