"""Signals about values and tools that have no source in the run."""

from collections.abc import Iterator

from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.text.words import values_in

# Shorter numbers are mostly limits, hours and list marks, which a model may well choose.
_ID_LENGTH = 3


@signal(
    "Tool-related",
    alarm_share=1.0,
    ranker_prior=0.5,
    advice="Have the agent look up or ask for each id and number before it uses one.",
)
def invented_argument(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A number or id among the arguments that is in neither the task nor any earlier step."""
    for index, arguments, _ in parsed.ungrounded:
        if arguments and any(len(value) >= _ID_LENGTH for value in values_in(arguments)):
            reason = f"passed {_tool(parsed.steps[index])} a value that appears in no earlier step"
            yield StepEvidence(index, 1.0, reason)


@signal(
    "Tool-related",
    is_symptom=False,
    advice="List the values that the tool accepts in its schema or description.",
)  # Choosing a search term is no hallucination.
def improvised_argument(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The same for words, except in an answer or a brief to another agent, which are prose."""
    steps = parsed.steps
    delegates = {step.operator for step, leaf in zip(steps, parsed.leaves, strict=True) if not leaf}
    for index, arguments, _ in parsed.ungrounded:
        words, tool = sum(map(str.isalpha, arguments)), _tool(steps[index])
        if words and index != parsed.answer and tool not in delegates:
            reason = f"passed {tool} words that appear in no earlier step"
            yield StepEvidence(index, words / len(parsed.texts[index].arguments), reason)


@signal(
    "Language-only",
    alarm_share=0.1,
    ranker_prior=0.5,
    advice="Have the agent take its numbers from tools, and calculate with a tool.",
)
def unsupported_claim(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """Numbers or ids in a reply that are in neither the task nor any earlier step."""
    for index, _, values in parsed.ungrounded:
        if (count := len(values)) and parsed.steps[index].kind is StepKind.LLM:
            reason = f"stated {count} value{'s' if count > 1 else ''} found in no earlier step"
            yield StepEvidence(index, count / (count + 1), reason)


@signal(
    "Tool Selection Errors",
    alarm_share=1.0,
    ranker_prior=1.0,
    advice="Offer the tool, or remove every mention of it from the prompt.",
)
def unoffered_tool(parsed: ParsedRun) -> Iterator[StepEvidence]:
    steps = parsed.steps
    # Some frameworks leave other agents out of the list; what ran must have been on offer.
    ran = {step.operator for step in steps if not step.failed}
    for index in parsed.chats:
        offered, calls = steps[index].tools_offered, steps[index].tool_calls
        if offered and any(call.name not in ran and call.name not in offered for call in calls):
            yield StepEvidence(index, 1.0, "called a tool that was not offered")


def _tool(step: Step) -> str:
    if step.kind is not StepKind.LLM:
        return step.operator
    return step.tool_calls[0].name if len(step.tool_calls) == 1 else "a tool"
