"""Fill what a step's own span left out from its neighbours, so that dialects give the same tree."""

from collections import defaultdict, deque

from otel_attribution.ingest.text import ELISION, digest
from otel_attribution.ingest.values import as_object, as_text
from otel_attribution.schemas.steps import Run, Step, StepKind


def fill_arguments(steps: list[Step]) -> None:
    """Give a tool the arguments that the model chose, if its span has none or a bare value."""
    asked: dict[int, dict[str, deque[str]]] = {}  # By parent, then by tool.
    for step in steps:
        if step.kind is StepKind.LLM:
            asked[step.parent] = defaultdict(deque)
            for call in step.tool_calls:
                if call.arguments and ELISION not in call.arguments:
                    asked[step.parent][call.name].append(call.arguments)
        elif step.kind is StepKind.TOOL and not (step.input or "").startswith("{"):
            waiting = asked.get(step.parent, {}).get(step.operator)
            if waiting and (arguments := _take(waiting, step.input)):
                step.input, step.call_digest = arguments, digest(arguments)


def _take(waiting: deque[str], bare: str | None) -> str | None:
    # Parallel calls start in nearly the order in which they were asked for.
    for index in range(min(len(waiting), 16)):
        arguments = waiting[index]
        if bare is None or [*map(as_text, as_object(arguments).values())] == [bare]:
            del waiting[index]
            return arguments
    return None


def fill_definitions(steps: list[Step]) -> None:
    """Give a tool the definition that its agent's model was last offered, which has the schema."""
    callers: dict[str, Step] = {}
    for step in steps:
        if step.kind is StepKind.LLM and step.tool_definitions:
            callers[step.agent] = step
        elif step.kind is StepKind.TOOL and (caller := callers.get(step.agent)):
            offered = caller.definition(step.operator)
            if offered and (offered.parameters or not step.tool_definitions):
                step.tool_definitions = (offered,)


def fill_agents(run: Run) -> None:
    """An agent's task is what its first model call read, and its answer what its last one wrote."""
    steps = run.steps
    first: dict[int, Step] = {}
    last: dict[int, Step] = {}
    for index in range(len(steps) - 1, -1, -1):
        step = steps[index]
        if step.kind in (StepKind.AGENT, StepKind.WORKFLOW):
            if step.input is None and index in first:
                step.input = first[index].input
            if step.output is None and step.end_ns is not None and step.error is None:
                step.output = _answer(step, last.get(index))
        last.setdefault(step.parent, step)
        if step.kind in (StepKind.LLM, StepKind.AGENT, StepKind.WORKFLOW):
            first[step.parent] = step
    prompts = (step.input for step in steps if step.kind is StepKind.LLM and step.input)
    run.task = steps[0].input or next(prompts, None)


def _answer(step: Step, last: Step | None) -> str | None:
    if last is None or last.error is not None or last.tool_calls:
        return None
    if last.kind is StepKind.LLM:
        return last.output if last.agent == step.agent else None
    return last.output if last.kind is StepKind.AGENT and step.kind is StepKind.WORKFLOW else None
