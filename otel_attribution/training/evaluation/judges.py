"""Judges for an evaluation: each trace's is guided by a graph that has not seen its label."""

import random
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations

from otel_attribution.attribution.graph import Onsets, build_graph
from otel_attribution.attribution.graph.building import MIN_TRACES
from otel_attribution.attribution.judge.review import Judge, edges_in
from otel_attribution.schemas.graph import Edge
from otel_attribution.schemas.taxonomy import Taxonomy

FOLDS = 5


def fold_of(trace_id: str) -> int:
    return zlib.crc32(trace_id.encode()) % FOLDS


def fold_judges(judge: Judge, onsets: Mapping[str, Onsets]) -> list[Judge]:
    """For each fold, `judge` with the graph of the other folds; with no graph if they are few."""
    judges = []
    for fold in range(FOLDS):
        others = [events for trace_id, events in onsets.items() if fold_of(trace_id) != fold]
        graph = build_graph(others, judge.taxonomy.name) if len(others) >= MIN_TRACES else None
        judges.append(replace(judge, edges=edges_in(graph, judge.taxonomy) if graph else []))
    return judges


def random_edges(edges: Sequence[Edge], taxonomy: Taxonomy, seed: int) -> list[Edge]:
    """As many edges, with the same weights, between categories drawn at random."""
    pairs = random.Random(seed).sample(list(permutations(taxonomy.categories, 2)), len(edges))
    return [
        edge.model_copy(update={"source": source, "target": target})
        for edge, (source, target) in zip(edges, pairs, strict=True)
    ]
