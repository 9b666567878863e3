"""Load a graph, and pick the edges that attribution relies on."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from otel_attribution._internal.stored_json import read_stored
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.schemas.graph import GRAPH_VERSION, Edge, ErrorGraph
from otel_attribution.schemas.taxonomy import BUILT_IN

DEFAULT_GRAPH = Path(__file__).parent / "data" / "default.json"
BUNDLE_GRAPH = "graph.json"
MIN_OBSERVED_SCORE = 0.35
# In a few dozen traces, noise alone reaches that score. A stricter bar than this one would lose
# many true edges as well.
MAX_CHANCE = 0.2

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


def could_be_chance(edge: Edge) -> bool:
    return not edge.validated and (edge.chance or 0) > MAX_CHANCE


def explaining_edges(graph: ErrorGraph) -> list[Edge]:
    """An edge that failed its test or could be chance is a hint for the judge, and no more."""
    edges = inference_edges(graph)
    return [edge for edge in edges if edge.validated is not False and not could_be_chance(edge)]


def bundle_graph(folder: str | os.PathLike[str] | None) -> ErrorGraph:
    """The graph that a user has put in a model bundle's folder, else the bundled one."""
    own = None if folder is None else Path(folder).expanduser() / BUNDLE_GRAPH
    return load_graph(own if own and os.path.lexists(own) else None)


def chain_links(graph: ErrorGraph) -> Links:
    """The edges that may explain an error, in the categories that the signals speak."""
    trail = load_taxonomy("trail")
    nearest = graph.trail or (
        load_taxonomy(graph.taxonomy).trail if graph.taxonomy in BUILT_IN else {}
    )
    links: dict[str, list[Edge]] = {}
    for edge in explaining_edges(graph):
        ends = (edge.source, edge.target)
        source, target = (trail.find(nearest.get(end, end)) for end in ends)
        if source and target and source != target:
            # What was validated between another taxonomy's categories may not hold for these.
            validated = edge.validated if nearest.keys().isdisjoint(ends) else None
            link = edge.model_copy(
                update={"source": source, "target": target, "validated": validated}
            )
            links.setdefault(target, []).append(link)
    return links
