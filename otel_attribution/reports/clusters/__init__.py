"""Episodes in groups that failed alike. `cluster_episodes` works without scikit-learn too."""

from otel_attribution.reports.clusters.groups import Clustering, Group, cluster_episodes

__all__ = ["Clustering", "Group", "cluster_episodes"]
