"""Plain chat logs, as GenAI spans: one run a log, one span a reply or tool result.

A log has an order and no clock, so span n starts at n nanoseconds and no span has a duration.
"""

import hashlib
import json
import re
from functools import partial
from typing import Any

from otel_attribution._internal.errors import InputError, OnError
from otel_attribution.ingest.files.formats import chat_messages
from otel_attribution.ingest.files.formats.chat_messages import LogCall, LogMessage
from otel_attribution.ingest.files.formats.text_actions import as_tool_messages
from otel_attribution.otlp import fields
from otel_attribution.otlp.errors import MALFORMED, describe
from otel_attribution.otlp.fields import Json, text
from otel_attribution.schemas.span import Resource, Scope, Span, Status

_LISTS = ("messages", "history", "traj")
_CONVERSATION_KEYS = ("conversation_id", "session_id", "thread_id")
_TASK_KEYS = ("question", "task")
_USAGE = {
    "gen_ai.usage.input_tokens": ("input_tokens", "prompt_tokens"),
    "gen_ai.usage.output_tokens": ("output_tokens", "completion_tokens"),
}
_TRACE_ID = re.compile(r"[0-9a-fA-F]{32}")
# AutoGen's code executors speak in the chat like any agent.
_EXECUTOR = re.compile(r"computer_?terminal", re.IGNORECASE)
_SCOPE = Scope("otel_attribution.chat_log")
_dumps = partial(json.dumps, ensure_ascii=False)


def is_dialogue(value: object) -> bool:
    return isinstance(value, list) and bool(value) and chat_messages.is_message(value[0])


def matches(document: Json) -> bool:
    return any(is_dialogue(document.get(key)) for key in _LISTS)


def read(document: Json, on_error: OnError) -> list[Span]:
    key = next(key for key in _LISTS if is_dialogue(document.get(key)))
    system = chat_messages.text_of(document.get("system"))
    numbered = [(-1, LogMessage("system", system))] if system else []
    for position, entry in enumerate(document[key]):
        try:
            if not entry.get("is_demo"):  # SWE-agent's prompt may hold a solved example.
                numbered += [(position, each) for each in chat_messages.parse(entry, on_error)]
        except MALFORMED as error:
            on_error(describe(error, f"message {position}"))
    messages = [message for _, message in numbered]
    speakers = _speakers(messages, is_history=key == "history")
    run = _Run(_trace_id(document, messages), speakers, _task(document, messages))
    if len(speakers) < 2:
        numbered = as_tool_messages(numbered, on_error)
    if conversation := next(filter(None, map(document.get, _CONVERSATION_KEYS)), None):
        run.set_conversation(text(conversation))
    if key == "messages" and is_dialogue(document.get("history")):
        run.set_history(_earlier_turns(document["history"], on_error))
    for position, message in numbered:
        run.add(message, position)
    if len(run.spans) == 1:
        raise InputError("chat log has no reply by an assistant, agent or tool")
    return run.spans


def _earlier_turns(entries: list[Json], on_error: OnError) -> list[LogMessage]:
    messages = []
    for position, entry in enumerate(entries):
        try:
            messages += chat_messages.parse(entry, on_error)
        except MALFORMED as error:
            on_error(describe(error, f"message {position} of the history"))
    return messages


def _speakers(messages: list[LogMessage], is_history: bool) -> set[str]:
    """The agents' names. AutoGen gives the role "user" to every agent but the one who logs."""
    agents = {m.name for m in messages if m.role == "assistant"}
    others = {m.name for m in messages if m.role == "user" and m.name}
    # Two names in a list of `messages` are more likely a person and their assistant.
    if "" not in agents and len(agents | others) > (1 if is_history else 2):
        agents |= {name for name in others if name.lower() not in ("user", "human")}
    return agents


def _task(document: Json, messages: list[LogMessage]) -> str:
    stated = (document[key] for key in _TASK_KEYS if isinstance(document.get(key), str))
    return next(stated, "") or next((m.text for m in messages if m.role == "user"), "")


def _trace_id(document: Json, messages: list[LogMessage]) -> str:
    """The log's own, else a digest: of its scalar fields too, which tell equal dialogues apart."""
    if _TRACE_ID.fullmatch(own := text(document.get("trace_id"))):
        return fields.trace_id(own)
    scalars = sorted(
        (key, _digits(value))
        for key, value in document.items()
        if isinstance(value, str | int | float)
    )
    dialogue = [
        (m.role, m.name, m.text, [(c.name, c.arguments) for c in m.calls]) for m in messages
    ]
    return hashlib.sha256(json.dumps([scalars, dialogue]).encode()).hexdigest()[:32]


def _digits(value: object) -> str:
    """The same for 3, 3.0 and "3"."""
    return str(value).removesuffix(".0")


def _genai_message(role: str, content: str, calls: list[LogCall] | None = None) -> dict[str, Any]:
    parts = [{"type": "text", "content": content}] if content else []
    for call in calls or ():
        parts.append(
            {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        )
    return {"role": role, "parts": parts}


class _Run:
    """The spans of one log so far, and what its next message may refer to."""

    def __init__(self, trace_id: str, speakers: set[str], task: str) -> None:
        self.spans: list[Span] = []
        self._trace_id = trace_id
        self._speakers = speakers
        self._resource = Resource()
        self._agent = "team" if len(speakers) > 1 else next(iter(speakers), "") or "assistant"
        self._parent: Span | None = None
        self._unread: list[dict[str, Any]] = []
        self._history: list[dict[str, Any]] = []
        self._unanswered: list[LogCall] = []
        self._last_text = task
        self._inferred = 0
        request = {"gen_ai.input.messages": _dumps([_genai_message("user", task)])} if task else {}
        self._parent = self._span("invoke_agent", self._agent, request)

    def set_conversation(self, conversation_id: str) -> None:
        top = self.spans[0]
        top.attributes = {**top.attributes, "gen_ai.conversation.id": conversation_id}

    def set_history(self, messages: list[LogMessage]) -> None:
        for message in messages:
            earlier = _genai_message(message.role, message.text or message.error, message.calls)
            if message.role == "tool":
                earlier |= {
                    "id": message.call_id,
                    "name": message.name,
                    "is_error": bool(message.error),
                }
            self._history.append(earlier)

    def add(self, message: LogMessage, position: int) -> None:
        place = {"chat_log.message_index": position}
        is_agent = (
            message.role == "user"
            and len(self._speakers) > 1
            and message.name in self._speakers - {""}
        )
        if message.role == "tool":
            span = self._tool(message, self._answered_call(message), place)
        elif _EXECUTOR.fullmatch(message.name):
            self._agent = message.name
            span = self._tool(message, LogCall("", "run_code", self._last_text), place)
            self._last_text = message.text
        elif message.role == "assistant" or is_agent:
            span = self._reply(message, place)
        else:
            self._unread.append(_genai_message(message.role, message.text))
            return
        if message.error:
            span.status, span.status_message = Status.ERROR, message.error
        self._parent = span if message.delegates else self.spans[0]

    def _reply(self, message: LogMessage, attributes: dict[str, Any]) -> Span:
        if not self._unread and len(self._speakers) > 1 and self._last_text:
            self._unread = [_genai_message("user", self._last_text)]
        reply = _genai_message("assistant", message.text, message.calls)
        if finish_reason := message.source.get("finish_reason"):
            reply["finish_reason"] = text(finish_reason)
        attributes["gen_ai.input.messages"] = _dumps(self._with_history(self._unread))
        attributes["gen_ai.output.messages"] = _dumps([reply])
        # Where roles are speakers' names, "Assistant" is one too, and keeps its spelling.
        role = text(message.source.get("role")) if len(self._speakers) > 1 else ""
        self._agent = message.name or role or "assistant"
        self._unread, self._unanswered, self._last_text = [], list(message.calls), message.text
        return self._span("chat", "", attributes | _recorded_usage(message.source))

    def _with_history(self, unread: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Only the first model call records it, after the instructions."""
        history, self._history = self._history, []
        if not history:
            return unread
        return sorted([*history, *unread], key=lambda message: message["role"] != "system")

    def _answered_call(self, message: LogMessage) -> LogCall:
        """By id, else by name, else in order: parallel calls may return in any order."""
        waiting = self._unanswered
        if not waiting:
            return LogCall(message.call_id, message.name or "tool", "")
        call = max(waiting, key=lambda c: (c.id == message.call_id != "", c.name == message.name))
        waiting.remove(call)
        return call

    def _tool(self, message: LogMessage, call: LogCall, attributes: dict[str, Any]) -> Span:
        known = {
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.call.arguments": call.arguments,
        }
        attributes |= {key: value for key, value in known.items() if value}
        if message.has_result:
            attributes["gen_ai.tool.call.result"] = message.text or message.error
        return self._span("execute_tool", call.name, attributes, message.is_inferred)

    def _span(
        self, operation: str, subject: str, attributes: dict[str, Any], is_inferred: bool = False
    ) -> Span:
        number = len(self.spans) + 1
        # Stored labels name these ids, so an inferred step must not move those of the others.
        self._inferred += is_inferred
        key = f"inferred/{self._inferred}" if is_inferred else number - self._inferred
        span = Span(
            trace_id=self._trace_id,
            span_id=hashlib.sha256(f"{self._trace_id}/{key}".encode()).hexdigest()[:16],
            parent_id=self._parent.span_id if self._parent else None,
            name=f"{operation} {subject}".strip(),
            start_ns=number,
            end_ns=number,
            attributes={"gen_ai.operation.name": operation, "gen_ai.agent.name": self._agent}
            | attributes,
            resource=self._resource,
            scope=_SCOPE,
        )
        self.spans.append(span)
        return span


def _recorded_usage(entry: Json) -> dict[str, int]:
    usage = entry.get("usage") or entry.get("usage_metadata")
    if not isinstance(usage, dict):
        return {}
    return {
        name: int(_digits(usage[key]))
        for name, keys in _USAGE.items()
        for key in keys
        if _digits(usage.get(key)).isdecimal()
    }
