"""The page's data about many runs at once: their issues and clusters, and the error graphs."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import datetime

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.unicode import repair_surrogates
from otel_attribution.error_graph.building import Onsets, build_graph, require_enough
from otel_attribution.error_graph.inference import explaining_edges
from otel_attribution.error_graph.repair import repair_order
from otel_attribution.reports.clusters.groups import cluster_members
from otel_attribution.reports.clusters.issues import find_issues
from otel_attribution.reports.clusters.json_output import issue_json, timeline_json
from otel_attribution.reports.clusters.members import Member
from otel_attribution.reports.clusters.timeline import Timeline
from otel_attribution.reports.graph_svg import graph_svg
from otel_attribution.reports.html.run_data import Data
from otel_attribution.schemas.graph import ErrorGraph

MAX_ISSUES = 500


def issues(members: Iterable[Member], run_times: Sequence[datetime]) -> Data:
    """Of all runs, also those that the page leaves out. `run_times` has the healthy ones too."""
    timeline = Timeline.of(run_times)
    found = find_issues(members, timeline)
    return {
        "total": len(found),
        "listed": [
            issue_json(issue) | {"advice": list(issue.advice.items())}
            for issue in found[:MAX_ISSUES]
        ],
        "timeline": timeline and timeline_json(timeline) | {"period": timeline.period_name},
    }


def clusters(members: Iterable[Member]) -> Data:
    """An episode's id is its run's id on the page."""
    found = cluster_members(members)
    groups = [
        {
            "heading": group.heading,
            "reasons": list(group.reasons.items()),
            "causes": list(group.causes.items()),
            "issues": list(group.issues.items()),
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
        "repairs": [
            (repair.category, [(edge.target, edge.basis) for edge in repair.edges])
            for repair in repair_order(graph)
        ],
        "provenance": graph.provenance,
    }
