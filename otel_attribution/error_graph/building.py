"""From each trace's onsets to a graph: screen, prune, and measure what chance alone would give."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from otel_attribution._internal.errors import AttributionError
from otel_attribution.error_graph.pruning import prune
from otel_attribution.error_graph.screening import (
    ABSENT,
    MIN_SUPPORT,
    UNPLACED,
    OnsetTable,
    Pair,
    screen,
)
from otel_attribution.schemas.graph import Criterion, Edge, ErrorGraph

# One trace: where each category first appears. None means present, at an unknown place.
Onsets = Mapping[str, int | None]

MIN_TRACES = 10


def build_graph(
    traces: Iterable[Onsets],
    taxonomy: str = "trail",
    *,
    criterion: Criterion = "aic",
    bootstraps: int = 0,
    shuffles: int = 0,
    seed: int = 0,
) -> ErrorGraph:
    """Traces without errors count too. The controls add figures, and never change an edge."""
    onsets = list(traces)
    counts = Counter(category for trace in onsets for category in trace)
    names = sorted(counts)
    table = _tabulate(onsets, names)
    screened = screen(table)
    kept = prune(table, screened, criterion)
    random = np.random.default_rng(seed)
    stable = _bootstrap(table, criterion, bootstraps, random) if screened else Counter()
    nulls = [_shuffle(table, criterion, random) for _ in range(shuffles if screened else 0)]
    edges = [
        Edge(
            source=names[a],
            target=names[b],
            **found._asdict(),
            score=found.score,
            candidate=(a, b) in kept,
            stability=stable[a, b] / bootstraps if bootstraps else None,
            chance=sum(best >= found.score for _, best in nulls) / shuffles if shuffles else None,
        )
        for (a, b), found in screened.items()
    ]
    return ErrorGraph(
        taxonomy=taxonomy,
        traces=len(onsets),
        criterion=criterion,
        shuffled_candidates=sum(size for size, _ in nulls) / shuffles if nulls else None,
        categories={name: counts[name] for name in names},
        edges=sorted(edges, key=lambda edge: -edge.score),
    )


def require_enough(traces: Sequence[Onsets]) -> None:
    """Refuse events from which any graph, even an empty one, would be an accident."""
    if len(traces) < MIN_TRACES:
        raise AttributionError(
            f"too little data for a graph: it takes at least {MIN_TRACES} traces, and there are "
            f"{len(traces)}; add more"
        )
    ordered = sum(len(set(trace.values()) - {None}) > 1 for trace in traces)
    if ordered < MIN_SUPPORT:
        raise AttributionError(
            f"too little data for a graph: it takes at least {MIN_SUPPORT} traces with two kinds "
            f"of error at different steps, and {ordered} of {len(traces)} have that; add more"
        )


def _tabulate(traces: list[Onsets], names: list[str]) -> OnsetTable:
    """Onsets become ranks within their trace, which keeps huge step numbers exact."""
    rows = {name: row for row, name in enumerate(names)}
    table = np.full((len(names), len(traces)), ABSENT, np.int16)
    for column, trace in enumerate(traces):
        known = sorted({onset for onset in trace.values() if onset is not None})
        for name, onset in trace.items():
            table[rows[name], column] = UNPLACED if onset is None else known.index(onset)
    return table


def _bootstrap(
    table: OnsetTable, criterion: Criterion, samples: int, random: np.random.Generator
) -> Counter[Pair]:
    kept: Counter[Pair] = Counter()
    for _ in range(samples):
        sample = np.ascontiguousarray(random.choice(table, table.shape[1], axis=1))
        kept.update(prune(sample, screen(sample), criterion))
    return kept


def _shuffle(
    table: OnsetTable, criterion: Criterion, random: np.random.Generator
) -> tuple[int, float]:
    """Deal each category's onsets to other traces; give the number of candidates and top score."""
    shuffled = random.permuted(table, axis=1)
    screened = screen(shuffled)
    best = max((edge.score for edge in screened.values()), default=0.0)
    return len(prune(shuffled, screened, criterion)), best
