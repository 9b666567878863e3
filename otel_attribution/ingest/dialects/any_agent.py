"""Mozilla's any-agent: GenAI's keys, with its own for a step's output and a tool's arguments."""

from otel_attribution.ingest.dialects import genai
from otel_attribution.ingest.dialects.messages import content_text
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.values import as_list, as_object, as_text
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind

_OUTPUT = "gen_ai.output"
_ARGUMENTS = "gen_ai.tool.args"
_NO_RESULT = "{}"  # Written for a tool that returned None.


def read(span: Span) -> SpanFields | None:
    attributes = span.attributes
    operation, output = attributes.get(genai.OPERATION), attributes.get(_OUTPUT)
    if operation == "call_llm":
        fields = genai.read_as(span, StepKind.LLM)
        calls = [as_object(call) for call in as_list(output)]
        if calls and all("tool.name" in call for call in calls):
            asked = [{"name": call["tool.name"], "args": call.get("tool.args")} for call in calls]
            fields.set_reply([{"role": "assistant", "tool_calls": asked}])
        else:
            fields.output = as_text(output)
        return fields
    if operation == "execute_tool" and (output is not None or _ARGUMENTS in attributes):
        fields = genai.read_as(span, StepKind.TOOL)
        fields.arguments = attributes.get(_ARGUMENTS, fields.arguments)
        if output not in (None, _NO_RESULT):
            fields.output = content_text(output)
        return fields
    return None
