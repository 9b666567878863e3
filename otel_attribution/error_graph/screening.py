"""Suppes' two conditions for a cause: it comes first, and it makes its effect likelier."""

from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MIN_SUPPORT = 3
# In percent, so that an edge exactly on a threshold is decided in whole numbers.
MIN_PRECEDENCE_PERCENT = 55
MIN_RAISING_PERCENT = 5

# A row for each category and a column for each trace. A cell is an onset from 0 up, or one of:
ABSENT, UNPLACED = -2, -1
OnsetTable = NDArray[np.int16]
Pair = tuple[int, int]


class Screened(NamedTuple):
    precedence: float
    probability_raising: float
    support: int

    @property
    def score(self) -> float:
        return sqrt(self.precedence * self.probability_raising)


def trace_sets(table: OnsetTable) -> list[int]:
    """The traces that hold each category, as the bits of an integer, which are fast to count."""
    rows = np.packbits(table != ABSENT, axis=1, bitorder="little")
    return [int.from_bytes(row.tobytes(), "little") for row in rows]


def screen(table: OnsetTable) -> dict[Pair, Screened]:
    traces, sets, placed = table.shape[1], trace_sets(table), table > UNPLACED
    counts = [held.bit_count() for held in sets]
    edges = {}
    for a, with_a in enumerate(counts):
        without_a = traces - with_a
        for b, with_b in enumerate(counts):
            both = (sets[a] & sets[b]).bit_count()
            # A category that every trace holds has nothing to be compared with.
            if a == b or both < MIN_SUPPORT or not without_a:
                continue
            raised, scale = both * without_a - (with_b - both) * with_a, with_a * without_a
            if 100 * raised < MIN_RAISING_PERCENT * scale:
                continue
            first = int(np.count_nonzero(placed[a] & (table[a] < table[b])))
            ordered = first + int(np.count_nonzero(placed[b] & (table[b] < table[a])))
            if ordered >= MIN_SUPPORT and 100 * first >= MIN_PRECEDENCE_PERCENT * ordered:
                edges[a, b] = Screened(first / ordered, raised / scale, ordered)
    return edges
