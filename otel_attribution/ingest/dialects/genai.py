"""OpenTelemetry's GenAI conventions, old and new, with content in attributes or in span events."""

from typing import Any

from otel_attribution.ingest.dialects.messages import (
    Prompt,
    content_text,
    joined,
    read_message,
    read_prompt,
    read_reply,
    tool_names,
)
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.values import as_list, as_object, as_text, first, parsed
from otel_attribution.schemas.span import Attributes, Event, Span
from otel_attribution.schemas.steps import StepKind

OPERATION = "gen_ai.operation.name"
_KINDS = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion"), StepKind.LLM),
    **dict.fromkeys(("acompletion", "responses", "aresponses", "chat.completions"), StepKind.LLM),
    **dict.fromkeys(("invoke_workflow", "invoke_graph", "invoke_swarm"), StepKind.WORKFLOW),
    **dict.fromkeys(("retrieval", "retrieve", "vector_db_retrieve"), StepKind.RETRIEVAL),
    **dict.fromkeys(("apply_guardrail", "guardrail"), StepKind.GUARDRAIL),
    "invoke_agent": StepKind.AGENT,
    "execute_tool": StepKind.TOOL,
}
# Older spans name no operation, and a full span may have lost it.
_TELLTALES = {
    "gen_ai.tool.name": StepKind.TOOL,
    "gen_ai.request.model": StepKind.LLM,
    "gen_ai.response.model": StepKind.LLM,
    "gen_ai.usage.output_tokens": StepKind.LLM,
    "gen_ai.usage.completion_tokens": StepKind.LLM,
    "gen_ai.agent.name": None,  # Often copied to every span beneath an agent.
}
_MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}
_CONTENT_EVENTS = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)


def read(span: Span) -> SpanFields | None:
    attributes = span.attributes
    operation = attributes.get(OPERATION) or attributes.get("llm.request.type")
    if isinstance(operation, str):
        return read_as(span, _KINDS.get(operation))
    for key, kind in _TELLTALES.items():
        if key in attributes:
            named = _KINDS.get(span.name.partition(" ")[0])
            return read_as(span, None if "embed" in span.name.lower() else named or kind)
    if span.dropped_attributes and any(key.startswith("gen_ai.prompt.") for key in attributes):
        return read_as(span, StepKind.LLM)
    return None


def read_as(span: Span, kind: StepKind | None) -> SpanFields:
    attributes = span.attributes
    reading = SpanFields(kind, agent=attributes.get("gen_ai.agent.name"))
    if kind is None:
        return reading
    for event in span.events:
        if event.name in _CONTENT_EVENTS:
            attributes = {**event.attributes, **attributes}
    operation, _, subject = span.name.partition(" ")
    named = subject if operation in _KINDS else None
    if kind is StepKind.TOOL:
        reading.name = attributes.get("gen_ai.tool.name") or named
        _read_tool(span, attributes, reading)
    elif kind is StepKind.RETRIEVAL:
        reading.name = attributes.get("gen_ai.data_source.id") or named
        _read_retrieval(attributes, reading)
    else:
        _read_chat(span, attributes, reading)
        if kind is StepKind.LLM:
            _read_model(attributes, reading)
        elif kind is StepKind.AGENT:
            reading.name = reading.agent or named
        elif kind is StepKind.WORKFLOW:
            reading.name = attributes.get("gen_ai.workflow.name") or reading.agent or named
            reading.wrapper = True
    return reading


def _read_model(attributes: Attributes, reading: SpanFields) -> None:
    get = attributes.get
    reading.model = get("gen_ai.response.model") or get("gen_ai.request.model")
    reading.response_id = get("gen_ai.response.id")
    reading.input_tokens = first(
        attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"
    )
    reading.output_tokens = first(
        attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"
    )
    reading.finish_reason = get("gen_ai.response.finish_reasons")
    if definitions := get("gen_ai.tool.definitions"):
        reading.tools_offered = tool_names(definitions)
    elif "llm.request.functions.0.name" in attributes:
        reading.tools_offered = numbered(attributes, "llm.request.functions.{}.name")


def _read_chat(span: Span, attributes: Attributes, reading: SpanFields) -> None:
    if instructions := attributes.get("gen_ai.system_instructions"):
        reading.instructions = content_text(parsed(instructions))
    reading.hear(first(attributes, "gen_ai.input.messages", "gen_ai.prompt"))
    reading.say(first(attributes, "gen_ai.output.messages", "gen_ai.completion"))
    if reading.prompt is None and "gen_ai.prompt.0.role" in attributes:
        count = len(numbered(attributes, "gen_ai.prompt.{}.role"))
        prompt = read_prompt(count, lambda index: _flat(attributes, f"gen_ai.prompt.{index}."))
        # A full span has lost some messages, so its last one may be an old one.
        reading.prompt = Prompt(prompt.instructions) if span.dropped_attributes else prompt
    if reading.reply is None and "gen_ai.completion.0.role" in attributes:
        reading.reply = read_message(_flat(attributes, "gen_ai.completion.0."))
        reading.reply.partial |= not reading.reply.texts
    if span.events:
        _read_events(span, reading)


def _read_events(span: Span, reading: SpanFields) -> None:
    heard = [event for event in span.events if event.name in _MESSAGE_EVENTS]
    if heard and reading.prompt is None:
        reading.prompt = read_prompt(len(heard), lambda index: _event_message(heard[index]))
    said = [event for event in span.events if event.name == "gen_ai.choice"]
    if said and reading.reply is None:
        reading.reply = read_reply([_event_message(said[-1])])


def _read_tool(span: Span, attributes: Attributes, reading: SpanFields) -> None:
    reading.arguments = attributes.get("gen_ai.tool.call.arguments")
    reading.output = content_text(attributes.get("gen_ai.tool.call.result"))
    reading.failed = attributes.get("gen_ai.tool.status") == "error"
    # Strands records a tool's call and result as messages.
    asked = read_reply(as_list(attributes.get("gen_ai.input.messages")))
    if asked and asked.calls and reading.arguments is None:
        reading.arguments = asked.calls[0].arguments
    answered = read_reply(as_list(attributes.get("gen_ai.output.messages")))
    if answered and reading.output is None:
        reading.output = joined(answered.results + answered.texts)
    for event in span.events:
        if event.name == "gen_ai.tool.message" and reading.arguments is None:
            reading.arguments = event.attributes.get("content")
        elif event.name == "gen_ai.choice" and reading.output is None:
            reading.output = content_text(parsed(event.attributes.get("message")))


def _read_retrieval(attributes: Attributes, reading: SpanFields) -> None:
    documents = attributes.get("gen_ai.retrieval.documents")
    reading.arguments = attributes.get("gen_ai.retrieval.query.text")
    reading.output = as_text(documents)
    reading.documents = [as_object(document).get("id") for document in as_list(documents)]


def numbered(attributes: Attributes, pattern: str) -> list[Any]:
    """The values of a list that was flattened into one key an item."""
    values: list[Any] = []
    while (value := attributes.get(pattern.format(len(values)))) is not None:
        values.append(value)
    return values


def _flat(attributes: Attributes, prefix: str) -> dict[str, Any]:
    names = numbered(attributes, prefix + "tool_calls.{}.name")
    return {
        "role": attributes.get(prefix + "role"),
        "content": _blocks(attributes.get(prefix + "content")),
        "finish_reason": attributes.get(prefix + "finish_reason"),
        "tool_calls": [
            {"name": name, "arguments": attributes.get(f"{prefix}tool_calls.{index}.arguments")}
            for index, name in enumerate(names)
        ],
    }


def _event_message(event: Event) -> dict[str, Any]:
    body = as_object(event.attributes.get("gen_ai.event.content")) or event.attributes
    inner = as_object(body.get("message"))
    if not ("content" in inner or "tool_calls" in inner):
        inner = {**body, "content": first(body, "content", "message")}
    return {
        "role": _MESSAGE_EVENTS.get(event.name, "assistant"),
        "content": _blocks(inner.get("content")) or [{"type": "text"}],  # Withheld, not empty.
        "tool_calls": inner.get("tool_calls"),
        "finish_reason": body.get("finish_reason"),
    }


def _blocks(content: Any) -> Any:
    """Content blocks from their JSON. Text that merely is JSON stays text."""
    blocks = as_list(content)
    marks = ("type", "text", "toolUse", "toolResult", "reasoningContent", "image")
    is_blocks = blocks and all(isinstance(b, dict) and first(b, *marks) is not None for b in blocks)
    return blocks if is_blocks else content
