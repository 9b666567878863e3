"""OpenTelemetry's GenAI conventions, old and new, with content in attributes or in span events."""

import re
from collections.abc import Sequence
from typing import Any

from otel_attribution.ingest.dialects.messages import (
    content_text,
    joined,
    read_message,
    read_prompt,
    read_reply,
)
from otel_attribution.ingest.dialects.raw_values import read_documents
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.dialects.tool_definitions import described_tool, read_tools
from otel_attribution.ingest.dialects.usage import with_cached
from otel_attribution.ingest.values import as_count, as_list, as_object, as_text, first, parsed
from otel_attribution.schemas.span import Attributes, Event, Span
from otel_attribution.schemas.steps import StepKind

OPERATION = "gen_ai.operation.name"
_MEMORY_WRITES = ("create_memory", "update_memory", "upsert_memory", "delete_memory")
_KINDS = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion"), StepKind.LLM),
    **dict.fromkeys(("acompletion", "responses", "aresponses", "chat.completions"), StepKind.LLM),
    **dict.fromkeys(("invoke_workflow", "invoke_graph", "invoke_swarm"), StepKind.WORKFLOW),
    **dict.fromkeys(("retrieval", "retrieve", "vector_db_retrieve"), StepKind.RETRIEVAL),
    **dict.fromkeys(_MEMORY_WRITES, StepKind.TOOL),
    "search_memory": StepKind.RETRIEVAL,
    "plan": StepKind.WORKFLOW,
    **dict.fromkeys(("apply_guardrail", "guardrail"), StepKind.GUARDRAIL),
    "invoke_agent": StepKind.AGENT,
    "execute_tool": StepKind.TOOL,
}
_NO_STEP = re.compile("embed|rerank|image|audio|speech|transcri|moderat|handoff|step|cycle")
# Older spans name no operation, and a full span may have lost it.
_KINDS_BY_KEY = {
    "gen_ai.tool.name": StepKind.TOOL,
    "gen_ai.request.model": StepKind.LLM,
    "gen_ai.response.model": StepKind.LLM,
    "gen_ai.usage.output_tokens": StepKind.LLM,
    "gen_ai.usage.completion_tokens": StepKind.LLM,
    "gen_ai.agent.name": None,  # Often copied to every span beneath an agent.
}
_CACHE_READ = ("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens")
_CACHE_WRITE = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
)
_REASONS = "gen_ai.response.finish_reasons"
_CALL_KEYS = ("id", "name", "arguments")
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
        operation = operation.strip().lower()
        fields = read_as(span, _KINDS.get(operation))
        fields.unknown = operation not in _KINDS and not _NO_STEP.search(operation)
        return fields
    for key, kind in _KINDS_BY_KEY.items():
        if key in attributes:
            named = _KINDS.get(span.name.partition(" ")[0])
            return read_as(span, None if "embed" in span.name.lower() else named or kind)
    if span.dropped_attributes and any(key.startswith("gen_ai.prompt.") for key in attributes):
        return read_as(span, StepKind.LLM)
    return None


def read_as(span: Span, kind: StepKind | None) -> SpanFields:
    attributes = span.attributes
    fields = SpanFields(kind, agent=attributes.get("gen_ai.agent.name"))
    if kind is None:
        return fields
    for event in span.events:
        if event.name in _CONTENT_EVENTS:
            attributes = {**event.attributes, **attributes}
    operation, _, subject = span.name.partition(" ")
    named = subject if operation in _KINDS else None
    operation = attributes.get(OPERATION, operation)
    if operation in ("search_memory", *_MEMORY_WRITES):
        return _read_memory(operation, attributes, fields)
    if kind is StepKind.TOOL:
        fields.name = attributes.get("gen_ai.tool.name") or named
        fields.tools = described_tool(
            fields.name,
            attributes.get("gen_ai.tool.description"),
            attributes.get("gen_ai.tool.json_schema"),
        )
        fields.mcp = "mcp.method.name" in attributes
        _read_tool(span, attributes, fields)
    elif kind is StepKind.RETRIEVAL:
        fields.name = attributes.get("gen_ai.data_source.id") or named
        _read_retrieval(attributes, fields)
    else:
        _read_chat(span, attributes, fields)
        if kind is StepKind.LLM:
            _read_model(attributes, fields)
        elif kind is StepKind.AGENT:
            fields.name = fields.agent or named
        elif operation == "plan":
            fields.name, fields.node = "plan", True
        elif kind is StepKind.WORKFLOW:
            fields.name = attributes.get("gen_ai.workflow.name") or fields.agent or named
            fields.wrapper = True
    return fields


def _read_model(attributes: Attributes, fields: SpanFields) -> None:
    get = attributes.get
    fields.model = get("gen_ai.response.model") or get("gen_ai.request.model")
    fields.response_id = get("gen_ai.response.id")
    fields.input_tokens = with_cached(
        first(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        first(attributes, *_CACHE_READ),
        first(attributes, *_CACHE_WRITE),
    )
    fields.output_tokens = first(
        attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"
    )
    fields.finish_reason = get(_REASONS) or get("gen_ai.response.finish_reason")
    if definitions := get("gen_ai.tool.definitions"):
        fields.tools = read_tools(definitions)
    elif "llm.request.functions.0.name" in attributes:
        keys = ("name", "description", "parameters")
        count = len(numbered(attributes, "llm.request.functions.{}.name"))
        fields.tools = read_tools(
            [{key: get(f"llm.request.functions.{i}.{key}") for key in keys} for i in range(count)]
        )


def _read_chat(span: Span, attributes: Attributes, fields: SpanFields) -> None:
    if instructions := attributes.get("gen_ai.system_instructions"):
        fields.instructions = content_text(parsed(instructions))
    fields.set_prompt(first(attributes, "gen_ai.input.messages", "gen_ai.prompt"))
    replies = parsed(first(attributes, "gen_ai.output.messages", "gen_ai.completion"))
    if fields.kind is StepKind.LLM and _are_candidates(as_list(replies), attributes):
        replies = replies[:1]
    fields.set_reply(replies)
    if fields.prompt is None and "gen_ai.prompt.0.role" in attributes:
        count = len(numbered(attributes, "gen_ai.prompt.{}.role"))
        prompt = read_prompt(count, lambda index: _flat(attributes, f"gen_ai.prompt.{index}."))
        fields.prompt = prompt.without_new_messages() if span.dropped_attributes else prompt
    if fields.reply is None and "gen_ai.completion.0.role" in attributes:
        fields.reply = read_message(_flat(attributes, "gen_ai.completion.0."))
        fields.reply.partial |= not fields.reply.texts
    if span.events:
        _read_events(span, fields)


def _are_candidates(replies: Sequence[Any], attributes: Attributes) -> bool:
    """Whether these are alternatives. Some emitters also split one reply into several messages."""
    if len(replies) < 2:
        return False
    if (as_count(attributes.get("gen_ai.request.choice.count")) or 1) > 1:
        return True
    reasons = as_list(attributes.get(_REASONS))
    messages = list(map(read_message, replies))
    have_reasons = len(reasons) == len(messages) or all(each.finish_reason for each in messages)
    return have_reasons and all(each.texts for each in messages)


def _read_events(span: Span, fields: SpanFields) -> None:
    inputs = [event for event in span.events if event.name in _MESSAGE_EVENTS]
    if inputs and fields.prompt is None:
        fields.prompt = read_prompt(len(inputs), lambda index: _event_message(inputs[index]))
    choices = [event for event in span.events if event.name == "gen_ai.choice"]
    choices = [event for event in choices if not as_count(event.attributes.get("index"))]
    if choices and fields.reply is None:
        fields.reply = read_reply([_event_message(choices[-1])])


def _read_tool(span: Span, attributes: Attributes, fields: SpanFields) -> None:
    fields.arguments = attributes.get("gen_ai.tool.call.arguments")
    fields.output = content_text(attributes.get("gen_ai.tool.call.result"))
    fields.failed = attributes.get("gen_ai.tool.status") == "error"
    # Strands records a tool's call and result as messages.
    request = read_reply(as_list(attributes.get("gen_ai.input.messages")))
    if request and request.calls and fields.arguments is None:
        fields.arguments = request.calls[0].arguments
    response = read_reply(as_list(attributes.get("gen_ai.output.messages")))
    if response and fields.output is None:
        fields.output = joined(response.results + response.texts)
    for event in span.events:
        if event.name == "gen_ai.tool.message" and fields.arguments is None:
            fields.arguments = event.attributes.get("content")
        elif event.name == "gen_ai.choice" and fields.output is None:
            fields.output = content_text(parsed(event.attributes.get("message")))


def _read_retrieval(attributes: Attributes, fields: SpanFields) -> None:
    documents = attributes.get("gen_ai.retrieval.documents")
    fields.arguments = attributes.get("gen_ai.retrieval.query.text")
    fields.output = as_text(documents)
    fields.documents = [as_object(document).get("id") for document in as_list(documents)]


def _read_memory(operation: str, attributes: Attributes, fields: SpanFields) -> SpanFields:
    fields.name = operation
    records = attributes.get("gen_ai.memory.records")
    if fields.kind is StepKind.RETRIEVAL:
        fields.arguments = attributes.get("gen_ai.memory.query.text")
        read_documents(fields, records)
    else:
        fields.arguments = records
    return fields


def numbered(attributes: Attributes, pattern: str, start: int = 0) -> list[Any]:
    """The values of a list that was flattened into one key an item."""
    values: list[Any] = []
    while (value := attributes.get(pattern.format(start + len(values)))) is not None:
        values.append(value)
    return values


def _flat(attributes: Attributes, prefix: str) -> dict[str, Any]:
    names = numbered(attributes, prefix + "tool_calls.{}.name")
    return {
        "role": attributes.get(prefix + "role"),
        "content": _blocks(attributes.get(prefix + "content")),
        "finish_reason": attributes.get(prefix + "finish_reason"),
        "tool_call_id": attributes.get(prefix + "tool_call_id"),
        "tool_calls": [
            {key: attributes.get(f"{prefix}tool_calls.{index}.{key}") for key in _CALL_KEYS}
            for index in range(len(names))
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
        "tool_call_id": body.get("id"),
        "finish_reason": body.get("finish_reason"),
    }


def _blocks(content: Any) -> Any:
    """Content blocks from their JSON. Text that merely is JSON stays text."""
    blocks = as_list(content)
    keys = ("type", "text", "toolUse", "toolResult", "reasoningContent", "image")
    is_blocks = blocks and all(isinstance(b, dict) and first(b, *keys) is not None for b in blocks)
    return blocks if is_blocks else content
