"""Give each run its conversation's id and history."""

from collections import defaultdict

from otel_attribution.ingest.tree.parents import Node
from otel_attribution.schemas.steps import History, Run, StepKind


def attach_conversations(
    nodes: list[Node], owners: dict[Node, Node], runs: dict[Node, Run]
) -> None:
    """`owners` maps each span inside a run to its nearest step, and `runs` each step to its run."""
    members: defaultdict[int, list[Node]] = defaultdict(list)  # The run's top span comes first.
    for node, owner in owners.items():
        members[id(runs[owner])].append(node)
    outermost = _outermost_ids(nodes)
    for spans in members.values():
        run = runs[spans[0]]
        # Some frameworks make up an id for each run, so the app's own, further out, comes first.
        run.conversation_id = next(filter(None, map(outermost.get, spans)), None)
        run.history = _history(spans)


def _outermost_ids(nodes: list[Node]) -> dict[Node | None, str]:
    ids: dict[Node | None, str] = {}
    for node in nodes:
        if found := ids.get(node.parent) or node.span.conversation_id:
            ids[node] = found
    return ids


def _history(spans: list[Node]) -> History | None:
    """The fullest record from before the run. A router or a guardrail may be shown none of it."""
    top = spans[0]
    # Spans that were merged into others count too: one of the two may have lost its messages.
    calls = [node for node in spans if node.step.kind is StepKind.LLM]
    records = [] if top.step.kind is StepKind.LLM else [top.span.history]
    first_end = min((call.step.end_ns for call in calls if call.step.end_ns is not None), default=0)
    requests = {top.step.input, calls[0].step.input if calls else None} - {None}
    prompts: set[str | None] = set()
    for call in calls:
        step = call.step
        is_first = call is calls[0] or step.start_ns < first_end
        is_asked_anew = (
            step.instructions not in prompts and step.input in requests and not step.tool_results
        )
        if is_first or is_asked_anew:
            records.append(call.span.history)
        prompts.add(step.instructions)
    return max(filter(None, records), key=lambda h: (len(h.messages), h.complete), default=None)
