"""Episodes in groups that failed alike. `cluster_episodes` works without scikit-learn too."""
