"""A replay as GenAI spans, nested as its source's steps are.

It has an order and no clock or tokens: span n starts at n nanoseconds, and none has a duration.
"""

import json
from dataclasses import dataclass
from hashlib import sha256
from operator import attrgetter
from typing import Any

from otel_attribution.ingest.values import as_text
from otel_attribution.schemas.attributes import SYNTHETIC
from otel_attribution.schemas.span import Link, Resource, Scope, Span
from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.training.augment.recorded_calls import ReplayedCall
from otel_attribution.training.augment.replay import ReplayTurn
from otel_attribution.training.augment.sources import SourceRun

Part = dict[str, str]

_identity = attrgetter("kind", "agent", "operator")
_SCOPE = Scope("otel_attribution.augment")
_MESSAGES = ("gen_ai.input.messages", "gen_ai.output.messages")
_CALL = ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result")
# For each kind: its operation, and the attributes that hold its name, its input and its output.
_SPAN_FORMATS = {
    StepKind.AGENT: ("invoke_agent", "gen_ai.agent.name", *_MESSAGES),
    StepKind.WORKFLOW: ("invoke_workflow", "gen_ai.workflow.name", *_MESSAGES),
    StepKind.TOOL: ("execute_tool", "gen_ai.tool.name", *_CALL),
    StepKind.GUARDRAIL: ("apply_guardrail", "gen_ai.guardrail.name", *_MESSAGES),
    StepKind.RETRIEVAL: (
        "retrieval",
        "gen_ai.data_source.id",
        "gen_ai.retrieval.query.text",
        "gen_ai.retrieval.documents",
    ),
}


def to_spans(source: SourceRun, turns: list[ReplayTurn]) -> list[Span]:
    """Equal replays of one source get equal ids."""
    top = source.run.steps[0]
    replies = [(turn.agent, _reply(turn)) for turn in turns]
    trace_id = sha256(json.dumps([source.trace_id, top.span_id, replies]).encode()).hexdigest()[:32]
    writer = _Writer(source, trace_id)
    for call in source.opening:
        writer.call(call)
    for turn in turns:
        writer.turn(turn)
    writer.close(0)
    writer.spans[0].links = [Link(source.trace_id, top.span_id)]
    return writer.spans


@dataclass(slots=True)
class _OpenSpan:
    """A span that can still get children, and the source's step that it stands for."""

    step: Step
    span: Span
    attributes: dict[str, Any]


class _Writer:
    def __init__(self, source: SourceRun, trace_id: str) -> None:
        self.spans: list[Span] = []
        self._source = source
        self._trace_id = trace_id
        run = source.run
        service = {"service.name": run.service, "service.version": run.service_version}
        self._resource = Resource({key: value for key, value in service.items() if value})
        self._open: list[_OpenSpan] = []
        self._last: ReplayTurn | None = None
        self._unread: dict[str, list[dict[str, Any]]] = {name: [] for name in source.agents}
        self._delegating: set[str] = set()

    def turn(self, turn: ReplayTurn) -> None:
        agent = self._source.agents[turn.agent]
        self._enter(agent.ancestors)
        step = next(step for step in self._source.model_calls if step.agent == turn.agent)
        attributes = {
            "gen_ai.operation.name": "chat",
            _MESSAGES[0]: _dumps(self._input_messages(turn)),
            _MESSAGES[1]: _dumps([{"role": "assistant", "parts": _reply(turn)}]),
        }
        if agent.instructions:
            attributes["gen_ai.system_instructions"] = _dumps([_text(agent.instructions)])
        self._push(step, "chat", attributes)
        self._last = turn
        for call in turn.results:
            self.call(call)
            self._unread[turn.agent].append(_message("tool", call.output or ""))
        if turn.handovers:
            self._delegating.add(turn.agent)

    def call(self, call: ReplayedCall) -> None:
        self._enter(call.recorded.ancestors)
        self._start(call.recorded.step, call.input)
        _set_output(self._open.pop(), call.output)

    def close(self, depth: int) -> None:
        """End the spans below this depth. Each ends with the reply that was given inside it."""
        last = self._last
        is_reply = last and (last.to_user or not (last.results or last.handovers))
        for ended in self._open[depth:]:
            if last and is_reply and ended.step.kind is not StepKind.LLM:
                _set_output(ended, last.answer)
        del self._open[depth:]

    def _enter(self, ancestors: tuple[Step, ...]) -> None:
        """Close and open spans until the open ones stand for these ancestors."""
        depth = 0
        for step in ancestors:
            if depth < len(self._open) and _identity(self._open[depth].step) == _identity(step):
                depth += 1
            elif step.kind is not StepKind.LLM:  # Only a turn makes a model call.
                self.close(depth)
                self._start(step, self._container_input(step))
                depth += 1
        # A source with no span above its calls has one of them as its top.
        self.close(max(depth, 1))

    def _container_input(self, step: Step) -> str | None:
        """What a span that holds others was asked to do."""
        if not self._open:
            return self._source.task
        if not self._last or not self._last.handovers:
            return None
        arguments = self._last.handovers[0].arguments
        return _dumps(arguments) if step.kind is StepKind.TOOL else _request(self._last)

    def _input_messages(self, turn: ReplayTurn) -> list[dict[str, Any]]:
        messages, self._unread[turn.agent] = self._unread[turn.agent], []
        last = self._last
        if turn.request:
            messages.append(_message("user", turn.request))
        elif last and last.agent != turn.agent and turn.agent in self._delegating:
            messages.append(_message("tool", last.answer))
        elif last and last.agent != turn.agent:
            messages.append(_message("user", _request(last) or self._source.task))
        self._delegating.discard(turn.agent)
        return messages

    def _start(self, step: Step, given: str | None) -> None:
        operation, name_key, input_key, _ = _SPAN_FORMATS[step.kind]
        attributes = {"gen_ai.operation.name": operation, name_key: step.operator}
        if given:
            is_chat = input_key in _MESSAGES
            attributes[input_key] = _dumps([_message("user", given)]) if is_chat else given
        self._push(step, f"{operation} {step.operator}", attributes)

    def _push(self, step: Step, name: str, attributes: dict[str, Any]) -> None:
        number = len(self.spans) + 1
        attributes = {SYNTHETIC: True, "gen_ai.agent.name": step.agent} | attributes
        span = Span(
            trace_id=self._trace_id,
            span_id=sha256(f"{self._trace_id}/{number}".encode()).hexdigest()[:16],
            parent_id=self._open[-1].span.span_id if self._open else None,
            name=name,
            start_ns=number,
            end_ns=number,
            attributes=attributes,
            resource=self._resource,
            scope=_SCOPE,
        )
        self.spans.append(span)
        self._open.append(_OpenSpan(step, span, attributes))


def _set_output(ended: _OpenSpan, text: str | None) -> None:
    key = _SPAN_FORMATS[ended.step.kind][3]
    if text is not None:
        ended.attributes[key] = _dumps([_message("assistant", text)]) if key in _MESSAGES else text


def _request(turn: ReplayTurn) -> str:
    """What a turn tells the agent that acts next."""
    values = [value for call in turn.handovers for value in call.arguments.values()]
    return "\n".join(filter(None, map(as_text, values))) or turn.text


def _reply(turn: ReplayTurn) -> list[Part]:
    calls = [(each.tool, each.input or "") for each in turn.results]
    calls += [(call.tool, _dumps(call.arguments)) for call in turn.handovers]
    parts = [_text(turn.text)] if turn.text else []
    return parts + [{"type": "tool_call", "name": name, "arguments": args} for name, args in calls]


def _text(content: str) -> Part:
    return {"type": "text", "content": content}


def _message(role: str, content: str) -> dict[str, Any]:
    part = {"type": "tool_call_response", "response": content} if role == "tool" else _text(content)
    return {"role": role, "parts": [part]}


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
