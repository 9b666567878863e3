"""All that the tree needs of one span, compact, so that the span itself can be let go."""

from dataclasses import dataclass
from typing import Any

from otel_attribution.ingest import dialects
from otel_attribution.ingest.dialects.messages import joined
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.failures import is_error_text, raised_error
from otel_attribution.ingest.values import (
    as_count,
    as_list,
    as_name,
    as_text,
    clip,
    digest,
    is_cut,
    parsed,
)
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.span import Event, Span
from otel_attribution.schemas.steps import TEXT_LIMIT, ErrorKind, Step, StepKind, ToolCall

OUTCOME_EVENTS = (names.OUTCOME_EVENT, names.EVALUATION_EVENT)
_KEPT_EVENTS = {*OUTCOME_EVENTS, names.DECISION_EVENT, names.POLICY_EVENT, names.MEMORY_EVENT}
_CALLS = (StepKind.TOOL, StepKind.RETRIEVAL, StepKind.GUARDRAIL)
_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "completed", "complete"), "stop"),
    **dict.fromkeys(("tool_call", "tool_use", "function_call", "tool-calls"), "tool_calls"),
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_length"), "length"),
    **dict.fromkeys(("safety", "content_filtered", "guardrail_intervened"), "content_filter"),
}
_ENTRY_KINDS = (2, 5)  # OTLP's SERVER and CONSUMER.
_MESSAGE_LIMIT = 500
_LABEL_LIMIT = 200
_BASE_BYTES = 800  # The two objects, their ids and their times.

ATTRIBUTES_DROPPED = (
    "some steps lost attributes, such as tokens or messages, to the limit on their number; "
    "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT (128 by default) to 10000"
)
VALUES_CUT = (
    "some steps' content is cut short; raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT"
)


@dataclass(slots=True)
class ParsedSpan:
    """Never changed once made, so the same facts can serve many builds of a growing trace."""

    trace_id: str
    span_id: str
    parent_id: str | None
    step: Step  # The span alone, as if it were a step; `agent` is empty if it named none.
    is_step: bool = False  # It may become one. The tree can still fold it into another.
    is_agent: bool = False  # It is a run's top, unless it lies inside another such span.
    size_bytes: int = _BASE_BYTES
    parent_is_remote: bool = False
    is_entry: bool = False  # It serves a request, so its parent may well be elsewhere.
    is_ours: bool = False  # A late verdict.
    is_synthetic: bool = False
    is_plumbing: bool = True  # A step only as the origin of an error.
    is_wrapper: bool = False
    dialect: str = ""
    scope: str = ""
    delegate: str | None = None
    response_id: str | None = None
    events: tuple[Event, ...] = ()
    service: str | None = None
    service_version: str | None = None
    warning: str | None = None


def parse_span(span: Span, text_limit: int = TEXT_LIMIT) -> ParsedSpan:
    """Read a span in whichever dialect it speaks. It may be open, and may hold anything."""
    end_ns = None if span.end_ns is None else max(span.end_ns, span.start_ns)
    step = Step(span.span_id, -1, StepKind.WORKFLOW, "", "", span.start_ns, end_ns)
    facts = ParsedSpan(span.trace_id, span.span_id, span.parent_id, step, scope=span.scope.name)
    facts.parent_is_remote, facts.is_entry = span.parent_is_remote, span.kind in _ENTRY_KINDS
    if span.name == names.LATE_SPAN_NAME and any(
        key.startswith("attribution.") for key in span.attributes
    ):
        facts.is_ours = True
        return facts
    # Some backends hand every attribute back as a string.
    facts.is_synthetic = span.attributes.get(names.SYNTHETIC) in (True, "true", "True")
    reading = _reading(span, facts)
    _read_error(span, reading, step)
    if reading is not None:
        _read_step(reading, step, text_limit)
        _read_role(span, reading, facts)
    # OpenInference describes a span only as it ends. Until then it may be the top of a run.
    facts.is_agent |= (
        reading is None and end_ns is None and facts.scope.startswith("openinference.")
    )
    step.operator = step.operator or as_name(span.name) or step.kind.value
    if step.kind is StepKind.AGENT:
        step.agent = step.operator
    if span.events:
        facts.events = tuple(event for event in span.events if _is_kept(event))
    resource = span.resource.attributes
    facts.service = _label(resource.get("service.name"))
    facts.service_version = _label(resource.get("service.version"))
    facts.size_bytes += _content_bytes(facts)
    return facts


def _reading(span: Span, facts: ParsedSpan) -> SpanFields | None:
    for read in (dialects.read_registered, dialects.read):
        try:
            facts.dialect, reading = read(span)
        except Exception as error:  # A registered dialect is the user's code.
            facts.warning = (
                f"a dialect raised {type(error).__name__}, so some spans may not be steps; "
                "check any function given to register_dialect"
            )
            continue
        if facts.dialect:
            return reading
    return None


def _read_role(span: Span, reading: SpanFields, facts: ParsedSpan) -> None:
    kind = reading.kind
    facts.is_plumbing = kind is None
    facts.is_step = kind is not None or facts.step.error is not None
    facts.is_agent = kind in (StepKind.AGENT, StepKind.WORKFLOW) and not reading.node
    facts.is_wrapper = reading.wrapper
    facts.delegate = as_name(reading.delegate)
    facts.response_id = _label(reading.response_id)
    facts.warning = facts.warning or reading.warning
    if kind is not None and span.dropped_attributes:
        facts.warning = ATTRIBUTES_DROPPED
    elif kind is not None and reading.cut:
        facts.warning = VALUES_CUT


def _read_error(span: Span, reading: SpanFields | None, step: Step) -> None:
    step.error, message = raised_error(span, reading is not None and reading.failed)
    if reading is not None and reading.paused:
        step.error = ErrorKind.PAUSE
    elif reading is not None and reading.kind is StepKind.TOOL and reading.output:
        if step.error is None and is_error_text(reading.output):
            step.error = ErrorKind.RETURNED
        if step.error is not None:
            message = message or reading.output
    step.error_message = clip(message, _MESSAGE_LIMIT) if message else None


def _read_step(reading: SpanFields, step: Step, limit: int) -> None:
    step.kind = reading.kind or StepKind.WORKFLOW
    step.agent = as_name(reading.agent) or ""
    step.operator = "chat" if step.kind is StepKind.LLM else as_name(reading.name) or ""
    prompt, reply = reading.prompt, reading.reply
    instructions = reading.instructions or (prompt.instructions if prompt else None)
    step.instructions = _keep(step, instructions, limit)
    output = reading.output
    if reply and output is None:
        # Empty text means a reply that was recorded, and held nothing.
        output = joined(reply.texts) or (None if reply.calls or reply.partial else "")
    step.output = _keep(step, output, limit)
    if prompt:
        step.input = _keep(step, prompt.text, limit)
    if step.kind is StepKind.LLM:
        _read_model_call(reading, step, limit)
    elif step.kind in _CALLS and reading.arguments is not None:
        arguments = parsed(reading.arguments)
        if text := as_text(arguments):
            step.input = _keep(step, text, limit)
            # Calls that differ only past the cut must not look like a loop.
            step.call_digest = None if is_cut(arguments) else digest(text)
    if reading.documents:
        step.documents = tuple(filter(None, map(_label, reading.documents)))


def _read_model_call(reading: SpanFields, step: Step, limit: int) -> None:
    step.model = _label(reading.model)
    step.input_tokens = as_count(reading.input_tokens)
    step.output_tokens = as_count(reading.output_tokens)
    step.tools_offered = tuple(filter(None, map(as_name, reading.tools_offered)))
    reason = reading.finish_reason
    if reading.prompt:
        step.tool_results = _keep(step, reading.prompt.results, limit)
    if reading.reply:
        reason = reason or reading.reply.finish_reason
        step.tool_calls = tuple(
            ToolCall(as_name(call.name) or "tool", _keep(step, call.arguments, limit) or "")
            for call in reading.reply.calls
        )
    if reason := as_name(next(iter(as_list(reason)), reason)):
        reason = reason.lower().removeprefix("finishreason.")
        reason = _FINISH_REASONS.get(reason, reason)
    step.finish_reason = "tool_calls" if step.tool_calls and reason in ("stop", None) else reason


def _keep(step: Step, text: str | None, limit: int) -> str | None:
    if text is None:
        return None
    if len(text) > limit:
        step.clipped = True
    elif text.isascii():
        return text
    return clip(text, limit)


def _label(value: Any) -> str | None:
    text = as_text(value)
    return clip(text, _LABEL_LIMIT) if text else None


def _is_kept(event: Event) -> bool:
    evaluation = event.attributes.get("gen_ai.evaluation.name")
    return event.name in _KEPT_EVENTS and not (as_text(evaluation) or "").startswith("attribution")


def _content_bytes(facts: ParsedSpan) -> int:
    step = facts.step
    texts = [step.input, step.output, step.instructions, step.tool_results, step.error_message]
    texts += [call.arguments for call in step.tool_calls]
    texts += step.documents
    texts += [as_text(event.attributes) for event in facts.events]
    return sum([text.__sizeof__() for text in texts if text]) + 8 * len(step.tools_offered)
