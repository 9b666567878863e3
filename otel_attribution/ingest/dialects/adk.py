"""Google ADK's older schema, which keeps content under `gcp.vertex.agent.*`."""

from otel_attribution.ingest.dialects import genai
from otel_attribution.ingest.dialects.messages import content_text, read_reply
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.dialects.tool_definitions import read_tools
from otel_attribution.ingest.values import as_list, as_object
from otel_attribution.schemas.span import Attributes, Span
from otel_attribution.schemas.steps import StepKind

_SCOPE = "gcp.vertex.agent"
_REQUEST = "gcp.vertex.agent.llm_request"
_ARGUMENTS = "gcp.vertex.agent.tool_call_args"
_WITHHELD = "{}"


def read(span: Span) -> SpanFields | None:
    attributes = span.attributes
    if span.name.startswith("execute_tool (merged"):
        return SpanFields(None)  # A summary of parallel calls, which have their own spans.
    if span.name == "invocation" and span.scope.name == _SCOPE:
        return SpanFields(StepKind.WORKFLOW, wrapper=True)  # It holds agents that hand off.
    if _ARGUMENTS in attributes:
        fields = genai.read_as(span, StepKind.TOOL)
        result = attributes.get("gcp.vertex.agent.tool_response")
        if result != _WITHHELD:
            fields.arguments, fields.output = attributes[_ARGUMENTS], content_text(result)
        return fields
    if _REQUEST in attributes or (span.name, span.scope.name) == ("call_llm", _SCOPE):
        fields = genai.read_as(span, StepKind.LLM)
        fields.wrapper = True  # It stays open while the tools that it asked for run.
        _read_call(attributes, fields)
        return fields
    return None


def _read_call(attributes: Attributes, fields: SpanFields) -> None:
    request = as_object(attributes.get(_REQUEST))
    config = as_object(request.get("config"))
    fields.set_prompt(request.get("contents"))
    fields.instructions = content_text(config.get("system_instruction")) or fields.instructions
    fields.tools = fields.tools or tuple(
        definition
        for tool in as_list(config.get("tools"))
        for definition in read_tools(as_object(tool).get("function_declarations"))
    )
    if content := as_object(attributes.get("gcp.vertex.agent.llm_response")).get("content"):
        fields.reply = read_reply([content])
