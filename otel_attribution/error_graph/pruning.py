"""CAPRI: keep the screened edges that pay for themselves in a regularised likelihood."""

from collections.abc import Collection
from functools import cache
from math import log

from otel_attribution.error_graph.screening import OnsetTable, Pair, trace_sets
from otel_attribution.schemas.graph import Criterion

_PSEUDOCOUNT = 0.5
# Rounding must not make a move look like a gain, or the climb could circle for ever.
_MIN_GAIN = 1e-9


def prune(table: OnsetTable, screened: Collection[Pair], criterion: Criterion) -> set[Pair]:
    """Climb from the empty graph, each time by the best move that leaves no cycle.

    The moves are adding and removing an edge. CAPRI's third, reversing one, cannot arise: an edge
    needs a precedence above one half, so its reverse is never among the screened.
    """
    # Imported here because a live app never builds a graph, and the import takes 0.1 s or more.
    import networkx as nx

    sets, traces = trace_sets(table), table.shape[1]

    @cache
    def cost(node: int, parents: frozenset[int]) -> float:
        penalty = 2 if criterion == "aic" else log(traces)
        fit = _log_likelihood(sets[node], [sets[parent] for parent in sorted(parents)], traces)
        return -2 * fit + penalty * (1 << len(parents))

    dag: nx.DiGraph[int] = nx.DiGraph()
    dag.add_nodes_from(range(len(sets)))

    def gains_into(node: int) -> dict[Pair, float]:
        parents = frozenset(dag.predecessors(node))
        now = cost(node, parents)
        return {(a, b): now - cost(b, parents ^ {a}) for a, b in screened if b == node}

    gains = {pair: gain for node in dag for pair, gain in gains_into(node).items()}
    while True:
        moves = sorted((-gain, pair) for pair, gain in gains.items() if gain > _MIN_GAIN)
        legal = ((a, b) for _, (a, b) in moves if not nx.has_path(dag, b, a))
        if (move := next(legal, None)) is None:
            return set(dag.edges)
        (dag.remove_edge if dag.has_edge(*move) else dag.add_edge)(*move)
        gains.update(gains_into(move[1]))


def _log_likelihood(node: int, parents: list[int], traces: int) -> float:
    """Of a table of P(node | parents). Each argument but the last is a set of traces, as bits."""
    cells = [(1 << traces) - 1]
    for parent in parents:
        cells = [part for cell in cells for part in (cell & parent, cell & ~parent) if part]
    total = 0.0
    for cell in cells:
        size, hits = cell.bit_count(), (cell & node).bit_count()
        share = (hits + _PSEUDOCOUNT) / (size + 2 * _PSEUDOCOUNT)
        total += hits * log(share) + (size - hits) * log(1 - share)
    return total
