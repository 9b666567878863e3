"""Merge the spans that record one thing twice, so that each step and its tokens count once."""

from collections import defaultdict, deque
from collections.abc import Hashable

from otel_attribution.ingest.dialects.span_fields import UNNAMED_AGENT
from otel_attribution.ingest.tree.parents import Node, step_parents
from otel_attribution.schemas.steps import Step, StepKind

_SHARED_FIELDS = (
    "agent model input output instructions tool_results tool_calls tools_offered documents "
    "finish_reason call_digest clipped tool_definitions"
).split()
_CONTAINERS = (StepKind.AGENT, StepKind.WORKFLOW)


def merge_duplicates(nodes: list[Node]) -> None:
    _merge_parts(nodes)
    _merge_nested(nodes)
    _merge_parallel(nodes)


def _merge_parts(nodes: list[Node]) -> None:
    for node in nodes:
        whole = node.parent
        if node.is_step and node.span.is_part_of_parent and whole and whole.is_step:
            node.is_step = False
            _take_error(whole.step, node.step)


def _merge_nested(nodes: list[Node]) -> None:
    above = step_parents(nodes)
    children: defaultdict[Node | None, list[Node]] = defaultdict(list)  # Latest first.
    for node in reversed(nodes):
        if not node.is_step:
            continue
        beneath = children[node]
        if node.span.is_internal:
            # Its error may prove to be propagated, so it must not separate two duplicates.
            children[above[node]] += beneath[:2]
        elif not beneath and node.span.is_wrapper and node.step.kind in _CONTAINERS and above[node]:
            node.is_step = False  # A wrapper around nothing.
        else:
            if duplicate := _duplicate(node, beneath):
                _merge(node, duplicate)
            children[above[node]].append(node)


def _duplicate(outer: Node, beneath: list[Node]) -> Node | None:
    if outer.step.kind is StepKind.LLM:
        # Earlier calls beneath it are attempts that were retried.
        inner = next((node for node in beneath if node.step.kind is StepKind.LLM), None)
        return inner if inner and _is_same_call(outer, inner) else None
    if len(beneath) != 1:
        return None
    (inner,) = beneath
    same_name = outer.step.operator == inner.step.operator
    if outer.step.kind in _CONTAINERS and inner.step.kind is StepKind.AGENT:
        is_container_only = (
            outer.step.kind is StepKind.WORKFLOW or outer.span.dialect == "langchain"
        )
        if same_name and (is_container_only or outer.span.is_wrapper):
            return inner
        is_unnamed = inner.step.operator == UNNAMED_AGENT
        if outer.span.is_wrapper and (is_unnamed or outer.step.kind is StepKind.WORKFLOW):
            return inner
    if inner.span.is_mcp and outer.step.kind is StepKind.TOOL:
        # Frameworks put the server's name before the tool's.
        return inner if outer.step.operator.endswith(inner.step.operator) else None
    is_duplicate = (
        same_name and outer.step.kind is inner.step.kind and _have_two_sources(outer, inner)
    )
    return inner if is_duplicate else None


def _is_same_call(outer: Node, inner: Node) -> bool:
    if outer.step.agent and inner.step.agent and outer.step.agent != inner.step.agent:
        return False
    response = outer.span.response_id
    return (
        outer.span.is_wrapper
        or (response is not None and response == inner.span.response_id)
        or _have_two_sources(outer, inner)
    )


def _have_two_sources(one: Node, other: Node) -> bool:
    return (one.span.scope, one.span.dialect) != (other.span.scope, other.span.dialect)


def _merge_parallel(nodes: list[Node]) -> None:
    """Callback instrumentors set no current span, so a client's record lands beside theirs."""
    calls = [node for node in nodes if node.is_step and node.step.kind is StepKind.LLM]
    sources = {(call.span.scope, call.span.dialect) for call in calls}
    if len(sources) < 2:
        return
    waiting: defaultdict[Hashable, deque[Node]] = defaultdict(deque)
    for call in calls:
        step = call.step
        key = _call_key(call)
        if key is None or step.end_ns is None:
            continue
        earlier = waiting[key]
        while earlier and (earlier[0].step.end_ns or 0) <= step.start_ns:
            earlier.popleft()
        if earlier and _holds(earlier[0], call):
            _merge(earlier.popleft(), call)
        else:
            earlier.append(call)


def _call_key(call: Node) -> Hashable | None:
    """What two records of one call agree on."""
    step = call.step
    if step.input_tokens:
        return step.input_tokens, step.output_tokens
    if step.output or step.tool_calls:
        return step.output, step.tool_calls
    return step.error and step.error.value


def _holds(outer: Node, inner: Node) -> bool:
    ends_within = (inner.step.end_ns or 0) <= (outer.step.end_ns or 0)
    return ends_within and _have_two_sources(outer, inner) and _is_same_call(outer, inner)


def _merge(outer: Node, inner: Node) -> None:
    """The outer span stays, since it is the one that a growing trace has known for longer."""
    kept, duplicate = outer.step, inner.step
    inner.is_step = False
    for name in _SHARED_FIELDS:
        if not getattr(kept, name) and getattr(duplicate, name) is not None:
            setattr(kept, name, getattr(duplicate, name))
    if kept.kind is StepKind.LLM:
        # The inner record is nearer the wire; the outer may be a sum over attempts.
        if duplicate.input_tokens is not None or duplicate.output_tokens is not None:
            kept.input_tokens, kept.output_tokens = duplicate.input_tokens, duplicate.output_tokens
        if outer.span.is_wrapper and kept.end_ns is not None:
            kept.end_ns = max(duplicate.end_ns or kept.end_ns, kept.start_ns)
    elif kept.kind is not StepKind.AGENT or duplicate.operator != UNNAMED_AGENT:
        kept.agent = duplicate.agent or kept.agent
        if kept.kind is not StepKind.TOOL:
            kept.kind, kept.operator = duplicate.kind, duplicate.operator
    _take_error(kept, duplicate)


def _take_error(kept: Step, duplicate: Step) -> None:
    if duplicate.error is not None and (kept.error is None or duplicate.error_message):
        kept.error, kept.error_message = duplicate.error, duplicate.error_message
