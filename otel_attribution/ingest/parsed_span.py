"""All that the tree needs of one span, compact, so that the span itself can be freed."""

import re
from dataclasses import dataclass

from otel_attribution.ingest import dialects
from otel_attribution.ingest.conversation import conversation_id, read_history
from otel_attribution.ingest.dialects.evaluations import read_evaluations
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.dialects.unread import looks_like_call
from otel_attribution.ingest.step_content import as_label, fill_content, fill_error
from otel_attribution.ingest.values import as_boolean, as_name, as_number, as_text
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.span import Event, Span
from otel_attribution.schemas.steps import TEXT_LIMIT, Feedback, History, Outcome, Step, StepKind

OUTCOME_EVENTS = (names.OUTCOME_EVENT, names.EVALUATION_EVENT)
_KEPT_EVENTS = {*OUTCOME_EVENTS, names.DECISION_EVENT, names.POLICY_EVENT, names.MEMORY_EVENT}
_ENTRY_KINDS = (2, 5)  # OTLP's SERVER and CONSUMER.
_SPAN_ID = re.compile(r"(?:0x)?([0-9a-f]{1,16})")
_BASE_BYTES = 800  # The two objects, their ids and their times.
_PAST_MESSAGE_BYTES = 96

ATTRIBUTES_DROPPED = (
    "some steps lost attributes, such as tokens or messages, to the limit on their number; "
    "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT (128 by default) to 10000"
)
VALUES_CUT = (
    "some steps' content is cut short; raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT, or for a download from Tempo, its max_attribute_bytes"
)


@dataclass(slots=True)
class ParsedSpan:
    """Never changed once made, so it can serve many builds of a growing trace."""

    trace_id: str
    span_id: str
    parent_id: str | None
    step: Step  # The span alone, as if it were a step; `agent` is empty if it named none.
    is_step: bool = False  # It may become one. The tree can still merge it into another.
    is_agent: bool = False  # It is a run's top, unless it lies inside another such span.
    size_bytes: int = _BASE_BYTES
    parent_is_remote: bool = False
    is_entry: bool = False  # It serves a request, so its parent may well be elsewhere.
    is_late_verdict: bool = False  # We wrote it, for a span that was already exported.
    is_synthetic: bool = False
    is_internal: bool = True  # A step only as the origin of an error.
    is_wrapper: bool = False
    is_part_of_parent: bool = False
    is_mcp: bool = False
    is_evaluator: bool = False
    is_unread: bool = False  # It looks like a model or tool call, but no dialect reads it.
    language: str = ""  # Of the sender's SDK.
    dialect: str = ""
    scope: str = ""
    delegate: str | None = None
    response_id: str | None = None
    events: tuple[Event, ...] = ()
    service: str | None = None
    service_version: str | None = None
    warning: str | None = None
    conversation_id: str | None = None
    history: History | None = None
    feedback: Feedback | None = None  # Such a span is no part of the tree.


# For one trace: when the earliest model call whose history was read began, by its parent's id.
FirstCalls = dict[str | None, int]
_ANY_PARENT = ""
_MAX_FIRST_CALLS = 64  # A trace may never end.


def parse_span(
    span: Span, text_limit: int = TEXT_LIMIT, first_calls: FirstCalls | None = None
) -> ParsedSpan:
    """Read a span in any dialect. It may be open, and may hold anything.

    Every model call of a turn repeats the history. To have it read once, pass the same
    `first_calls`, at first empty, with each span of a trace.
    """
    end_ns = None if span.end_ns is None else max(span.end_ns, span.start_ns)
    step = Step(span.span_id, -1, StepKind.WORKFLOW, "", "", span.start_ns, end_ns)
    result = ParsedSpan(span.trace_id, span.span_id, span.parent_id, step, scope=span.scope.name)
    result.parent_is_remote, result.is_entry = span.parent_is_remote, span.kind in _ENTRY_KINDS
    if span.name == names.LATE_SPAN_NAME and any(
        key.startswith("attribution.") for key in span.attributes
    ):
        result.is_late_verdict = True
        return result
    if span.name == names.FEEDBACK_SPAN_NAME:
        result.feedback = _read_feedback(span)
        return result
    # Some backends hand every attribute back as a string.
    result.is_synthetic = span.attributes.get(names.SYNTHETIC) in (True, "true", "True")
    fields = _read_fields(span, result)
    fill_error(span, fields, step)
    if fields is not None:
        fill_content(fields, step, text_limit)
        _read_role(span, fields, result)
        result.history = _history(span, fields, {} if first_calls is None else first_calls)
    result.conversation_id = conversation_id(span.attributes)
    # OpenInference describes a span only as it ends. Until then it may be the top of a run.
    result.is_agent |= (
        fields is None and end_ns is None and result.scope.startswith("openinference.")
    )
    step.operator = step.operator or as_name(span.name) or step.kind.value
    if step.kind is StepKind.AGENT:
        step.agent = step.operator
    evaluations = read_evaluations(span, result.is_agent)
    if span.events or evaluations:
        result.events = tuple(filter(_is_kept, [*span.events, *evaluations]))
    resource = span.resource.attributes
    result.language = (as_name(resource.get("telemetry.sdk.language")) or "").lower()
    result.is_unread = (fields is None or fields.unknown) and looks_like_call(span)
    result.service = as_label(resource.get("service.name"))
    result.service_version = as_label(resource.get("service.version"))
    result.size_bytes += _content_bytes(result)
    return result


def _read_feedback(span: Span) -> Feedback:
    get = span.attributes.get
    named = _SPAN_ID.fullmatch((as_text(get(names.FEEDBACK_SPAN_ID)) or "").strip().lower())
    outcome = Outcome(
        as_boolean(get(names.FEEDBACK_SUCCESS)),
        as_number(get(names.FEEDBACK_SCORE)),
        as_name(get(names.FEEDBACK_LABEL)),
        is_feedback=True,
        root_cause_span_id=named[1].zfill(16) if named else None,
    )
    return Feedback(span.span_id, span.parent_id, span.start_ns, outcome)


def _read_fields(span: Span, result: ParsedSpan) -> SpanFields | None:
    for read in (dialects.read_registered, dialects.read):
        try:
            result.dialect, fields = read(span)
        except Exception as error:  # A registered dialect is the user's code.
            result.warning = (
                f"a dialect raised {type(error).__name__}, so some spans may not be steps; "
                "check any function given to register_dialect"
            )
            continue
        if result.dialect:
            return fields
    return None


def _read_role(span: Span, fields: SpanFields, result: ParsedSpan) -> None:
    kind = fields.kind
    result.is_internal = kind is None
    result.is_step = kind is not None or result.step.error is not None
    result.is_agent = kind in (StepKind.AGENT, StepKind.WORKFLOW) and not fields.node
    result.is_wrapper, result.is_part_of_parent = fields.wrapper, fields.part_of_parent
    result.is_mcp, result.is_evaluator = fields.mcp, fields.evaluator
    result.delegate = as_name(fields.delegate)
    result.response_id = as_label(fields.response_id)
    result.warning = result.warning or fields.warning
    if kind is not None and span.dropped_attributes:
        result.warning = ATTRIBUTES_DROPPED
    elif kind is not None and fields.cut:
        result.warning = VALUES_CUT


def _history(span: Span, fields: SpanFields, first_calls: FirstCalls) -> History | None:
    prompt = fields.prompt
    if prompt is None or prompt.earlier is None:
        return None
    if fields.kind is StepKind.LLM:
        start = span.start_ns
        # A graph gives each call a parent of its own, so there a tool's result marks a later one.
        earliest = first_calls.get(_ANY_PARENT if prompt.results else span.parent_id, start)
        if earliest < start:
            return None
        if len(first_calls) > _MAX_FIRST_CALLS:
            first_calls.clear()
        for key in (_ANY_PARENT, span.parent_id):
            first_calls[key] = min(first_calls.get(key, start), start)
    elif not prompt.earlier.positions:
        return None  # An agent that keeps the history itself is passed only the new message.
    return read_history(prompt.earlier, span.attributes)


def _is_kept(event: Event) -> bool:
    evaluation = event.attributes.get("gen_ai.evaluation.name")
    return event.name in _KEPT_EVENTS and not (as_text(evaluation) or "").startswith("attribution")


def _content_bytes(result: ParsedSpan) -> int:
    step = result.step
    texts = [step.input, step.output, step.instructions, step.tool_results, step.error_message]
    texts += [call.arguments for call in step.tool_calls]
    texts += step.documents
    texts += [as_text(event.attributes) for event in result.events]
    size = 8 * len(step.tools_offered)
    if result.history and result.history.messages:
        texts += result.history.texts()
        size += _PAST_MESSAGE_BYTES * len(result.history.messages)
    return size + sum([text.__sizeof__() for text in texts if text])
