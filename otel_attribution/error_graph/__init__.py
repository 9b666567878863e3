"""EDGE's error dependency graph: building it, using it and validating it."""
