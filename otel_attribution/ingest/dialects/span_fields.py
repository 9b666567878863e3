"""The fields that a dialect reads from one span, before any text is clipped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from otel_attribution.ingest.dialects.messages import (
    Message,
    Prompt,
    content_text,
    joined,
    read_message,
    read_messages,
    read_reply,
)
from otel_attribution.ingest.values import as_list, as_text, first, is_cut, parse_partial, parsed
from otel_attribution.schemas.steps import StepKind, ToolDefinition

UNNAMED_AGENT = "agent"  # It takes the name of a wrapper around it.
_TASK_KEYS = ("messages", "task", "input", "query", "question", "prompt")
_ANSWER_KEYS = ("messages", "output", "answer", "raw", "result", "response")


@dataclass(slots=True)
class SpanFields:
    """Fields typed `Any` take an attribute's value unchecked."""

    kind: StepKind | None  # None for a framework's internal span.
    name: Any = None  # The tool's, agent's or node's; the span's name stands in.
    agent: Any = None
    delegate: Any = None  # The agent that does the work beneath, if it has no span of its own.
    wrapper: bool = False  # It only surrounds the real step, and is nothing without one beneath.
    node: bool = False  # A node of a graph, which is never a run of its own.
    part_of_parent: bool = False  # An internal span whose error is that of the step above it.
    unknown: bool = False  # The dialect has no such operation.
    mcp: bool = False  # An MCP call, which its caller, client and server may each record.
    evaluator: bool = False  # It judges a run, so nothing in it is part of one.
    model: Any = None
    response_id: Any = None
    input_tokens: Any = None
    output_tokens: Any = None
    finish_reason: Any = None
    instructions: str | None = None
    prompt: Prompt | None = None
    reply: Message | None = None
    arguments: Any = None
    has_all_arguments: bool = True
    output: str | None = None
    tools: tuple[ToolDefinition, ...] = ()  # Those offered to a model call, or a tool's own.
    documents: Sequence[Any] = ()
    failed: bool = False  # Set by an attribute, whatever the status.
    error_message: Any = None  # For an error whose status has none.
    paused: bool = False
    cut: bool = False  # Some value lost its end to a limit on length.
    warning: str | None = None

    def set_prompt(self, messages: Any) -> None:
        """Take the prompt from a list of messages, as JSON or as data."""
        messages = parsed(messages)
        if is_cut(messages):
            # What is new came last, so only the instructions and the history can be trusted.
            self.cut = True
            self.prompt = read_messages(as_list(parse_partial(messages))).without_new_messages()
        elif messages is not None:
            self.prompt = read_messages(_listed(messages))

    def set_reply(self, messages: Any) -> None:
        """Take the reply from a list of messages, as JSON or as data."""
        messages = parsed(messages)
        if is_cut(messages):
            self.cut = True
            self.reply = read_reply(as_list(parse_partial(messages)))
            if self.reply:
                self.reply.partial, self.reply.calls = True, []
        elif messages is not None:
            self.reply = read_reply(_listed(messages))

    def set_task_and_answer(self, before: Any, after: Any) -> None:
        """Take an agent's task and answer from the values that went in and came out."""
        task, answer = _inside(before, _TASK_KEYS), _inside(after, _ANSWER_KEYS)
        if is_chat(task) or is_cut(task):
            self.set_prompt(task)
        elif text := as_text(task):
            self.prompt = Prompt(text=text)
        if is_chat(answer):
            last = read_message(answer[-1])
            self.output = joined(last.texts) if last.role == "assistant" else None
        elif not is_cut(answer):
            self.output = content_text(answer)


def _listed(messages: Any) -> Sequence[Any]:
    return messages if isinstance(messages, list | tuple) else [messages]


def _inside(state: Any, keys: tuple[str, ...]) -> Any:
    state = parsed(state)
    if isinstance(state, Mapping) and (value := first(state, *keys)):
        return value
    return None if state in ({}, [], "null", "") else state


def is_chat(value: Any) -> bool:
    if not isinstance(value, list | tuple) or not value:
        return False
    last = value[-1]
    if isinstance(last, Mapping):
        return "role" in last or ("type" in last and "text" not in last)
    return isinstance(last, list | tuple) and len(last) == 2 and isinstance(last[0], str)
