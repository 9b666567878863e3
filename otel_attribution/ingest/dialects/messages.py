"""Chat messages in any vendor's shape: GenAI, OpenAI, Anthropic, Bedrock, Gemini or LangChain."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from otel_attribution.ingest.values import ARRAY, OBJECT, as_list, as_object, as_text, first, parsed
from otel_attribution.schemas.steps import ToolCall

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("assistant", "ai", "model", "tool-call", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response"), "tool"),
}
_CALL_TYPES = ("tool_call", "tool_use", "function_call", "tool-call")
_RESULT_TYPES = ("tool_call_response", "tool_result", "function_call_output", "tool-result")
# Tools that the provider runs itself, inside the model call.
_HOSTED_TYPES = frozenset(
    "server_tool_call server_tool_call_response server_tool_use mcp_tool_use mcp_tool_result "
    "web_search_tool_result web_fetch_tool_result code_execution_tool_result "
    "web_search_call file_search_call code_interpreter_call mcp_call".split()
)
_ITEM_TYPES = _HOSTED_TYPES.union(_CALL_TYPES, _RESULT_TYPES)
_WRAPPED = ('[{"text"', '[{"type"', '{"result"')
_THOUGHT_TYPES = ("reasoning", "thinking", "redacted_thinking")


class ResultSource(NamedTuple):
    """What a tool's result says of the call that it answers."""

    call_id: Any
    tool: Any
    failed: bool


@dataclass(slots=True)
class Message:
    role: str  # "system", "user", "assistant" or "tool".
    texts: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    finish_reason: Any = None
    partial: bool = False  # Some part was withheld, or is not text.
    call_ids: Sequence[Any] = ()  # In the order of `calls`.
    sources: Sequence[ResultSource] = ()  # In the order of `results`.


class EarlierMessages(NamedTuple):
    """Where a prompt's history is. Only a turn's first model call needs it read."""

    positions: range
    message_at: Callable[[int], Any]
    complete: bool = True


@dataclass(slots=True)
class Prompt:
    """What a model call reads for the first time."""

    instructions: str | None = None
    text: str | None = None
    results: str | None = None
    earlier: EarlierMessages | None = None

    def without_new_messages(self) -> "Prompt":
        """For a list that lost its end, so that its last message may be an old one."""
        earlier = self.earlier._replace(complete=False) if self.earlier else None
        return Prompt(self.instructions, earlier=earlier)


def read_prompt(count: int, message_at: Callable[[int], Any]) -> Prompt:
    """Read the leading system messages and those after the last reply, and skip the history."""
    system: list[str] = []
    start, opening = 0, None
    while start < count:
        opening = read_message(message_at(start))
        if opening.role != "system":
            break
        system += opening.texts
        start += 1
    new: list[Message] = []
    for index in range(count - 1, start - 1, -1):
        message = opening if opening and index == start else read_message(message_at(index))
        # A reply that nothing follows is another agent's, and is what this call answers.
        if message.role == "assistant" and new:
            break
        new.append(message)
    new.reverse()
    system += [text for message in new if message.role == "system" for text in message.texts]
    text = joined([text for message in new if message.role != "system" for text in message.texts])
    results = joined([result for message in new for result in message.results if result])
    is_withheld = not (text or results) and any(message.partial for message in new)
    earlier = EarlierMessages(range(start, count - len(new)), message_at, not is_withheld)
    return Prompt(joined(system), text, results, earlier)


def read_messages(messages: Sequence[Any]) -> Prompt:
    return read_prompt(len(messages), messages.__getitem__)


def read_reply(messages: Sequence[Any]) -> Message | None:
    """One message, from a reply that may come as several."""
    if not messages:
        return None
    reply, *others = map(read_message, messages)
    for other in others:
        reply.texts += other.texts
        reply.calls += other.calls
        reply.results += other.results
        reply.sources = [*reply.sources, *other.sources]
        reply.partial |= other.partial
        reply.finish_reason = other.finish_reason or reply.finish_reason
    return reply


def read_message(raw: Any) -> Message:
    if isinstance(raw, ARRAY) and len(raw) == 2:  # LangChain's (role, text).
        raw = {"role": raw[0], "content": raw[1]}
    elif not isinstance(raw, OBJECT):
        raw = {"content": raw}
    body = raw if "role" in raw else as_object(first(raw, "kwargs", "data", "message")) or raw
    role = first(body, "role", "type") or raw.get("type")
    message = Message(_ROLES.get(role.lower(), "user") if isinstance(role, str) else "user")
    message.finish_reason = raw.get("finish_reason")
    if isinstance(role, str) and role in _ITEM_TYPES:  # An item of OpenAI's Responses API.
        message.role = "tool" if role in _RESULT_TYPES else "assistant"
        _add_part(message, body)
        return message
    content = first(body, "parts", "content")
    for part in content if isinstance(content, ARRAY) else (content,):
        _add_part(message, part)
    if not message.calls and "tool_calls" in body:
        for call in as_list(body["tool_calls"]):
            _add_call(message, as_object(call))
    if not message.calls and (call := body.get("function_call")):
        _add_call(message, as_object(call))
    if message.role == "tool" and (message.texts or not message.results):
        if not message.results and not message.partial:
            message.texts = ["\n".join(message.texts)]
        message.sources = [*message.sources, *[_source(body)] * len(message.texts)]
        message.results, message.texts = message.results + message.texts, []
    return message


def read_call(raw: Mapping[str, Any]) -> ToolCall:
    call = as_object(raw.get("function")) or raw
    arguments = as_text(parsed(first(call, "arguments", "args", "input")))
    return ToolCall(as_text(first(call, "name", "toolName", "tool_name")) or "", arguments or "")


def content_text(content: Any) -> str | None:
    """The text in a list of text blocks, or in ADK's wrapper; any other value as it is written."""
    if isinstance(content, str) and content.startswith(_WRAPPED):
        text = _unwrapped(parsed(content))
    else:
        text = _unwrapped(content)
    return as_text(content if text is None else text)


def _unwrapped(content: Any) -> str | None:
    if isinstance(content, dict) and len(content) == 1 and isinstance(content.get("result"), str):
        return str(content["result"])
    blocks = content if isinstance(content, ARRAY) else ()
    texts = [_block_text(block) for block in blocks]
    return "\n".join(filter(None, texts)) if texts and None not in texts else None


def joined(texts: list[str]) -> str | None:
    return "\n".join(texts) or None


def _block_text(block: Any) -> str | None:
    if not isinstance(block, Mapping):
        return None
    if block.get("type") == "text" or (len(block) == 1 and ("text" in block or "json" in block)):
        return as_text(first(block, "text", "content", "json"))
    return None


def _add_part(message: Message, part: Any) -> None:
    if not isinstance(part, OBJECT):
        if part is not None:
            _add_text(message, message.texts, as_text(part))
        return
    kind = part.get("type")
    if kind == "text":
        _add_text(message, message.texts, as_text(first(part, "content", "text")))
    elif kind in _CALL_TYPES:
        _add_call(message, part)
    elif kind in _RESULT_TYPES:
        _add_result(message, part)
    elif call := first(part, "toolUse", "function_call", "functionCall", "tool_call"):
        _add_call(message, as_object(call))
    elif result := first(part, "toolResult", "function_response", "functionResponse"):
        _add_result(message, as_object(result))
    elif result := as_object(part.get("tool_call_result")):  # Haystack.
        origin = as_object(result.get("origin"))
        _add_result(message, {**origin, **result, "is_error": result.get("error")})
    elif isinstance(kind, str) and kind in _HOSTED_TYPES:
        _add_result(message, {"name": part.get("name") or kind, "result": part})
    elif kind not in _THOUGHT_TYPES and not first(part, "thought", "reasoning"):
        _add_text(message, message.texts, as_text(part.get("text")))


def _add_call(message: Message, part: Mapping[str, Any]) -> None:
    message.calls.append(read_call(part))
    message.call_ids = [*message.call_ids, first(part, "call_id", "toolCallId", "toolUseId", "id")]


def _source(result: Mapping[str, Any]) -> ResultSource:
    return ResultSource(
        first(result, "tool_call_id", "call_id", "tool_use_id", "toolCallId", "toolUseId", "id"),
        first(result, "name", "toolName", "tool_name"),
        result.get("status") == "error" or first(result, "is_error", "isError") is True,
    )


def _add_result(message: Message, part: Mapping[str, Any]) -> None:
    result = first(part, "response", "result", "output", "content")
    if isinstance(result, OBJECT) and result.keys() == {"type", "value"}:  # The Vercel AI SDK's.
        part, result = {**part, "is_error": "error" in str(result["type"])}, result["value"]
    if (text := content_text(result)) is None:
        message.partial = True
    else:
        message.results.append(text)
        message.sources = [*message.sources, _source(part)]


def _add_text(message: Message, texts: list[str], text: str | None) -> None:
    if text:
        texts.append(text)
    message.partial |= text is None
