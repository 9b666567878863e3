"""The page's data about many runs at once: their clusters, and the error graphs."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.unicode import repair_surrogates
from otel_attribution.error_graph.building import Onsets, build_graph, require_enough
from otel_attribution.error_graph.inference import explaining_edges
from otel_attribution.reports.clusters.groups import cluster_episodes
from otel_attribution.reports.graph_svg import graph_svg
from otel_attribution.reports.html.run_data import Data
from otel_attribution.schemas.episode import Episode
from otel_attribution.schemas.graph import ErrorGraph


def clusters(episodes: Iterable[Episode]) -> Data:
    """An episode's id is its run's id on the page."""
    found = cluster_episodes(episodes)
    groups = [
        {
            "summary": group.summary,
            "cause": group.cause,
            "modes": list(group.modes.items()),
            "places": list(group.places.items()),
            "shared": list(map(asdict, group.shared_state)),
            "examples": [member.episode_id for member in group.examples],
            "runs": [member.episode_id for member in group.members],
        }
        for group in found.groups
    ]
    return {"groups": groups, "notes": found.notes}


def graphs(traces: Sequence[Onsets], model_graph: ErrorGraph) -> Data:
    """The graph that these traces give, if they are enough, and the one behind the chains."""
    try:
        require_enough(traces)
    except AttributionError as error:
        own: Data = {"problem": str(error)}
    else:
        own = _graph(build_graph(traces))
    return {"own": own, "model": _graph(model_graph)}


def _graph(graph: ErrorGraph) -> Data:
    edges = [(e.source, e.target, e.basis, e.weight, e.support) for e in explaining_edges(graph)]
    # As an image, in which a browser runs and loads nothing.
    picture = b64encode(repair_surrogates(graph_svg(graph)).encode()).decode()
    return {
        "picture": f"data:image/svg+xml;base64,{picture}",
        "edges": edges,
        "provenance": graph.provenance,
    }
