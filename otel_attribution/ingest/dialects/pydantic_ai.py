"""pydantic-ai: GenAI's keys, with its own for an agent's messages and in older versions."""

from otel_attribution.ingest.dialects import genai
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.values import as_count, as_list, as_text
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind

_MESSAGES = "pydantic_ai.all_messages"


def read(span: Span) -> SpanFields | None:
    attributes = span.attributes
    has_own_scope = span.scope.name == "pydantic-ai"
    if _MESSAGES in attributes or (has_own_scope and "agent_name" in attributes):
        agent = genai.read_as(span, StepKind.AGENT)
        agent.name = agent.name or attributes.get("agent_name")
        agent.output = as_text(attributes.get("final_result"))
        start = as_count(attributes.get("pydantic_ai.new_message_index")) or 0
        agent.set_prompt(as_list(attributes.get(_MESSAGES))[: start + 1])
        return agent
    fields = genai.read(span) if has_own_scope else None
    if fields and fields.kind is StepKind.TOOL:
        fields.arguments = attributes.get("tool_arguments", fields.arguments)
        fields.output = as_text(attributes.get("tool_response", fields.output))
        fields.paused = "pydantic_ai.tool.deferral.name" in attributes
    return fields
