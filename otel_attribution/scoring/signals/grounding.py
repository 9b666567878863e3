"""Signals about values and tools that come from nowhere."""

from collections.abc import Iterator

from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.reading import Reading
from otel_attribution.scoring.signals.finding import Finding, counted
from otel_attribution.scoring.words import values_in

# Shorter numbers are mostly limits, hours and list marks, which a model may well choose.
_ID_LENGTH = 3
# Arguments with more words are prose or code, which a model is meant to make up.
_SHORT_ARGUMENTS = 24


def invented_argument(reading: Reading) -> Iterator[Finding]:
    """A number or id among the arguments that is in neither the task nor any earlier step."""
    for index, fresh in _fresh_arguments(reading):
        if any(len(value) >= _ID_LENGTH for value in values_in(fresh)):
            reason = f"passed {_tool(reading.steps[index])} a value that appears in no earlier step"
            yield Finding(index, 1.0, "Tool-related", reason)


def improvised_argument(reading: Reading) -> Iterator[Finding]:
    """The same for words, except in an answer or a brief to another agent, which are prose."""
    delegates = {
        s.operator for s, leaf in zip(reading.steps, reading.leaves, strict=True) if not leaf
    }
    for index, fresh in _fresh_arguments(reading):
        is_prose = index == reading.answer or _tool(reading.steps[index]) in delegates
        if not is_prose and (words := sum(map(str.isalpha, fresh))):
            reason = f"passed {_tool(reading.steps[index])} words that appear in no earlier step"
            yield Finding(
                index, words / len(reading.texts[index].arguments), "Tool-related", reason
            )


def unsupported_claim(reading: Reading) -> Iterator[Finding]:
    """Numbers or ids in a reply that are in neither the task nor any earlier step."""
    for index, (step, text) in enumerate(zip(reading.steps, reading.texts, strict=True)):
        is_checkable = step.kind is StepKind.LLM and text.checkable
        if is_checkable and (count := len(values_in(text.fresh & text.said))):
            reason = f"stated {counted(count, 'value')} found in no earlier step"
            yield Finding(index, count / (count + 1), "Language-only", reason)


def unoffered_tool(reading: Reading) -> Iterator[Finding]:
    # Some frameworks leave other agents out of the list; what ran must have been on offer.
    ran = {step.operator for step in reading.steps if not step.failed}
    for index, step in enumerate(reading.steps):
        asked = {call.name for call in step.tool_calls}
        if step.tools_offered and asked.difference(step.tools_offered, ran):
            yield Finding(index, 1.0, "Tool Selection Errors", "called a tool that was not offered")


def _fresh_arguments(reading: Reading) -> Iterator[tuple[int, set[str]]]:
    for index, text in enumerate(reading.texts):
        is_short = 0 < len(text.arguments) <= _SHORT_ARGUMENTS
        if text.checkable and is_short and (fresh := text.fresh & text.arguments):
            yield index, fresh


def _tool(step: Step) -> str:
    if step.kind is not StepKind.LLM:
        return step.operator
    return step.tool_calls[0].name if len(step.tool_calls) == 1 else "a tool"
