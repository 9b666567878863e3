"""Monocle, which names things in numbered entities and keeps content in span events."""

import ast
from contextlib import suppress
from typing import Any

from otel_attribution.ingest.dialects.genai import numbered
from otel_attribution.ingest.dialects.messages import Prompt
from otel_attribution.ingest.dialects.raw_values import read_values
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.dialects.tool_definitions import described_tool
from otel_attribution.ingest.dialects.usage import token_counts
from otel_attribution.ingest.values import as_list, as_object, as_text, first, parsed
from otel_attribution.schemas.span import Attributes, Span
from otel_attribution.schemas.steps import TEXT_LIMIT, StepKind

_MCP = "agentic.mcp.invocation"
_KINDS = {
    **dict.fromkeys(("inference", "inference.framework"), StepKind.LLM),
    **dict.fromkeys(("agentic.tool.invocation", _MCP), StepKind.TOOL),
    **dict.fromkeys(("agentic.turn", "agentic.request"), StepKind.WORKFLOW),
    "agentic.invocation": StepKind.AGENT,
    "retrieval": StepKind.RETRIEVAL,
}
_ROLES = frozenset("system developer user human assistant ai model tool function".split())


def read(span: Span) -> SpanFields | None:
    attributes = span.attributes
    written = attributes.get("span.type")
    if written is None or not first(attributes, "monocle_apptrace.version", "entity.1.type"):
        return None
    kind = _KINDS.get(str(written))
    is_named = kind in (StepKind.AGENT, StepKind.TOOL, StepKind.RETRIEVAL)
    fields = SpanFields(kind, attributes.get("entity.1.name") if is_named else None)
    if kind is StepKind.WORKFLOW or written == "workflow":
        fields.name = attributes.get("workflow.name") or attributes.get("entity.1.name")
    if kind is None:
        return fields
    fields.wrapper = kind is StepKind.WORKFLOW or written == "inference.framework"
    fields.mcp = written == _MCP
    events = {event.name: event.attributes for event in span.events}
    inputs = events.get("data.input", {}).get("input")
    output = first(events.get("data.output", {}), "response", "output")
    fields.failed = events.get("data.output", {}).get("error_code") == "error"
    if kind is StepKind.LLM:
        _read_model(attributes, events.get("metadata", {}), fields)
        _read_messages(attributes, inputs, output, fields)
    else:
        read_values(fields, _data(_only(inputs)), _only(output))
    if kind is StepKind.TOOL:
        fields.tools = described_tool(fields.name, attributes.get("entity.1.description"))
    return fields


def _read_model(attributes: Attributes, metadata: Attributes, fields: SpanFields) -> None:
    fields.model = _entity(attributes, "model.llm")
    fields.input_tokens, fields.output_tokens = token_counts(metadata)
    fields.finish_reason = metadata.get("finish_reason")


def _read_messages(attributes: Attributes, inputs: Any, output: Any, fields: SpanFields) -> None:
    if messages := as_list(inputs):
        fields.set_prompt([_message(each, "user") for each in messages])
    elif text := as_text(inputs):
        fields.prompt = Prompt(text=text)
    reply = _message(_only(output), "assistant")
    # The reply seldom holds its calls, but an entity names the first.
    if not reply["tool_calls"] and (tool := _entity(attributes, "tool.")):
        reply["tool_calls"] = [{"name": tool}]
    if reply["content"] or reply["tool_calls"]:
        fields.set_reply([reply])


def _message(written: Any, default_role: str) -> dict[str, Any]:
    """From `{role: content}`, in which a tool call is JSON again."""
    entry = as_object(_data(written))
    role = next((key for key in entry if str(key).lower() in _ROLES), None)
    content = entry[role] if role else entry.get("tools", written)
    items = [as_object(item) for item in as_list(content)]
    calls = [
        {"name": name, "arguments": item.get("tool_arguments")}
        for item in items
        if (name := first(item, "tool_function", "tool_name"))
    ]
    return {
        "role": role or default_role,
        "content": None if calls else content,
        "tool_calls": calls,
    }


def _entity(attributes: Attributes, type_prefix: str) -> Any:
    for number, kind in enumerate(numbered(attributes, "entity.{}.type", start=1), start=1):
        if str(kind).startswith(type_prefix):
            return attributes.get(f"entity.{number}.name")
    return None


def _only(value: Any) -> Any:
    return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value


def _data(value: Any) -> Any:
    """From JSON, or from the repr of a Python dict, which many of its integrations write."""
    if isinstance(value, str) and value.startswith("{'") and len(value) <= TEXT_LIMIT:
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return ast.literal_eval(value)
    return parsed(value)
