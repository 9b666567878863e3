"""Load a graph, and pick the edges that attribution relies on."""

import os
from pathlib import Path

from otel_attribution.schemas.graph import GRAPH_VERSION, Edge, ErrorGraph
from otel_attribution.schemas.stored import read_stored

DEFAULT_GRAPH = Path(__file__).parent / "data" / "default.json"
MIN_OBSERVED_SCORE = 0.35


def load_graph(path: str | os.PathLike[str] | None = None) -> ErrorGraph:
    """The graph in a file, or the bundled one."""
    file = DEFAULT_GRAPH if path is None else Path(path)
    return read_stored(file, ErrorGraph, GRAPH_VERSION, "`graph build` writes a graph file")


def inference_edges(graph: ErrorGraph) -> list[Edge]:
    """The validated edges and the well-scored observed ones, heaviest first."""
    edges = (edge for edge in graph.edges if edge.validated or edge.score >= MIN_OBSERVED_SCORE)
    return sorted(edges, key=lambda edge: (-edge.weight, edge.source, edge.target))
