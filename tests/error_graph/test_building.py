from itertools import combinations, permutations
from math import log, sqrt
from random import Random

import networkx as nx
import pytest

from otel_attribution.error_graph.building import build_graph
from otel_attribution.error_graph.inference import explaining_edges, inference_edges
from otel_attribution.schemas.graph import ErrorGraph
from tests.support.planted import PLANTED, candidates, draw, edge, pairs, shuffled


def corpus(a_first=0, b_first=0, tied=0, unplaced=0, only_a=0, only_b=0, neither=0):
    kinds = [{"A": 1, "B": 2}, {"A": 2, "B": 1}, {"A": 1, "B": 1}, {"A": None, "B": 1}]
    kinds += [{"A": 1}, {"B": 1}, {}]
    counts = a_first, b_first, tied, unplaced, only_a, only_b, neither
    return [kind for kind, count in zip(kinds, counts, strict=True) for _ in range(count)]


def test_suppes_values_match_those_worked_by_hand():
    traces = corpus(a_first=6, b_first=2, tied=1, unplaced=1, only_a=2, only_b=2, neither=6)
    (found,) = build_graph(traces).edges
    assert (found.source, found.target, found.support) == ("A", "B", 8)
    assert found.precedence == 6 / 8
    assert found.probability_raising == pytest.approx(10 / 12 - 2 / 8)
    assert found.score == pytest.approx(sqrt(0.4375))
    assert (found.effect, found.validated) == (None, None)


@pytest.mark.parametrize(
    ("counts", "passes"),
    [
        ({"a_first": 3, "neither": 5}, True),
        ({"a_first": 2, "tied": 9, "neither": 5}, False),
        ({"a_first": 11, "b_first": 9, "neither": 5}, True),
        ({"a_first": 54, "b_first": 46, "neither": 5}, False),
        ({"a_first": 15, "only_a": 85, "only_b": 10, "neither": 90}, True),
        ({"a_first": 14, "only_a": 86, "only_b": 10, "neither": 90}, False),
        ({"a_first": 9, "only_a": 9}, False),
    ],
)
def test_thresholds_of_support_precedence_and_raising_are_inclusive(counts, passes):
    assert pairs(build_graph(corpus(**counts)).edges) == ({("A", "B")} if passes else set())


def test_bic_drops_an_edge_that_aic_keeps():
    # The edge lowers -2 log L by 2.57, against a price of 2 or of log 40 = 3.69.
    traces = corpus(a_first=11, only_a=9, only_b=6, neither=14)
    assert candidates(build_graph(traces)) == {("A", "B")}
    assert candidates(build_graph(traces, criterion="bic")) == set()


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_graph_is_recovered(seed):
    traces = draw(2000, seed=seed)
    graph = build_graph(traces)
    assert ("Formatting Errors", "Resource Abuse") in pairs(graph.edges)  # Only by way of a third.
    assert candidates(graph) >= PLANTED.keys()
    assert len(candidates(graph)) <= len(PLANTED) + 2
    assert candidates(build_graph(traces, criterion="bic")) == PLANTED.keys()


def test_shuffled_events_give_next_to_nothing():
    graphs = [build_graph(shuffled(draw(2000), seed)) for seed in range(10)]
    assert sum(len(candidates(graph)) for graph in graphs) <= 10  # The true graphs would give 60.
    assert not any(map(inference_edges, graphs))


def test_in_a_small_sample_the_shuffle_control_keeps_noise_from_explaining():
    graphs = [build_graph(shuffled(draw(50, seed=s), s), shuffles=50) for s in range(10)]
    assert sum(len(inference_edges(graph)) for graph in graphs) >= 20
    assert sum(len(explaining_edges(graph)) for graph in graphs) <= 3


def test_the_controls_tell_planted_edges_from_others_and_change_no_edge():
    traces = draw(500)
    graph = build_graph(traces, bootstraps=20, shuffles=20)
    for found in graph.edges:
        is_planted = (found.source, found.target) in PLANTED
        assert (found.stability == 1 and found.chance == 0) == is_planted
    assert 0 < graph.shuffled_candidates < len(PLANTED)
    assert candidates(graph) == candidates(build_graph(traces))
    assert graph == build_graph(traces, bootstraps=20, shuffles=20)


def aic(traces, names, edges):
    """The formula, written as plainly as it can be."""
    total = 0
    for name in names:
        parents = [source for source, target in edges if target == name]
        rows = [(tuple(parent in trace for parent in parents), name in trace) for trace in traces]
        for cell, present in set(rows):
            count, rest = rows.count((cell, present)), rows.count((cell, not present))
            total -= 2 * count * log((count + 0.5) / (count + rest + 1))
        total += 2 * 2 ** len(parents)
    return total


@pytest.mark.parametrize("seed", range(4))
def test_pruning_ends_on_a_dag_that_no_single_move_improves(seed):
    random = Random(seed)
    links = {pair: 0.4 for pair in combinations("ABCDEF", 2) if random.random() < 0.6}
    traces = draw(150, links, seed=seed, alone=0.2)
    graph = build_graph(traces)
    kept = candidates(graph)
    assert kept
    assert nx.is_directed_acyclic_graph(nx.DiGraph(list(kept)))
    for move in pairs(graph.edges):
        if nx.is_directed_acyclic_graph(nx.DiGraph(list(kept ^ {move}))):
            assert aic(traces, graph.categories, kept ^ {move}) >= aic(
                traces, graph.categories, kept
            )


def test_a_cycle_of_screened_edges_is_broken():
    cycle = [("A", "B"), ("B", "C"), ("C", "A")]
    graph = build_graph([{a: 1, b: 2} for a, b in cycle] * 10 + [{}] * 100)
    assert pairs(graph.edges) == set(cycle)
    assert len(candidates(graph)) == 2


def test_the_order_of_the_traces_does_not_matter():
    parts = draw(60), draw(60, seed=1), draw(60, seed=2)
    graphs = [build_graph(a + b + c) for a, b, c in permutations(parts)]
    assert all(graph == graphs[0] for graph in graphs)


def test_the_inference_graph_is_validated_edges_by_effect_and_screened_ones_by_score():
    edges = [
        edge("A", "B", 0.2, validated=True, effect=0.9, chance=1),
        edge("A", "C", 0.35, candidate=False),
        edge("A", "D", 0.34),
        edge("A", "E", 0.5, validated=False, effect=0.1),
        edge("A", "F", 0.4, chance=0.3),
    ]
    graph = ErrorGraph(edges=edges)
    weights = [(found.target, found.weight) for found in inference_edges(graph)]
    assert weights == [("B", 0.9), ("E", 0.5), ("F", 0.4), ("C", 0.35)]
    assert [found.target for found in explaining_edges(graph)] == ["B", "C"]
