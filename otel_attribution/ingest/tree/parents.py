"""Link one trace's spans by their parent ids, whatever is repeated, missing or circular."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from operator import attrgetter

from otel_attribution.ingest.parsed_span import ParsedSpan
from otel_attribution.schemas.steps import Step

_step_values = attrgetter(*(item.name for item in fields(Step)))


@dataclass(slots=True, eq=False)
class Node:
    """A span in one build of its trace. Links point up only, so nodes need no garbage collector."""

    span: ParsedSpan
    step: Step  # This build's own copy.
    parent: "Node | None" = None
    is_step: bool = False
    is_orphan: bool = False


def link(spans: Iterable[ParsedSpan], places: Mapping[str, str]) -> tuple[list[Node], list[str]]:
    """The nodes, in start order except that a parent precedes its children, and warnings."""
    by_id: dict[str, Node] = {}
    repeated: list[str] = []
    for span in spans:
        known = by_id.get(span.span_id)
        if known is not None and known.step.end_ns is not None:
            if span.step.end_ns is not None:
                repeated.append(span.span_id)
        elif not (span.is_late_verdict or span.feedback):
            by_id[span.span_id] = Node(span, Step(*_step_values(span.step)), is_step=span.is_step)
    # The id breaks ties, so that the order of arrival changes nothing.
    nodes = sorted(
        by_id.values(), key=lambda n: (n.step.start_ns, n.step.end_ns or 0, n.step.span_id)
    )
    for node in nodes:
        span = node.span
        if span.parent_id:
            node.parent = by_id.get(span.parent_id)
            node.is_orphan = node.parent is None and not (span.parent_is_remote or span.is_entry)
    nodes, cut = _parents_first(nodes)
    orphans = [node.step.span_id for node in nodes if node.is_orphan]
    problems = (
        (repeated, "is repeated, and counts once; is it exported twice?"),
        (orphans, "has no parent in the trace; was the parent still open, or not exported?"),
        (cut, "is its own ancestor, and is read as a root"),
    )
    return nodes, [f"{_subject(ids, places)} {problem}" for ids, problem in problems if ids]


def _subject(ids: list[str], places: Mapping[str, str]) -> str:
    first = min(ids)
    place = f"{places[first]}: " if first in places else ""
    return f"{place}span {first}" + (f" (like {len(ids) - 1} more)" if len(ids) > 1 else "")


def _parents_first(nodes: list[Node]) -> tuple[list[Node], list[str]]:
    """Move each parent before its first descendant; also give the spans where a cycle was cut."""
    placed: dict[Node, None] = {}
    cut: list[str] = []
    for node in nodes:
        if node.parent is None or node.parent in placed:
            placed[node] = None
            continue
        path: dict[Node, None] = {}
        above: Node | None = node
        while above is not None and above not in placed and above not in path:
            path[above] = None
            above = above.parent
        chain = list(path)
        if above is not None and above in path:
            above.parent = None
            cut.append(above.step.span_id)
            del chain[chain.index(above) + 1 :]  # The rest of the cycle hangs beneath it.
        placed.update(dict.fromkeys(reversed(chain)))
    return list(placed), cut


def step_parents(nodes: list[Node]) -> dict[Node, Node | None]:
    """For each span, the nearest step above it."""
    above: dict[Node, Node | None] = {}
    for node in nodes:
        parent = node.parent
        above[node] = parent if parent is None or parent.is_step else above[parent]
    return above
