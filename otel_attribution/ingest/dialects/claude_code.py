"""Claude Code, and the Claude Agent SDK, which runs it."""

from otel_attribution.ingest.dialects import genai
from otel_attribution.ingest.dialects.messages import Prompt
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.dialects.usage import total
from otel_attribution.ingest.values import as_text, first
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind

_PREFIX = "claude_code."
_SOME_ARGUMENTS = ("file_path", "skill_name", "subagent_type")


def read(span: Span) -> SpanFields | None:
    if not span.name.startswith(_PREFIX):
        return None
    get = span.attributes.get
    operation = span.name.removeprefix(_PREFIX)
    if operation == "interaction":
        task = as_text(get("user_prompt"))
        return SpanFields(StepKind.AGENT, "claude_code", prompt=Prompt(text=task) if task else None)
    if operation == "llm_request":
        fields = _read_model_call(span)
    elif operation == "tool":
        fields = _read_tool(span)
    elif operation == "tool.execution":
        fields = SpanFields(None, part_of_parent=True)
    else:
        return SpanFields(None)  # Hooks, and the wait for a person's permission.
    fields.failed |= get("success") in (False, "false", "False")
    fields.error_message = get("error")
    return fields


def _read_model_call(span: Span) -> SpanFields:
    get = span.attributes.get
    fields = genai.read_as(span, StepKind.LLM)
    fields.model = fields.model or get("model")
    fields.finish_reason = fields.finish_reason or get("stop_reason")
    if "input_tokens" in span.attributes:  # As in Anthropic's API, it leaves out cached tokens.
        cached = get("cache_read_tokens"), get("cache_creation_tokens")
        fields.input_tokens = total(get("input_tokens"), *cached)
        fields.output_tokens = get("output_tokens")
    fields.output = as_text(get("response.model_output")) or None
    return fields


def _read_tool(span: Span) -> SpanFields:
    attributes = span.attributes
    fields = SpanFields(StepKind.TOOL, attributes.get("tool_name"))
    fields.delegate = attributes.get("subagent_type")
    result = next((event.attributes for event in span.events if event.name == "tool.output"), {})
    fields.output = as_text(first(result, "output", "content", "diff"))
    if command := as_text(attributes.get("full_command") or result.get("bash_command")):
        fields.arguments = {"command": command}
    elif known := {key: attributes[key] for key in _SOME_ARGUMENTS if key in attributes}:
        fields.arguments, fields.has_all_arguments = known, False
    return fields
