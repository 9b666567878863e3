"""The Vercel AI SDK's `ai.*` keys: versions 4 to 6, and 7 with `LegacyOpenTelemetry`."""

from otel_attribution.ingest.dialects import genai
from otel_attribution.ingest.dialects.messages import content_text
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.dialects.tool_definitions import read_tools
from otel_attribution.ingest.dialects.usage import with_cached
from otel_attribution.ingest.values import as_list, as_text, first, unquoted
from otel_attribution.schemas.span import Attributes, Span
from otel_attribution.schemas.steps import StepKind

_FUNCTIONS = ("generateText", "streamText", "generateObject", "streamObject", "workflowAgent")
_MODEL_CALLS = ("doGenerate", "doStream")


def read(span: Span) -> SpanFields | None:
    attributes = span.attributes
    if (operation := attributes.get("ai.operationId")) is None:
        return None
    function, _, call = str(operation).removeprefix("ai.").partition(".")
    if function == "toolCall":
        fields = SpanFields(StepKind.TOOL, attributes.get("ai.toolCall.name"))
        fields.arguments = first(attributes, "ai.toolCall.args", "ai.toolCall.input")
        result = first(attributes, "ai.toolCall.result", "ai.toolCall.output")
        fields.output = content_text(unquoted(result))
    elif function not in _FUNCTIONS:
        fields = SpanFields(None)  # Embeddings, speech and the like.
    elif call.endswith(_MODEL_CALLS):
        fields = _read_model_call(span)
    else:
        fields = SpanFields(StepKind.AGENT, attributes.get("ai.telemetry.functionId") or function)
        fields.set_task_and_answer(attributes.get("ai.prompt"), None)
        fields.output = _reply_text(attributes)
    return fields


def _read_model_call(span: Span) -> SpanFields:
    attributes = span.attributes
    fields = genai.read_as(span, StepKind.LLM)
    fields.wrapper = True  # The tools that it asks for may run beneath it.
    fields.model = fields.model or first(attributes, "ai.response.model", "ai.model.id")
    fields.finish_reason = attributes.get("ai.response.finishReason") or fields.finish_reason
    tokens_in = first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens")
    tokens_out = first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens")
    cached = attributes.get("ai.usage.cachedInputTokens")
    fields.input_tokens = with_cached(tokens_in or fields.input_tokens, cached)
    fields.output_tokens = tokens_out or fields.output_tokens
    fields.tools = read_tools(attributes.get("ai.prompt.tools"))
    fields.set_prompt(attributes.get("ai.prompt.messages"))
    text, calls = _reply_text(attributes), as_list(attributes.get("ai.response.toolCalls"))
    if text is not None or calls:
        fields.set_reply([{"role": "assistant", "content": text, "tool_calls": calls}])
    return fields


def _reply_text(attributes: Attributes) -> str | None:
    return as_text(first(attributes, "ai.response.text", "ai.response.object"))
