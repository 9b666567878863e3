"""One message of a chat log, from the shapes that OpenAI, Anthropic and agent frameworks write."""

import json
import re
import unicodedata
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from otel_attribution._internal.errors import InputError, OnError
from otel_attribution.otlp.fields import Json, text

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
    "observation": "tool",
    "ipython": "tool",
}
_COMMON_ROLES = ("system", "user", "human", "assistant", "tool", "function")
# Magentic-One writes the speaker as the role: "Orchestrator (-> WebSurfer)".
_SPEAKER = re.compile(r"([^(]*)(\(\s*->)?")


@dataclass(slots=True)
class LogCall:
    id: str
    name: str
    arguments: str


@dataclass(slots=True)
class LogMessage:
    role: str  # "system", "user", "assistant" or "tool".
    text: str
    name: str = ""
    calls: list[LogCall] = field(default_factory=list)
    call_id: str = ""  # The call that a tool's message answers.
    error: str = ""
    delegates: bool = False  # The next message is the reply to this order.
    has_result: bool = True  # False for a tool whose result the log leaves out.
    is_inferred: bool = False  # A tool's message that the log does not mark as one.
    source: Json = field(default_factory=dict)


def is_message(entry: object) -> bool:
    if not isinstance(entry, dict):
        return False
    has_speaker = "name" in entry or "agent" in entry or entry.get("type") in tuple(_ROLES)
    return isinstance(entry.get("role"), str) or (has_speaker and "content" in entry)


def parse(entry: Json, on_error: OnError) -> list[LogMessage]:
    """Usually one message; Anthropic's user turn may also hold the results of several tools."""
    written = text(entry.get("role") or entry.get("type")).strip()
    name = text(entry.get("name") or entry.get("agent"))
    word = unicodedata.normalize("NFKC", written).lower().rstrip(".:")
    role, delegates = _ROLES.get(word), False
    if role is None and (meant := _misspelled(word)):
        on_error(InputError(f"the role {written!r} is read as {meant!r}"))
        role, entry = _ROLES[meant], {**entry, "role": meant}
    if role is None and (speaker := _SPEAKER.match(written)):
        name, delegates = name or speaker[1].strip(), bool(speaker[2])
    content = entry.get("content")
    blocks = [b for b in content if isinstance(b, dict)] if isinstance(content, list) else []
    calls = [*(entry.get("tool_calls") or ()), *(b for b in blocks if b.get("type") == "tool_use")]
    if entry.get("function_call"):
        calls.append(entry["function_call"])
    results = [_result(block) for block in blocks if block.get("type") == "tool_result"]
    message = LogMessage(
        role=role or "assistant",
        text=text_of(content),
        name=name,
        calls=list(map(read_call, calls)),
        call_id=text(entry.get("tool_call_id")),
        error=_error(entry),
        delegates=delegates,
        source=entry,
    )
    return [*results, message] if message.text or not results else results


def _misspelled(role: str) -> str | None:
    """The role that was meant. A word that is further from any is an agent's name."""
    similar = [known for known in _COMMON_ROLES if abs(len(known) - len(role)) <= 1]
    found = get_close_matches(role, similar, 1, cutoff=0.75) if role.isalpha() else []
    return found[0] if found else None


def text_of(content: Any) -> str:
    if not isinstance(content, list):
        return _as_text(content)
    return "\n".join(filter(None, map(_block_text, content)))


def _block_text(block: Any) -> str:
    if not isinstance(block, dict) or "type" not in block:
        return _as_text(block)
    is_text = text(block["type"]).endswith("text")
    return _as_text(block.get("text", block.get("content"))) if is_text else ""


def _as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else text(value)


def read_call(call: Json) -> LogCall:
    function = call.get("function")
    details = function if isinstance(function, dict) else call
    arguments = next((details[k] for k in ("arguments", "args", "input") if k in details), None)
    name = function if isinstance(function, str) else details.get("name")
    return LogCall(text(call.get("id")), text(name), _as_text(arguments))


def _result(block: Json) -> LogMessage:
    call_id = text(block.get("tool_use_id"))
    return LogMessage("tool", text_of(block.get("content")), call_id=call_id, error=_error(block))


def _error(entry: Json) -> str:
    error = entry.get("error")
    if error is True or entry.get("is_error") or entry.get("status") == "error":
        return text_of(entry.get("content")) or "error"
    return _as_text(error) if error else ""
