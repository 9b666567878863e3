"""Tell the names that an app gave its tools from text that a model wrote in place of one.

Names reach attributes, reasons, metric labels and episodes without opt-in, and text must not. So an
invented name is replaced here, once, and moves to the text of the model's reply.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from otel_attribution.ingest.text import clip
from otel_attribution.schemas.steps import TEXT_LIMIT, Step, StepKind

UNKNOWN_TOOL = "unknown_tool"

# What providers accept as a function's name, with the separators that MCP clients add.
_is_identifier = re.compile(r"[\w.:/-]{1,64}").fullmatch
# Frameworks that parse calls out of a reply allow names such as "Search the web".
is_plain_name = re.compile(r"[\w .:/&'\u2019-]++(?:\([\w ]*+\))?").fullmatch
_NO_SUCH_TOOL = re.compile(
    r"(?i)\b(?:unknown|no such|invalid|not an? (?:valid|known|registered)) (?:tool|function|action)"
    r"\b(?! (?:call|arg|input|param))|tool_?not_?found"
    r"|\b(?:tool|function|action):? \S{1,130} (?:is |was )?"
    r"(?:not found|not registered|does not exist)"
)
# How languages and dispatchers say that they looked a name up in vain.
_NAME = r"""[\\'"`]*+([\w.:/-]{0,63}\w)(?![\w/-])[\\'"`]*+"""
_FAILED_LOOKUP = re.compile(
    r"(?i)\b(?:key_?error|lookuperror|no attribute|no such \w++|key not found|the given key"
    r"|undefined (?:method|function)|nosuch(?:method|element)\w*+"
    r"|(?:unknown|unsupported|unrecogni[sz]ed|unregistered|unexpected|invalid|no|find|resolve)"
    r" (?:the |an? )?(?:tool|function|action|method|command|handler)"
    rf"(?: (?:found|registered|named|called|for|with|tool|name)){{0,4}})[:( ]++{_NAME}"
    rf"|(?<![\w.:/-]){_NAME}:? (?:is |was )?(?:command not found|not found|does not exist"
    r"|not (?:defined|registered|supported|recogni[sz]ed|callable|in list|a function|a valid))"
)
_LOOKUP_CHARACTERS = 300


def replace_invented_names(steps: list[Step]) -> None:
    invented = _invented(steps)
    for step in steps if invented else ():
        if step.kind is StepKind.TOOL and step.operator in invented:
            step.operator = UNKNOWN_TOOL
        if written := [call.name for call in step.tool_calls if call.name in invented]:
            step.output = clip("\n".join(filter(None, [step.output, *written])), TEXT_LIMIT)
            step.tool_calls = tuple(
                replace(call, name=UNKNOWN_TOOL) if call.name in invented else call
                for call in step.tool_calls
            )


def _invented(steps: list[Step]) -> set[str]:
    """A name is the app's if it was offered to a model, or if a step of that name worked."""
    tools = [step for step in steps if step.kind is StepKind.TOOL]
    asked = {call.name for step in steps for call in step.tool_calls}
    doubtful = (asked | {step.operator for step in tools}) - {UNKNOWN_TOOL, ""}
    doubtful = doubtful.difference(*{step.tools_offered for step in steps})
    if not doubtful:
        return doubtful
    doubtful -= {step.operator for step in steps if step.kind is not StepKind.TOOL}
    doubtful -= {s.operator for s in tools if not s.failed and is_plain_name(s.operator)}
    ran = {step.operator for step in tools}
    refused = {s.operator for s in tools if _NO_SUCH_TOOL.search(s.error_message or "")}
    if doubtful:
        # Without a span for the call, the error is on the agent, or is only told to the model.
        told = {step.tool_results for step in steps} if doubtful - ran else set()
        refused.update(_not_found({step.error_message for step in steps} | told))
    unoffered = {call.name for step in steps if step.tools_offered for call in step.tool_calls}
    # Without a list of tools, only its form tells whether a name that never worked is one.
    return {
        name
        for name in doubtful
        if name in refused
        or name in unoffered
        or not (_is_identifier(name) or (name in ran and name not in asked and is_plain_name(name)))
    }


def _not_found(messages: Iterable[str | None]) -> Iterator[str]:
    for message in filter(None, messages):
        # A traceback ends with its error.
        for part in {message[:_LOOKUP_CHARACTERS], message[-_LOOKUP_CHARACTERS:]}:
            for match in _FAILED_LOOKUP.finditer(part):
                name = match[1] or match[2]
                yield from (name, name.rpartition(".")[2])  # As in "tools.x is not a function".
