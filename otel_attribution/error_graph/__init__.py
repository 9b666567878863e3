"""EDGE's error dependency graph: building it, using it and validating it."""

from otel_attribution.error_graph.building import Onsets, build_graph
from otel_attribution.error_graph.inference import inference_edges, load_graph

__all__ = ["Onsets", "build_graph", "inference_edges", "load_graph"]
