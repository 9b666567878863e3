"""The order in which to repair categories of error: causes before their symptoms."""

from typing import NamedTuple

import networkx as nx

from otel_attribution.error_graph.inference import explaining_edges
from otel_attribution.schemas.graph import Edge, ErrorGraph


class Repair(NamedTuple):
    category: str
    edges: list[Edge]  # What it leads to directly: the validated first, then the heaviest.


def causal_dag(graph: ErrorGraph) -> "nx.DiGraph[str]":
    """The explaining edges, less the least trusted edge of each cycle. Each holds its `edge`."""
    dag: nx.DiGraph[str] = nx.DiGraph()
    for edge in sorted(explaining_edges(graph), key=lambda edge: not edge.validated):
        dag.add_nodes_from((edge.source, edge.target))
        if not nx.has_path(dag, edge.target, edge.source):
            dag.add_edge(edge.source, edge.target, edge=edge)
    return dag


def repair_order(graph: ErrorGraph) -> list[Repair]:
    """Causes with a validated effect come first, and within each group, causes before symptoms."""
    dag = causal_dag(graph)
    leaving = {name: [data["edge"] for data in dag[name].values()] for name in dag}

    def urgency(name: str) -> tuple[float, str]:
        # Roughly, how many other errors a repair would remove.
        return -graph.categories.get(name, 1) * sum(edge.weight for edge in leaving[name]), name

    order = nx.lexicographical_topological_sort(dag, key=urgency)
    repairs = [Repair(name, leaving[name]) for name in order if leaving[name]]
    return sorted(repairs, key=lambda repair: not repair.edges[0].validated)
