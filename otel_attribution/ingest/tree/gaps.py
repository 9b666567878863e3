"""What the spans of a trace cannot tell us, as warnings that say what to change."""

from otel_attribution.ingest import hints
from otel_attribution.ingest.parsed_span import ATTRIBUTES_DROPPED
from otel_attribution.ingest.tree.parents import Node, step_parents
from otel_attribution.ingest.values import as_name
from otel_attribution.schemas.steps import Run, Step, StepKind

LONE_MODEL_CALL = (
    "this model call is a trace of its own; if a framework's instrumentor records it too, turn "
    "off the client's, and otherwise wrap each request's calls in one span"
)
_CALLS = (StepKind.LLM, StepKind.TOOL, StepKind.RETRIEVAL, StepKind.GUARDRAIL)


def unread_spans(nodes: list[Node]) -> list[str]:
    """A warning for each scope with calls that no dialect reads, and no step stands for."""
    if not any(node.span.is_unread for node in nodes):
        return []
    above = step_parents(nodes)
    holds_steps: set[Node | None] = set()
    for node in reversed(nodes):
        if node in holds_steps or (node.is_step and not node.span.is_internal):
            holds_steps.add(node.parent)
    warnings = {
        hints.unread_spans(as_name(node.span.scope), node.span.language)
        for node in nodes
        if node.span.is_unread
        and node not in holds_steps
        and not ((step := above[node]) and step.step.kind in _CALLS)
    }
    return sorted(warnings)


def missing_data(nodes: list[Node], runs: list[Run], is_complete: bool) -> list[str]:
    found = [node.span.warning for node in nodes if node.span.warning]
    if not runs:
        return found
    steps = [step for run in runs for step in run.steps]
    calls = [step for step in steps if step.kind is StepKind.LLM]
    first = next((node for node in nodes if node.is_step), nodes[0]).span
    if is_complete and len(steps) == len(calls) == 1 and nodes[0].is_step and not first.parent_id:
        found.append(LONE_MODEL_CALL)
    elif is_complete and not calls and not any(run.crashed for run in runs):
        found.append(hints.no_model_calls(first.language))
    # Messages that were lost to the limit on attributes have another fix.
    if ATTRIBUTES_DROPPED not in found and _is_content_off(calls):
        found.append(hints.no_messages({node.span.dialect for node in nodes}, first.language))
    return found


def has_messages(step: Step) -> bool:
    return step.output is not None or bool(step.input or step.tool_calls or step.tool_results)


def _is_content_off(calls: list[Step]) -> bool:
    # Some instrumentors record messages only once a call has succeeded.
    has_succeeded = any(call.end_ns is not None and call.error is None for call in calls)
    return has_succeeded and not any(map(has_messages, calls))
