"""Load a graph, and pick the edges that attribution relies on."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from otel_attribution.schemas.graph import GRAPH_VERSION, Edge, ErrorGraph
from otel_attribution.schemas.stored import read_stored
from otel_attribution.schemas.taxonomy import BUILT_IN, load_taxonomy

DEFAULT_GRAPH = Path(__file__).parent / "data" / "default.json"
BUNDLE_GRAPH = "graph.json"
MIN_OBSERVED_SCORE = 0.35

# For each TRAIL category, the edges that lead to it, heaviest first.
Links = Mapping[str, Sequence[Edge]]


def load_graph(path: str | os.PathLike[str] | None = None) -> ErrorGraph:
    """The graph in a file, or the bundled one."""
    file = DEFAULT_GRAPH if path is None else Path(path)
    return read_stored(file, ErrorGraph, GRAPH_VERSION, "`graph build` writes a graph file")


def inference_edges(graph: ErrorGraph) -> list[Edge]:
    """The validated edges and the well-scored observed ones, heaviest first."""
    edges = (edge for edge in graph.edges if edge.validated or edge.score >= MIN_OBSERVED_SCORE)
    return sorted(edges, key=lambda edge: (-edge.weight, edge.source, edge.target))


def explaining_edges(graph: ErrorGraph) -> list[Edge]:
    """An edge that was tested and failed stays a hint for the judge, but explains nothing."""
    return [edge for edge in inference_edges(graph) if edge.validated is not False]


def bundle_graph(folder: str | os.PathLike[str] | None) -> ErrorGraph:
    """The graph that a user has put in a model bundle's folder, else the bundled one."""
    own = None if folder is None else Path(folder).expanduser() / BUNDLE_GRAPH
    return load_graph(own if own and os.path.lexists(own) else None)


def chain_links(graph: ErrorGraph) -> Links:
    """The edges that may explain an error, in the categories that the signals speak."""
    trail = load_taxonomy("trail")
    own = load_taxonomy(graph.taxonomy) if graph.taxonomy in BUILT_IN else trail
    links: dict[str, list[Edge]] = {}
    for edge in explaining_edges(graph):
        ends = (edge.source, edge.target)
        source, target = (own.trail.get(own.find(end) or "") or trail.find(end) for end in ends)
        if source and target and source != target:
            # What was validated between another taxonomy's categories may not hold for these.
            validated = edge.validated if own is trail else None
            link = edge.model_copy(
                update={"source": source, "target": target, "validated": validated}
            )
            links.setdefault(target, []).append(link)
    return links
