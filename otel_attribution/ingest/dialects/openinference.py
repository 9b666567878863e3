"""OpenInference, the conventions of Arize's instrumentors."""

import re
from typing import Any

from otel_attribution.ingest.dialects.genai import numbered
from otel_attribution.ingest.dialects.messages import joined, read_prompt, read_reply
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.dialects.tool_definitions import described_tool, read_tools
from otel_attribution.ingest.dialects.usage import with_cached
from otel_attribution.ingest.values import as_list, as_object, as_text, first, is_cut, parsed
from otel_attribution.schemas.span import Attributes, Span
from otel_attribution.schemas.steps import StepKind

KIND = "openinference.span.kind"
_SCOPE = "openinference.instrumentation."
_MODEL_CALL_PREFIXES = ("llm.input_messages.", "llm.token_count.")
_SEVERAL_CANDIDATES = re.compile(r'"(?:n|candidate_?[cC]ount)": ?(?:[2-9]|\d\d)')
_KINDS = {
    "AGENT": StepKind.AGENT,
    "LLM": StepKind.LLM,
    "TOOL": StepKind.TOOL,
    "RETRIEVER": StepKind.RETRIEVAL,
    "RERANKER": StepKind.RETRIEVAL,
    "GUARDRAIL": StepKind.GUARDRAIL,
}


def read(span: Span) -> SpanFields:
    return read_as(span, kind_of(span))


def matches(span: Span) -> bool:
    # A span with too many attributes may have lost its kind. Only a model call's messages fill one.
    return KIND in span.attributes or (
        span.dropped_attributes > 0
        and any(key.startswith(_MODEL_CALL_PREFIXES) for key in span.attributes)
    )


def is_from(span: Span, framework: str, *keys: str) -> bool:
    """By the instrumentor's name, or by its own keys: the console exporter writes no names."""
    if span.scope.name:
        return span.scope.name == _SCOPE + framework
    return any(key in span.attributes for key in keys)


def kind_of(span: Span) -> StepKind | None:
    kind = span.attributes.get(KIND)
    return StepKind.LLM if kind is None else _KINDS.get(str(kind).upper())


def read_as(span: Span, kind: StepKind | None) -> SpanFields:
    attributes = span.attributes
    fields = SpanFields(kind, agent=first(attributes, "agent.name", "gen_ai.agent.name"))
    fields.evaluator = attributes.get(KIND) == "EVALUATOR"
    inputs, outputs = attributes.get("input.value"), attributes.get("output.value")
    if kind is StepKind.LLM:
        _read_model(span, fields)
    elif kind in (StepKind.TOOL, StepKind.RETRIEVAL, StepKind.GUARDRAIL):
        fields.name = first(attributes, "tool.name", "gen_ai.tool.name")
        fields.arguments, fields.output = inputs, as_text(outputs)
        fields.tools = described_tool(
            fields.name, attributes.get("tool.description"), attributes.get("tool.parameters")
        )
        if kind is StepKind.RETRIEVAL:
            _read_documents(attributes, fields)
    elif kind is not None or span.parent_id is None or span.parent_is_remote:
        fields.set_task_and_answer(
            inputs, outputs
        )  # An internal span's content matters only at a run's top.
        if kind is StepKind.AGENT:
            fields.name = fields.agent or attributes.get("graph.node.id")
    return fields


def _read_model(span: Span, fields: SpanFields) -> None:
    attributes = span.attributes
    fields.model = attributes.get("llm.model_name")
    fields.input_tokens = with_cached(
        attributes.get("llm.token_count.prompt"),
        attributes.get("llm.token_count.prompt_details.cache_read"),
        attributes.get("llm.token_count.prompt_details.cache_write"),
    )
    fields.output_tokens = attributes.get("llm.token_count.completion")
    fields.finish_reason = attributes.get("llm.finish_reason")
    fields.tools = read_tools(numbered(attributes, "llm.tools.{}.tool.json_schema"))
    input_count = len(numbered(attributes, "llm.input_messages.{}.message.role"))
    output_count = len(numbered(attributes, "llm.output_messages.{}.message.role"))
    if output_count > 1 and _SEVERAL_CANDIDATES.search(
        str(attributes.get("llm.invocation_parameters"))
    ):
        output_count = 1
    prompt = read_prompt(
        input_count, lambda i: _message(attributes, f"llm.input_messages.{i}.message.")
    )
    if span.dropped_attributes:
        fields.instructions, fields.prompt = prompt.instructions, prompt.without_new_messages()
        fields.set_prompt(_request_messages(attributes.get("input.value")))
    elif input_count:
        fields.prompt = prompt
    else:
        fields.set_task_and_answer(
            first(attributes, "llm.prompts.0.prompt.text", "input.value"), None
        )
    replies = [
        _message(attributes, f"llm.output_messages.{i}.message.") for i in range(output_count)
    ]
    fields.reply = read_reply(replies)
    if fields.reply:
        fields.reply.partial |= span.dropped_attributes > 0
    else:
        _read_response(first(attributes, "llm.choices.0.completion.text", "output.value"), fields)


def _read_response(value: Any, fields: SpanFields) -> None:
    """A reply that is only recorded raw, as a streamed one may be."""
    value = parsed(value)
    response = as_object(value[0] if isinstance(value, list) and value else value)
    if choices := as_list(response.get("choices")):
        fields.set_reply(choices[:1])
    elif "output" in response:
        fields.set_reply(response["output"])
    elif isinstance(value, str) and not is_cut(value):
        fields.output = as_text(value)


def _request_messages(request: Any) -> Any:
    messages = as_object(request).get("messages")
    is_batch = isinstance(messages, list) and len(messages) == 1 and isinstance(messages[0], list)
    return messages[0] if messages and is_batch else messages


def _message(attributes: Attributes, prefix: str) -> dict[str, Any]:
    get = attributes.get
    content = get(prefix + "content")
    if content is None:
        kinds = numbered(attributes, prefix + "contents.{}.message_content.type")
        content = [
            {"type": kind, "text": get(f"{prefix}contents.{index}.message_content.text")}
            for index, kind in enumerate(kinds)
        ]
    call = prefix + "tool_calls.{}.tool_call."
    calls = [
        {
            "id": get(call.format(index) + "id"),
            "name": name,
            "arguments": get(call.format(index) + "function.arguments"),
        }
        for index, name in enumerate(numbered(attributes, call + "function.name"))
    ]
    if not calls and (name := get(prefix + "function_call_name")):
        calls = [{"name": name, "arguments": get(prefix + "function_call_arguments_json")}]
    return {
        "role": get(prefix + "role"),
        "content": content,
        "tool_calls": calls,
        "tool_call_id": get(prefix + "tool_call_id"),
    }


def _read_documents(attributes: Attributes, fields: SpanFields) -> None:
    fields.arguments = attributes.get("reranker.query", fields.arguments)
    ids, texts = [], []
    for family in ("retrieval.documents", "reranker.output_documents"):
        for index in range(len(attributes)):
            found, text, metadata = (
                attributes.get(f"{family}.{index}.document.{part}")
                for part in ("id", "content", "metadata")
            )
            if found is None and text is None:
                break
            ids.append(first(as_object(metadata), "id", "source") if found is None else found)
            texts.append(as_text(text) or "")
    fields.documents = ids
    fields.output = joined(list(filter(None, texts))) or fields.output
