"""Which of a run's steps to draw, and with what guide lines. No recursion: runs can be deep."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_SHOWN_WHOLE = 50
_FIRST_STEPS = 4
_LAST_STEPS = 3
_ANCESTORS = 4
_MAX_INDENT = 10


@dataclass(slots=True)
class Row:
    step: int | None  # None for a stretch of hidden steps.
    depth: int
    hidden: int = 0
    under_parent: bool = False  # Its parent is drawn too.
    guide: str = ""
    guide_below: str = ""  # For a note under the row.


def outline(parents: Sequence[int], notable: Iterable[int], whole: bool) -> list[Row]:
    """Rows in tree order. A long run keeps its ends, and its notable steps with their context."""
    order = _depth_first(parents)
    kept = set(order) if whole or len(order) <= _SHOWN_WHOLE else _keep(order, parents, notable)
    rows: list[Row] = []
    row_of = {-1: Row(None, -1)}
    for step in order:
        above = row_of[parents[step]]
        if step in kept:
            rows.append(Row(step, above.depth + 1, under_parent=above.step is not None))
        elif rows[-1].step is not None:
            rows.append(Row(None, above.depth + 1, hidden=1))
        else:
            rows[-1].hidden += 1
            rows[-1].depth = min(rows[-1].depth, above.depth + 1)
        row_of[step] = rows[-1]
    _draw_guides(rows)
    return rows


def _depth_first(parents: Sequence[int]) -> list[int]:
    children: dict[int, list[int]] = {}
    for step, parent in enumerate(parents):
        children.setdefault(parent, []).append(step)
    order, stack = [], children[-1][::-1]
    while stack:
        order.append(stack.pop())
        stack += reversed(children.get(order[-1], ()))
    return order


def _keep(order: list[int], parents: Sequence[int], notable: Iterable[int]) -> set[int]:
    kept = {*order[:_FIRST_STEPS], *order[-_LAST_STEPS:]}
    position = {step: index for index, step in enumerate(order)}
    for step in notable:
        kept.update(order[max(position[step] - 1, 0) : position[step] + 2])
        for _ in range(_ANCESTORS):
            step = max(parents[step], 0)
            kept.add(step)
    # A line that says "1 step" takes as much room as the step.
    triples = zip(order, order[1:], order[2:], strict=False)
    return kept | {step for before, step, after in triples if before in kept and after in kept}


def _draw_guides(rows: list[Row]) -> None:
    """From the bottom up, where it is known whether each level has more rows to come."""
    more = [False] * (_MAX_INDENT + 2)
    for row in reversed(rows):
        depth = min(row.depth, _MAX_INDENT)
        bars = ["│  " if flag else "   " for flag in more[1 : depth + 2]]
        row.guide_below = "".join(bars)
        if depth:
            row.guide = "".join(bars[: depth - 1]) + ("├─ " if more[depth] else "└─ ")
        more[depth:] = [True] + [False] * (_MAX_INDENT + 1 - depth)
