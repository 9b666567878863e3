"""Record a live app's runs for `train` and `calibrate`.

The steps are written, not the app's spans. So no attribute that we do not know can leak, the
history is written once, and a dialect that only the app registered needs no reader elsewhere.
"""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from otel_attribution._internal.redaction import redact
from otel_attribution._internal.rotating_file import LineFile
from otel_attribution.exporters.otlp_file import json_requests
from otel_attribution.exporters.recorded_text import redacted_run
from otel_attribution.ingest.failures import returned_error
from otel_attribution.ingest.text import digest
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.span import Event, Resource, Scope, Span, Status
from otel_attribution.schemas.steps import (
    ErrorKind,
    Feedback,
    PastMessage,
    Run,
    Step,
    StepKind,
)

FORMAT_VERSION = "1"

_SCOPE = Scope(names.RECORDING_SCOPE, FORMAT_VERSION)
_CALLS = {StepKind.TOOL: "TOOL", StepKind.RETRIEVAL: "RETRIEVER", StepKind.GUARDRAIL: "GUARDRAIL"}
_OPERATIONS = {
    StepKind.AGENT: "invoke_agent",
    StepKind.WORKFLOW: "invoke_workflow",
    StepKind.LLM: "chat",
}
_INTERRUPTIONS = {
    ErrorKind.PAUSE: "Interrupt",
    ErrorKind.CANCELLED: "CancelledError",
    ErrorKind.BLOCKED: "InputGuardrailTripwireTriggered",
}

_encode = json.JSONEncoder(ensure_ascii=False).encode
_logger = logging.getLogger("otel_attribution")


def is_recorded(analysis: Analysis) -> bool:
    """Runs with gaps would teach the gaps."""
    return analysis.trace.complete


class RunRecorder:
    """An observer of the pipeline, for the analyses that `is_recorded` accepts."""

    def __init__(self, file: LineFile) -> None:
        self._file = file
        self._has_warned = False

    def __call__(self, analysis: Analysis) -> None:
        trace = analysis.trace
        spans = [span for run in trace.runs for span in to_spans(trace.trace_id, run)]
        spans += [_feedback_span(trace.trace_id, each) for each in trace.feedback]
        lines = to_lines(spans)
        try:
            self._file.append(lines)
        except OSError as error:
            if not self._has_warned:
                _logger.warning(
                    "otel-attribution: cannot record to %s (%s)", self._file.path, error.strerror
                )
            self._has_warned = True
            raise


def to_lines(spans: list[Span]) -> bytes:
    # Several times as quick as `json.dumps`, and the app's process pays for it.
    return b"".join(to_json(request) + b"\n" for request in json_requests(spans))


def to_spans(trace_id: str, run: Run) -> Iterator[Span]:
    """Spans that read back as this run, redacted."""
    service = {"service.name": run.service, "service.version": run.service_version}
    resource = Resource(_present(service))
    run = redacted_run(run)
    steps = run.steps
    spans = [
        Span(
            trace_id,
            step.span_id,
            steps[step.parent].span_id if step.parent >= 0 else None,
            step.operator,
            step.start_ns,
            step.end_ns,
            _present(_attributes(step)),
            resource=resource,
            scope=_SCOPE,
        )
        for step in steps
    ]
    for span, step in zip(spans, steps, strict=True):
        _set_error(span, step)
    root = spans[0]
    _add_conversation(spans, run)
    if run.outcome:
        outcome = _present({"success": run.outcome.success, "score": run.outcome.score})
        root.events = [Event(names.OUTCOME_EVENT, root.end_ns or 0, outcome)]
    if run.crashed and not steps[0].failed and run.local_root_id != root.span_id:
        # The request around the run failed. It may hold other runs, so each gets a stand-in.
        request_id = f"{digest(root.span_id):016x}"
        yield replace(
            root, span_id=request_id, name="request", attributes={}, events=(), status=Status.ERROR
        )
        root.parent_id = request_id
    yield from spans


def _feedback_span(trace_id: str, feedback: Feedback) -> Span:
    outcome, span_id, at = feedback.outcome, feedback.span_id, feedback.time_ns
    if span_id == feedback.parent_id:  # An outcome on one of the app's spans, which keeps its id.
        span_id = f"{digest(names.FEEDBACK_SPAN_NAME + span_id):016x}"
    values = {
        names.FEEDBACK_SUCCESS: outcome.success,
        names.FEEDBACK_SCORE: outcome.score,
        names.FEEDBACK_LABEL: outcome.label and redact(outcome.label),
        names.FEEDBACK_SPAN_ID: outcome.root_cause_span_id,
    }
    name = names.FEEDBACK_SPAN_NAME
    return Span(trace_id, span_id, feedback.parent_id, name, at, at, _present(values), scope=_SCOPE)


def _add_conversation(spans: list[Span], run: Run) -> None:
    """The id goes on the top span, and the history on the first model call, as an app has them."""
    extras: list[dict[str, Any]] = [{} for _ in spans]
    extras[0]["gen_ai.conversation.id"] = run.conversation_id
    chats = [index for index, step in enumerate(run.steps) if step.kind is StepKind.LLM] or [0]
    if run.history and run.history.messages:
        earlier = [each for message in run.history.messages for each in _past(message)]
        extras[chats[0]]["gen_ai.input.messages"] = _json(earlier + _inputs(run.steps[chats[0]]))
    if run.history and not run.history.complete:
        for index in chats:  # The conventions' way to say that earlier messages are elsewhere.
            extras[index]["gen_ai.request.previous_response.id"] = "not recorded"
    for span, extra in zip(spans, extras, strict=True):
        span.attributes = {**span.attributes, **_present(extra)}


def _past(message: PastMessage) -> Iterator[dict[str, Any]]:
    if message.role != "tool":
        yield {"role": message.role, "parts": _parts(message.text)}
        return
    if message.arguments is not None:
        call = {"type": "tool_call", "name": message.tool, "arguments": message.arguments}
        yield {"role": "assistant", "parts": [call]}
    if message.text is not None:
        result = {"name": message.tool, "response": message.text, "is_error": message.failed}
        yield {"role": "tool", "parts": [{"type": "tool_call_response", **result}]}


def _inputs(step: Step) -> list[dict[str, Any]]:
    inputs = [{"role": "tool", "parts": _parts(step.tool_results)}] if step.tool_results else []
    return inputs + ([{"role": "user", "parts": _parts(step.input)}] if step.input else [])


def _definitions(step: Step) -> list[dict[str, Any]]:
    known = {
        each.name: {
            "name": each.name,
            "description": each.description,
            "parameters": each.parameters,
        }
        for each in step.tool_definitions
    }
    return [_present(known.get(name, {"name": name})) for name in step.tools_offered]


def _attributes(step: Step) -> dict[str, Any]:
    values: dict[str, Any] = {"gen_ai.agent.name": step.agent}
    # The GenAI conventions have no form for a graph's node, or for a retrieval's text.
    if step.kind in _CALLS:
        values["openinference.span.kind"] = _CALLS[step.kind]
        values |= {"input.value": step.input, "output.value": step.output}
        if definition := step.definition(step.operator):
            values["tool.description"] = definition.description
        for index, document in enumerate(step.documents):
            values[f"retrieval.documents.{index}.document.id"] = document
        return values
    is_inner = step.kind is StepKind.WORKFLOW and step.parent >= 0
    if is_inner and (step.agent == step.operator or step.error is ErrorKind.RAISED):
        node = step.operator if step.agent == step.operator else None
        return values | {
            "openinference.span.kind": "CHAIN",
            "metadata": json.dumps({"langgraph_node": node}),
            "input.value": step.input and json.dumps({"input": step.input}),
            "output.value": step.output and json.dumps({"output": step.output}),
        }
    return values | _conversation(step)


def _conversation(step: Step) -> dict[str, Any]:
    outputs = _parts(step.output) + [
        {"type": "tool_call", "name": call.name, "arguments": call.arguments}
        for call in step.tool_calls
    ]
    return {
        "gen_ai.operation.name": _OPERATIONS[step.kind],
        "gen_ai.workflow.name": step.operator if step.kind is StepKind.WORKFLOW else None,
        "gen_ai.system_instructions": _json(_parts(step.instructions)),
        "gen_ai.input.messages": _json(_inputs(step)),
        "gen_ai.output.messages": _json(
            [{"role": "assistant", "parts": outputs}] if outputs else []
        ),
        "gen_ai.tool.definitions": _json(_definitions(step)),
        "gen_ai.request.model": step.model,
        "gen_ai.usage.input_tokens": step.input_tokens,
        "gen_ai.usage.output_tokens": step.output_tokens,
        "gen_ai.response.finish_reasons": step.finish_reason and [step.finish_reason],
    }


def _set_error(span: Span, step: Step) -> None:
    if step.error in _INTERRUPTIONS:
        span.status, span.status_message = Status.ERROR, _INTERRUPTIONS[step.error]
    elif step.error and step.error is not returned_error(step.output or ""):
        span.status, span.status_message = Status.ERROR, step.error_message or ""


def _parts(text: str | None) -> list[dict[str, str]]:
    return [] if text is None else [{"type": "text", "content": text}]


def _json(items: list[Any]) -> str | None:
    return _encode(items) if items else None


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
