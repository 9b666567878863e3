"""An error graph as a terminal table and as Mermaid."""

import re
from collections.abc import Callable, Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from otel_attribution._internal.text import one_line, plural
from otel_attribution.error_graph.inference import (
    MIN_OBSERVED_SCORE,
    could_be_chance,
    explaining_edges,
)
from otel_attribution.error_graph.repair import Repair, repair_order
from otel_attribution.schemas.graph import Edge, ErrorGraph

NOTHING_TO_DRAW = "No edge is validated, or strong enough to be used"

_STYLES = {"validated": "green", "observed": "", "rejected": "red", "chance": "dim", "weak": "dim"}
_MEANINGS = {
    "validated": "repairing the source removed the target in replays",
    "observed": "seen in this order, not validated as a cause",
    "rejected": "repairing the source seldom removed the target in replays",
    "chance": "shuffled events often score as high, so it explains nothing",
    "weak": f"scores under {MIN_OBSERVED_SCORE}, and is not used",
}


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _effect(edge: Edge) -> str:
    if edge.effect_interval is None:
        return _share(edge.effect)
    low, high = edge.effect_interval
    return f"{_share(edge.effect)} ({low:.2f}-{high:.2f}, n={edge.patches})"


_FIGURES: dict[str, Callable[[Edge], str]] = {
    "first": lambda edge: _share(edge.precedence),
    "raises": lambda edge: _share(edge.probability_raising),
    "score": lambda edge: _share(edge.score),
    "stable": lambda edge: _share(edge.stability),
    "chance": lambda edge: _share(edge.chance),
    "effect": _effect,
}


def graph_table(graph: ErrorGraph, width: int) -> Iterator[RenderableType]:
    candidates = sum(edge.candidate for edge in graph.edges)
    yield Text(
        f"{plural(len(graph.edges), 'edge')} from {plural(graph.traces, 'trace')}, "
        f"{candidates:,} kept by pruning (*). Taxonomy: {one_line(graph.taxonomy)}.",
        "bold",
    )
    yield from (Text(one_line(line), "dim") for line in graph.provenance)
    if not graph.edges:
        yield Text("No category of error both precedes another and makes it likelier.")
        return
    statuses = list(map(_status, graph.edges))
    yield Text()
    yield _table(graph.edges, statuses, width)
    yield Text()
    yield from (Text(f"{name}: {_MEANINGS[name]}", "dim") for name in _MEANINGS if name in statuses)
    if repairs := repair_order(graph):
        yield Text("\nRepair order", "bold")
        order = Table.grid(Column(no_wrap=True), Column(overflow="fold"))
        for number, repair in enumerate(repairs, 1):
            advice = Text.assemble((one_line(repair.category), "bold"), _gain(repair))
            order.add_row(f"{number:>3}. ", advice)
        yield order


def graph_mermaid(graph: ErrorGraph) -> str:
    edges = explaining_edges(graph)
    numbers = {repair.category: f"({n}) " for n, repair in enumerate(repair_order(graph), 1)}
    names = dict.fromkeys(name for edge in edges for name in (edge.source, edge.target))
    ids = {name: f"n{index}" for index, name in enumerate(names)}
    lines = ["flowchart LR", "    %% Numbers give the repair order."]
    lines += [f'    {ids[name]}["{numbers.get(name, "")}{_escape(name)}"]' for name in ids]
    for edge in edges:
        arrow = "==>" if edge.validated else "-.->"
        label = f"{edge.basis} {edge.weight:.2f}"
        lines.append(f'    {ids[edge.source]} {arrow}|"{label}"| {ids[edge.target]}')
    return "\n".join(lines if edges else [lines[0], f'    none["{NOTHING_TO_DRAW}"]']) + "\n"


def _status(edge: Edge) -> str:
    if edge.validated is not None:
        return "validated" if edge.validated else "rejected"
    if edge.score < MIN_OBSERVED_SCORE:
        return "weak"
    return "chance" if could_be_chance(edge) else "observed"


def _table(edges: list[Edge], statuses: list[str], width: int) -> Table:
    names = _FIGURES if width >= 110 else ("score", "effect")
    shown = [name for name in names if any(map(_FIGURES[name], edges))]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("source", overflow="fold")
    table.add_column("target", overflow="fold")
    for name in shown:
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("status", no_wrap=True)
    for edge, status in zip(edges, statuses, strict=True):
        figures = (_FIGURES[name](edge) for name in shown)
        cells = (
            one_line(edge.source),
            one_line(edge.target),
            *figures,
            status + "*" * edge.candidate,
        )
        table.add_row(*map(Text, cells), style=_STYLES[status])
    return table


def _gain(repair: Repair) -> str:
    parts = []
    for basis, verb in (("validated", "causes"), ("observed", "tends to precede")):
        if targets := [one_line(edge.target) for edge in repair.edges if edge.basis == basis]:
            parts.append(f"{verb} {', '.join(targets)} ({basis})")
    return f" {'; '.join(parts)}"


def _escape(name: str) -> str:
    """Mermaid reads markup and Markdown even inside quotes, so only plain characters stay."""
    return re.sub(r"[^\w -]|_", lambda match: f"#{ord(match[0])};", one_line(name))
