"""An error graph as a self-contained SVG picture, with causes to the left of their symptoms."""

import re
import textwrap
from collections.abc import Hashable, Iterator
from html import escape
from itertools import pairwise
from statistics import fmean

import networkx as nx

from otel_attribution._internal.text import one_line, plural
from otel_attribution.error_graph.inference import explaining_edges
from otel_attribution.error_graph.repair import causal_dag, repair_order
from otel_attribution.reports.graph_text import NOTHING_TO_DRAW
from otel_attribution.schemas.graph import Edge, ErrorGraph

Point = tuple[float, float]

_BOX_WIDTH, _BOX_HEIGHT, _LANE_HEIGHT = 184, 54, 8
_COLUMN_GAP, _ROW_GAP = 130, 18
_MARGIN, _HEADER, _FOOTER, _MIN_WIDTH = 28, 66, 50, 660
_LINE_CHARACTERS = 21
_SWEEPS = 4
_NOT_XML = re.compile("[\ufffe\uffff]")
_COLOURS = {"validated": "#0b7a4b", "observed": "#667085"}
_DASHES = {"validated": "none", "observed": "6 4"}


def graph_svg(graph: ErrorGraph) -> str:
    routes, centres = _lay_out(graph)
    width = max([_MIN_WIDTH, *(x + _BOX_WIDTH / 2 + _MARGIN for x, _ in centres.values())])
    height = max([_HEADER, *(y + _BOX_HEIGHT / 2 for _, y in centres.values())]) + _FOOTER
    numbers = {repair.category: n for n, repair in enumerate(repair_order(graph), 1)}
    title = f"Error dependencies in {plural(graph.traces, 'trace')}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" role="img" font-family="system-ui, sans-serif" '
        f'font-size="13" fill="#1d2939"><title>{title}</title>',
        *map(_arrowhead, _COLOURS),
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{_MARGIN}" y="36" font-size="17" font-weight="600">{title}</text>',
        *_arrows(routes, centres),
        *(
            _box(name, at, numbers.get(name))
            for name, at in centres.items()
            if isinstance(name, str)
        ),
        _legend(height - 20) if routes else f'<text x="{_MARGIN}" y="70">{NOTHING_TO_DRAW}.</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)


def _lay_out(graph: ErrorGraph) -> tuple[list[tuple[Edge, list[Hashable]]], dict[Hashable, Point]]:
    """Each edge's nodes from left to right, and where each node is.

    An edge that skips columns gets a lane in each, so that it never runs behind a box.
    """
    dag = causal_dag(graph)
    # Counted from the symptoms, which keeps a cause beside what it leads to.
    generations = list(nx.topological_generations(dag.reverse()))[::-1]
    parts = sorted(nx.weakly_connected_components(dag), key=lambda part: (-len(part), min(part)))
    part_of: dict[Hashable, int] = {
        name: number for number, part in enumerate(parts) for name in part
    }
    columns: list[list[Hashable]] = [[*sorted(names)] for names in generations]
    depths = {name: depth for depth, names in enumerate(generations) for name in names}
    routes: list[tuple[Edge, list[Hashable]]] = []
    joined: nx.Graph[Hashable] = nx.Graph()
    for number, edge in enumerate(explaining_edges(graph)):
        left, right = sorted((edge.source, edge.target), key=depths.__getitem__)
        lanes = [(number, depth) for depth in range(depths[left] + 1, depths[right])]
        for lane in lanes:
            columns[lane[1]].append(lane)
            part_of[lane] = part_of[left]
        routes.append((edge, [left, *lanes, right]))
        joined.add_edges_from(pairwise(routes[-1][1]))
    centres = _stack(columns)
    for column in (columns + columns[::-1]) * _SWEEPS:
        # Moving each node towards its neighbours undoes most crossings.
        column.sort(key=lambda node: (part_of[node], fmean(centres[n][1] for n in joined[node])))
        centres = _stack(columns)
    return routes, centres


def _stack(columns: list[list[Hashable]]) -> dict[Hashable, Point]:
    heights = [
        [(_BOX_HEIGHT if isinstance(node, str) else _LANE_HEIGHT) + _ROW_GAP for node in column]
        for column in columns
    ]
    tallest = max(map(sum, heights), default=0)
    centres: dict[Hashable, Point] = {}
    for depth, (column, sizes) in enumerate(zip(columns, heights, strict=True)):
        x = _MARGIN + _BOX_WIDTH / 2 + depth * (_BOX_WIDTH + _COLUMN_GAP)
        top, slack = float(_HEADER - _ROW_GAP / 2), (tallest - sum(sizes)) / len(sizes)
        for node, size in zip(column, sizes, strict=True):
            centres[node] = x, top + (size + slack) / 2
            top += size + slack
    return centres


def _arrows(
    routes: list[tuple[Edge, list[Hashable]]], centres: dict[Hashable, Point]
) -> Iterator[str]:
    hops = [hop for _, nodes in routes for hop in pairwise(nodes)]

    def port(node: Hashable, other: Hashable) -> Point:
        """Edges fan out along a box's side, in the order of their far ends."""
        (x, y), is_outgoing = centres[node], centres[other][0] > centres[node][0]
        peers = [hop[is_outgoing] for hop in hops if hop[not is_outgoing] == node]
        peers.sort(key=lambda peer: centres[peer][1])
        offset = (peers.index(other) + 1) / (len(peers) + 1) - 0.5
        return x + _BOX_WIDTH / 2 * (1 if is_outgoing else -1), y + offset * _BOX_HEIGHT

    labels = []
    for edge, nodes in routes:
        points = [point for a, b in pairwise(nodes) for point in (port(a, b), port(b, a))]
        points = points if nodes[0] == edge.source else points[::-1]
        path = "M{:.0f} {:.0f}".format(*points[0]) + "".join(
            f" C{(x0 + x1) / 2:.0f} {y0:.0f} {(x0 + x1) / 2:.0f} {y1:.0f} {x1:.0f} {y1:.0f}"
            for (x0, y0), (x1, y1) in pairwise(points)
        )
        hint = _xml(f"{edge.source} → {edge.target}: {edge.basis} {edge.weight:.2f}")
        stroke = _stroke(edge.basis, 1 + 2 * edge.weight)
        yield f'<path d="{path}" {stroke}><title>{hint}</title></path>'
        x, y = points[0]
        x += 17 if points[1][0] > x else -17
        labels.append(
            f'<rect x="{x - 15:.0f}" y="{y - 5:.0f}" width="30" height="10" fill="#fff"/>'
            f'<text x="{x:.0f}" y="{y + 4:.0f}" font-size="11" text-anchor="middle" '
            f'fill="{_COLOURS[edge.basis]}">{edge.weight:.2f}</text>'
        )
    yield from labels


def _box(name: str, centre: Point, number: int | None) -> str:
    x, y = centre
    left, top = x - _BOX_WIDTH / 2, y - _BOX_HEIGHT / 2
    lines = textwrap.wrap(one_line(name), _LINE_CHARACTERS, max_lines=3, placeholder="…")
    fill, line = ("#fff4ed", "#e8804c") if number else ("#f2f4f7", "#98a2b3")
    parts = [
        f'<g><title>{_xml(name)}</title><rect x="{left:.0f}" y="{top:.0f}" width="{_BOX_WIDTH}" '
        f'height="{_BOX_HEIGHT}" rx="8" fill="{fill}" stroke="{line}"/>'
    ]
    for index, text in enumerate(lines):
        baseline = y + 4.5 + 15 * (index - (len(lines) - 1) / 2)
        parts.append(
            f'<text x="{x:.0f}" y="{baseline:.0f}" text-anchor="middle">{_xml(text)}</text>'
        )
    return "".join([*parts, _badge(left + 2, top + 2, number) if number else "", "</g>"])


def _badge(x: float, y: float, number: int) -> str:
    return (
        f'<circle cx="{x:.0f}" cy="{y:.0f}" r="10" fill="#b93815"/><text x="{x:.0f}" '
        f'y="{y + 4:.0f}" text-anchor="middle" font-size="11" font-weight="600" fill="#fff">'
        f"{number}</text>"
    )


def _legend(y: float) -> str:
    parts = [
        _badge(_MARGIN + 10, y - 4, 1),
        f'<text x="{_MARGIN + 26}" y="{y:.0f}">repair order</text>',
    ]
    keys = (
        (160, "validated", "validated: effect"),
        (346, "observed", "observed, not validated: score"),
    )
    for x, basis, meaning in keys:
        parts.append(f'<path d="M{x} {y - 4:.0f} h40" {_stroke(basis, 2)}/>')
        parts.append(f'<text x="{x + 48}" y="{y:.0f}">{meaning}</text>')
    return "".join(parts)


def _stroke(basis: str, width: float) -> str:
    return (
        f'fill="none" stroke="{_COLOURS[basis]}" stroke-width="{width:.1f}" '
        f'stroke-dasharray="{_DASHES[basis]}" marker-end="url(#{basis})"'
    )


def _arrowhead(basis: str) -> str:
    return (
        f'<marker id="{basis}" markerUnits="userSpaceOnUse" markerWidth="10" markerHeight="9" '
        f'refX="9" refY="4.5" orient="auto"><path d="M0 0 L10 4.5 L0 9z" fill="{_COLOURS[basis]}"/>'
        "</marker>"
    )


def _xml(text: str) -> str:
    return escape(_NOT_XML.sub("?", one_line(text)))
