"""Signals about values and tools that come from nowhere."""

from collections.abc import Iterator

from otel_attribution.schemas.steps import StepKind
from otel_attribution.scoring.reading import Reading
from otel_attribution.scoring.signals.finding import Finding, counted
from otel_attribution.scoring.words import values_in

# Shorter numbers are mostly limits, hours and list marks, which a model may well choose.
_ID_LENGTH = 3
# Arguments with more words are prose or code, which a model is meant to make up.
_SHORT_ARGUMENTS = 24


def invented_argument(reading: Reading) -> Iterator[Finding]:
    """An argument that is in neither the task nor any earlier step."""
    for index, (step, text) in enumerate(zip(reading.steps, reading.texts, strict=True)):
        if not text.checkable or not 0 < len(text.arguments) <= _SHORT_ARGUMENTS:
            continue
        if fresh := text.fresh & text.arguments:
            ids = [value for value in values_in(fresh) if len(value) >= _ID_LENGTH]
            value = 1.0 if ids else 0.5 * len(fresh) / len(text.arguments)
            tool = step.tool_calls[0].name if len(step.tool_calls) == 1 else "a tool"
            tool = tool if step.kind is StepKind.LLM else step.operator
            reason = f"passed {tool} a value that appears in no earlier step"
            yield Finding(index, value, "Tool-related", reason)


def unsupported_claim(reading: Reading) -> Iterator[Finding]:
    """Numbers or ids in a reply that are in neither the task nor any earlier step."""
    for index, (step, text) in enumerate(zip(reading.steps, reading.texts, strict=True)):
        if step.kind is StepKind.LLM and text.checkable:
            if count := len(values_in(text.fresh & text.said)):
                reason = f"stated {counted(count, 'value')} found in no earlier step"
                yield Finding(index, count / (count + 1), "Language-only", reason)


def unoffered_tool(reading: Reading) -> Iterator[Finding]:
    for index, step in enumerate(reading.steps):
        offered = step.tools_offered
        if offered and any(call.name not in offered for call in step.tool_calls):
            yield Finding(index, 1.0, "Tool Selection Errors", "called a tool that was not offered")
