"""Fold the spans that record one thing twice, so that each step and its tokens count once."""

from collections import defaultdict, deque
from collections.abc import Hashable

from otel_attribution.ingest.tree.parents import Node, step_parents
from otel_attribution.schemas.steps import StepKind

_SHARED_FIELDS = (
    "agent",
    "model",
    "input",
    "output",
    "instructions",
    "tool_results",
    "tool_calls",
    "tools_offered",
    "documents",
    "finish_reason",
    "call_digest",
    "clipped",
)
_CONTAINERS = (StepKind.AGENT, StepKind.WORKFLOW)


def fold(nodes: list[Node]) -> None:
    _fold_nested(nodes)
    _fold_parallel(nodes)


def _fold_nested(nodes: list[Node]) -> None:
    above = step_parents(nodes)
    children: defaultdict[Node | None, list[Node]] = defaultdict(list)  # Latest first.
    for node in reversed(nodes):
        if not node.is_step:
            continue
        beneath = children[node]
        if node.facts.is_plumbing:
            # It may prove to be an echo, so it must not stand between a step and its twin.
            children[above[node]] += beneath[:2]
        elif not beneath and _is_empty_wrapper(node, above[node]):
            node.is_step = False
        else:
            if twin := _twin(node, beneath):
                _merge(node, twin)
            children[above[node]].append(node)


def _is_empty_wrapper(node: Node, parent: Node | None) -> bool:
    return node.facts.is_wrapper and node.step.kind in _CONTAINERS and parent is not None


def _twin(outer: Node, beneath: list[Node]) -> Node | None:
    if outer.step.kind is StepKind.LLM:
        # Earlier calls beneath it are attempts that were retried.
        inner = next((node for node in beneath if node.step.kind is StepKind.LLM), None)
        return inner if inner and _is_same_call(outer, inner) else None
    if len(beneath) != 1:
        return None
    (inner,) = beneath
    same_name = outer.step.operator == inner.step.operator
    if outer.step.kind in _CONTAINERS and inner.step.kind is StepKind.AGENT:
        is_shell = outer.step.kind is StepKind.WORKFLOW or outer.facts.dialect == "langchain"
        if same_name and (is_shell or outer.facts.is_wrapper):
            return inner
        if outer.facts.is_wrapper and outer.step.kind is StepKind.WORKFLOW:
            return inner
    is_twin = same_name and outer.step.kind is inner.step.kind and _have_two_sources(outer, inner)
    return inner if is_twin else None


def _is_same_call(outer: Node, inner: Node) -> bool:
    if outer.step.agent and inner.step.agent and outer.step.agent != inner.step.agent:
        return False
    response = outer.facts.response_id
    return (
        outer.facts.is_wrapper
        or (response is not None and response == inner.facts.response_id)
        or _have_two_sources(outer, inner)
    )


def _have_two_sources(one: Node, other: Node) -> bool:
    return (one.facts.scope, one.facts.dialect) != (other.facts.scope, other.facts.dialect)


def _fold_parallel(nodes: list[Node]) -> None:
    """Callback instrumentors set no current span, so a client's record lands beside theirs."""
    calls = [node for node in nodes if node.is_step and node.step.kind is StepKind.LLM]
    sources = {(call.facts.scope, call.facts.dialect) for call in calls}
    if len(sources) < 2:
        return
    waiting: defaultdict[Hashable, deque[Node]] = defaultdict(deque)
    for call in calls:
        step = call.step
        mark = _mark(call)
        if mark is None or step.end_ns is None:
            continue
        earlier = waiting[mark]
        while earlier and (earlier[0].step.end_ns or 0) <= step.start_ns:
            earlier.popleft()
        if earlier and _holds(earlier[0], call):
            _merge(earlier.popleft(), call)
        else:
            earlier.append(call)


def _mark(call: Node) -> Hashable | None:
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
    kept, twin = outer.step, inner.step
    inner.is_step = False
    for name in _SHARED_FIELDS:
        if not getattr(kept, name) and getattr(twin, name) is not None:
            setattr(kept, name, getattr(twin, name))
    if kept.kind is StepKind.LLM:
        # The inner record is nearer the wire; the outer may be a sum over attempts.
        if twin.input_tokens is not None or twin.output_tokens is not None:
            kept.input_tokens, kept.output_tokens = twin.input_tokens, twin.output_tokens
        if outer.facts.is_wrapper and kept.end_ns is not None:
            kept.end_ns = max(twin.end_ns or kept.end_ns, kept.start_ns)
    else:
        kept.kind, kept.operator = twin.kind, twin.operator
        kept.agent = twin.agent or kept.agent
    if twin.error is not None and (kept.error is None or twin.error_message):
        kept.error, kept.error_message = twin.error, twin.error_message
