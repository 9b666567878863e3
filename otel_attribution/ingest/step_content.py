"""Fill a step from the fields that a dialect read: names, clipped text, tokens and error."""

from typing import Any

from otel_attribution.ingest.dialects.messages import joined
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.failures import raised_error, returned_error
from otel_attribution.ingest.finish_reasons import normalize_finish_reason
from otel_attribution.ingest.text import clip, digest
from otel_attribution.ingest.values import as_count, as_name, as_text, is_cut, parsed
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import ErrorKind, Step, StepKind, ToolCall

_CALLS = (StepKind.TOOL, StepKind.RETRIEVAL, StepKind.GUARDRAIL)
_MESSAGE_LIMIT = 500
_LABEL_LIMIT = 200


def fill_error(span: Span, fields: SpanFields | None, step: Step) -> None:
    step.error, message = raised_error(span, fields is not None and fields.failed)
    if fields is not None and step.error is not None:
        message = message or as_text(fields.error_message)
    if fields is not None and fields.paused:
        step.error = ErrorKind.PAUSE
    elif fields is not None and fields.kind is StepKind.TOOL and fields.output:
        step.error = step.error or returned_error(fields.output)
        if step.error is not None:
            message = message or fields.output
    step.error_message = clip(message, _MESSAGE_LIMIT) if message else None


def fill_content(fields: SpanFields, step: Step, limit: int) -> None:
    step.kind = fields.kind or StepKind.WORKFLOW
    step.agent = as_name(fields.agent) or ""
    step.operator = "chat" if step.kind is StepKind.LLM else as_name(fields.name) or ""
    step.tool_definitions = fields.tools
    prompt, reply = fields.prompt, fields.reply
    instructions = fields.instructions or (prompt.instructions if prompt else None)
    step.instructions = _keep(step, instructions, limit)
    output = fields.output
    if reply and output is None:
        # Empty text means a reply that was recorded, and held nothing.
        output = joined(reply.texts) or (None if reply.calls or reply.partial else "")
    step.output = _keep(step, output, limit)
    if prompt:
        step.input = _keep(step, prompt.text, limit)
    if step.kind is StepKind.LLM:
        _fill_model_call(fields, step, limit)
    elif step.kind in _CALLS and fields.arguments is not None:
        arguments = parsed(fields.arguments)
        if text := as_text(arguments):
            step.input = _keep(step, text, limit)
            # Calls that differ only past the cut must not look like a loop.
            is_whole = fields.has_all_arguments and not is_cut(arguments)
            step.call_digest = digest(text) if is_whole else None
    if fields.documents:
        step.documents = tuple(filter(None, map(as_label, fields.documents)))


def _fill_model_call(fields: SpanFields, step: Step, limit: int) -> None:
    step.model = as_label(fields.model)
    step.input_tokens = as_count(fields.input_tokens)
    step.output_tokens = as_count(fields.output_tokens)
    step.tools_offered = tuple([tool.name for tool in fields.tools])
    reason = fields.finish_reason
    results = fields.prompt.results if fields.prompt else None
    if fields.reply and fields.reply.results:  # Of tools that the provider ran in this call.
        results = "\n".join(filter(None, [results, *fields.reply.results]))
    step.tool_results = _keep(step, results, limit)
    if fields.reply:
        reason = reason or fields.reply.finish_reason
        step.tool_calls = tuple(
            ToolCall(as_name(call.name) or "tool", _keep(step, call.arguments, limit) or "")
            for call in fields.reply.calls
        )
    reason = normalize_finish_reason(reason)
    step.finish_reason = "tool_calls" if step.tool_calls and reason in ("stop", None) else reason


def _keep(step: Step, text: str | None, limit: int) -> str | None:
    if text is None:
        return None
    if len(text) > limit:
        step.clipped = True
    elif text.isascii():
        return text
    return clip(text, limit)


def as_label(value: Any) -> str | None:
    text = as_text(value)
    return clip(text, _LABEL_LIMIT) if text else None
