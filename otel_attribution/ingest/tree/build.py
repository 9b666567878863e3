"""Build the dialect-neutral tree of steps from one trace's parsed spans."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from otel_attribution.ingest.interruptions import is_timeout
from otel_attribution.ingest.parsed_span import ParsedSpan
from otel_attribution.ingest.tree.backfill import fill_agents, fill_arguments, fill_definitions
from otel_attribution.ingest.tree.conversations import attach_conversations
from otel_attribution.ingest.tree.dedupe import merge_duplicates
from otel_attribution.ingest.tree.error_propagation import (
    classify_errors,
    drop_propagating_internal_spans,
)
from otel_attribution.ingest.tree.feedback import attach_feedback, gather_feedback
from otel_attribution.ingest.tree.gaps import missing_data, unread_spans
from otel_attribution.ingest.tree.invented_names import is_plain_name, replace_invented_names
from otel_attribution.ingest.tree.outcomes import attach_events
from otel_attribution.ingest.tree.parents import Node, link
from otel_attribution.schemas.steps import Run, StepKind, Trace

_MOST_ENCLOSING_SPANS = 32  # Keeps the search above each run from growing with the trace.


def build_trace(
    spans: Iterable[ParsedSpan],
    warnings: Iterable[str] = (),
    places: Mapping[str, str] | None = None,
) -> Trace:
    """Take spans in any order, in time near linear in their number, and leave them unchanged.

    `places` says where each span was read, by its id, for the warnings about one span.
    """
    spans = list(spans)
    nodes, link_warnings = link(spans, places or {})
    is_complete = not any(node.is_orphan or node.step.end_ns is None for node in nodes)
    _drop_evaluators(nodes)
    merge_duplicates(nodes)
    drop_propagating_internal_spans(nodes)
    roots = _local_roots(nodes)
    owners, runs = _place_steps(nodes, roots)
    attach_events(nodes, owners, runs)
    attach_conversations(nodes, owners, runs)
    tops = [node for node in runs if node.step.parent < 0]
    _classify_run_errors(tops, runs, roots)
    is_synthetic = any(span.is_synthetic for span in spans)
    all_runs = [runs[top] for top in tops]
    for run in all_runs:
        run.synthetic = is_synthetic
        fill_arguments(run.steps)
        fill_definitions(run.steps)
        fill_agents(run)
        replace_invented_names(run.steps)
    feedback = gather_feedback(spans, has_runs=bool(runs))
    unread = unread_spans(nodes)
    is_complete = is_complete and not unread
    found = [*unread, *warnings, *link_warnings, *attach_feedback(feedback, owners, runs)]
    found += missing_data(nodes, all_runs, is_complete)
    trace_id = spans[0].trace_id if spans else ""
    return Trace(trace_id, all_runs, is_complete, list(dict.fromkeys(found)), feedback, unread)


def _drop_evaluators(nodes: list[Node]) -> None:
    """An evaluator's model call is not the run's answer, and its error is not the run's."""
    inside: set[Node] = set()
    for node in nodes:
        if node.span.is_evaluator or (inside and node.parent in inside):
            inside.add(node)
            node.is_step = False


def _local_roots(nodes: list[Node]) -> dict[Node, Node]:
    roots: dict[Node, Node] = {}
    for node in nodes:
        parent = None if node.span.parent_is_remote else node.parent
        roots[node] = roots[parent] if parent else node
    return roots


def _tops(nodes: list[Node], roots: dict[Node, Node]) -> dict[Node, Node]:
    """For each span in a run, that run's top: its outermost agent, else its local root."""
    agents: dict[Node | None, Node | None] = {None: None}
    for node in nodes:
        is_merged = node.span.is_step and not node.is_step
        is_top = node.span.is_agent and not is_merged
        agents[node] = agents[node.parent] or (node if is_top else None)
    # Spans that lost the same parent still belong together, under the first of them.
    first_orphans: dict[str | None, Node] = {}
    tops: dict[Node, Node] = {}
    for node in nodes:
        top = agents[node] or roots[node]
        if top.is_orphan and agents[node] is None:
            top = first_orphans.setdefault(top.span.parent_id, top)
        tops[node] = top
    used = {tops[node] for node in nodes if node.is_step and not node.span.is_internal}
    # A chain that failed before its first model call is a run too, unless it only holds others.
    holding = {roots[top] for top in used}
    used |= {tops[node] for node in nodes if node.is_step and roots[node] not in holding}
    return {node: top for node, top in tops.items() if top in used}


def _place_steps(
    nodes: list[Node], roots: dict[Node, Node]
) -> tuple[dict[Node, Node], dict[Node, Run]]:
    """Place each step in its run. Gives each span's nearest step, and each step's run."""
    owners: dict[Node, Node] = {}
    runs: dict[Node, Run] = {}
    places: dict[Node, int] = {}
    for node, top in _tops(nodes, roots).items():
        step, span = node.step, node.span
        if node is top:
            run = Run([], roots[node].step.span_id)
            run.service, run.service_version = span.service, span.service_version
            step.agent = step.agent or _top_agent(node)
        else:
            owner = owners.get(node.parent, top) if node.parent else top
            if not node.is_step:
                owners[node] = owner
                continue
            run = runs[owner]
            step.parent = places[owner]
            if owner.span.is_wrapper and owner.step.kind is StepKind.LLM and owner is not top:
                step.parent = owner.step.parent  # Tools run beside the call that asked for them.
            # A model wrote the delegate's name, and may have written more than a name.
            delegate = owner.span.delegate if is_plain_name(owner.span.delegate or "") else None
            step.agent = step.agent or delegate or owner.step.agent
        owners[node], runs[node], places[node] = node, run, len(run.steps)
        run.steps.append(step)
    return owners, runs


def _top_agent(top: Node) -> str:
    if top.step.kind is StepKind.WORKFLOW:
        return top.step.operator
    service = top.span.service
    return service if service and not service.startswith("unknown_service") else "agent"


def _classify_run_errors(tops: list[Node], runs: dict[Node, Run], roots: dict[Node, Node]) -> None:
    under: defaultdict[Node, list[Run]] = defaultdict(list)
    for top in tops:
        if top is not roots[top]:
            classify_errors(runs[top], whole=True, timed_out=_is_beneath_timeout(top))
            under[roots[top]].append(runs[top])
    for top in tops:
        if top is roots[top]:
            if any(run.crashed or run.cancelled for run in under[top]):
                top.step.error = top.step.error_message = None  # It is that run's error.
            # An orphan that stands in for its lost parent does not decide whether the run crashed.
            classify_errors(runs[top], whole=not top.is_orphan or top.span.is_agent)
    for root, beneath in under.items():
        is_explained = any(run.crashed or run.cancelled for run in beneath) or root in runs
        if root.step.failed and not is_explained:
            max(beneath, key=lambda run: run.steps[0].end_ns or 0).crashed = True


def _is_beneath_timeout(top: Node) -> bool:
    above = top.parent
    for _ in range(_MOST_ENCLOSING_SPANS):
        if above is None:
            break
        if above.step.failed and is_timeout(above.step.error_message):
            return True
        above = above.parent
    return False
