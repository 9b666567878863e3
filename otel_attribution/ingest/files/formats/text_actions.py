"""Find the tool calls in a chat log whose results arrive as user messages.

An agent without function calling writes its action in its reply, and is told the result as if by
a person.
"""

import re
from dataclasses import replace
from itertools import pairwise

from otel_attribution._internal.errors import InputError, OnError
from otel_attribution.ingest.files.formats.chat_messages import LogCall, LogMessage, read_call
from otel_attribution.ingest.values import as_list, as_object, parsed

Numbered = list[tuple[int, LogMessage]]  # With each message's position in the log.

_RESULT = re.compile(
    r"\s*(?:(?:observation|(?:tool|function|api) (?:result|output|response))s?\s*:"
    r"|execution result of \[[^\]\n]*\]:|<(?P<tag>observation|(?:tool|function)_(?:res|out)\w+)>"
    r"|\[(?P<tool>[\w.-]++)(?: [^\n]{0,500}?)?\] result:"
    r"|(?=<returncode>|exitcode: ))\s*",
    re.IGNORECASE,
)
_JSON_CALL = re.compile(r"<tool_call>([^<]*(?:<(?!/?tool_call>)[^<]*)*)</tool_call>")
_TAGGED_CALL = re.compile(r"<function=([\w.-]+)>(.*)", re.DOTALL)
_REACT_CALL = re.compile(
    r"^Action(?: \d+)?:[ \xa0]*([\w.-]+)\s*(?:Action Input:)?(.*)", re.M | re.DOTALL
)
_REACT_ARGUMENTS = re.compile(r"\s*+Action Input:|(?:\[.*\]|\(.*\))\s*+\Z", re.DOTALL)
_FUNCTION_CALL = re.compile(r"([A-Za-z_][\w.]{2,63}+)\((.*)\)")
_JSON_START = re.compile(r"^(?:Action: *+)?(?=[{\[])", re.M)
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = "arguments args parameters params input tool_input action_input".split()
_LOOSE_CALL = re.compile(
    rf'\{{\s*+"(?:{"|".join(_NAME_KEYS)})":\s*+"([\w.:/-]{{1,64}})",'
    rf'\s*+"(?:{"|".join(_ARGUMENT_KEYS)})":\s*+(.*)',
    re.DOTALL,
)
_TOOL_NAME = re.compile(r"[\w.:/-]{1,64}|Final Answer")
_TOOL_TAG = re.compile(r"[a-z]++(?:_[a-z]++)++|execute|search|bash|python|sql")
_TO_PERSON = re.compile(r"(?i)finish|respond|reply|(?:final[ _]?)?(?:answer|response)|final|none")
_FENCE = "```"
_SHELLS = ("", "bash", "sh", "shell")
_MIN_REPLIES = 3
_MIN_SHARE = 0.8


def as_tool_messages(numbered: Numbered, on_error: OnError) -> Numbered:
    """The same log, with each action as a call and each result as a tool's message."""
    messages = [message for _, message in numbered]
    has_tool_role = any(message.role == "tool" for message in messages)
    are_results = not has_tool_role and _answers_are_results(messages, on_error)
    found: Numbered = []
    for index, (position, message) in enumerate(numbered):
        reply = messages[index - 1] if index and messages[index - 1].role == "assistant" else None
        is_marked = _is_marked(message)
        # Where tools have a role of their own, a person may have interrupted a call.
        if reply and message.role == "user" and (is_marked or not has_tool_role):
            reply.calls = reply.calls or _calls(reply, message, are_results)
            if is_marked or reply.calls:
                message = _as_result(message)
        found.append((position, message))
    if messages and not messages[-1].calls and (action := _action(messages[-1])):
        messages[-1].calls = [_command(action)]  # It ended the run, so nobody was told its result.
        found.append((found[-1][0], LogMessage("tool", "", has_result=False, is_inferred=True)))
    return found


def _is_marked(message: LogMessage) -> bool:
    return message.source.get("message_type") == "observation" or bool(_RESULT.match(message.text))


def _as_result(message: LogMessage) -> LogMessage:
    result = message.text
    if marker := _RESULT.match(result):
        result = result[marker.end() :].rstrip().removesuffix(f"</{marker['tag']}>").rstrip()
    return replace(message, role="tool", name="", text=result, is_inferred=True)


def _action(reply: LogMessage) -> str:
    """SWE-agent keeps the command that it ran beside the reply."""
    action = reply.source.get("action")
    return action.strip() if isinstance(action, str) and "thought" in reply.source else ""


def _calls(reply: LogMessage, answer: LogMessage, are_results: bool) -> list[LogCall]:
    is_marked, marker = _is_marked(answer), _RESULT.match(answer.text)
    if marker and (tool := marker["tool"]):
        return _element(reply.text, tool) or [LogCall("", tool, "")]
    if action := _action(reply):
        return [_command(action)]
    if call := as_object(next(iter(_JSON_CALL.findall(reply.text)), None)):
        return [read_call(call)]
    if named := _TAGGED_CALL.search(reply.text):
        return [LogCall("", named[1], named[2].strip().removesuffix("</function>").strip())]
    if written := _written_calls(reply.text):
        if is_marked:
            return written
        return _to_tools(written) if are_results or _is_sure(reply, answer) else []
    if is_marked and (named := _REACT_CALL.search(reply.text)):
        return [LogCall("", named[1], named[2].strip())]
    if (is_marked or are_results) and (block := _last_block(reply.text)):
        language, code = block
        return [_command(code) if language in _SHELLS else LogCall("", "run_code", code)]
    return []


def _command(line: str) -> LogCall:
    program = line.split(maxsplit=1)[0]
    return LogCall("", program if program.replace("-", "_").isidentifier() else "shell", line)


def _last_block(reply: str) -> tuple[str, str] | None:
    """The language and the code of the last fenced block."""
    *before, _ = reply.rsplit(_FENCE, 2)
    language, _, code = before[1].partition("\n") if len(before) == 2 else ("", "", "")
    return (language.strip().lower(), code.strip()) if code.strip() else None


def _written_calls(reply: str) -> list[LogCall]:
    """The calls that a reply ends in, by a syntax that a reply to a person might have too."""
    reply = reply.strip()
    block = _last_block(reply) if reply.endswith(_FENCE) else None
    if calls := _json_calls(block[1] if block else reply):
        return calls
    if named := _REACT_CALL.search(reply):
        is_action = _REACT_ARGUMENTS.match(reply, named.end(1)) or reply.startswith("Thought")
        return [LogCall("", named[1], named[2].strip())] if is_action else []
    # A model's JSON may be broken, or have words after it.
    if named := _FUNCTION_CALL.fullmatch(reply) or _LOOSE_CALL.match(reply):
        return [LogCall("", named[1], named[2])]
    tag = reply[:-1].rpartition("</")[2] if reply.endswith(">") else ""
    return _element(reply, tag) if _TOOL_TAG.fullmatch(tag) else []


def _json_calls(reply: str) -> list[LogCall]:
    start = _JSON_START.search(reply) if reply.endswith(("}", "]")) else None
    written = reply[start.end() :] if start else ""
    calls = []
    for entry in map(as_object, as_list(written) or [written]):
        fields = as_object(entry.get("function")) or entry
        name = next((fields[key] for key in _NAME_KEYS if key in fields), None)
        key = next((key for key in _ARGUMENT_KEYS if key in fields), None)
        if not (key and isinstance(name, str) and _TOOL_NAME.fullmatch(name)):
            return []
        calls.append(read_call({"name": name, "arguments": fields[key]}))
    return calls


def _element(reply: str, tag: str) -> list[LogCall]:
    _, opened, rest = reply.rpartition(f"<{tag}>")
    return [LogCall("", tag, rest.partition(f"</{tag}>")[0].strip())] if opened else []


def _is_sure(reply: LogMessage, answer: LogMessage) -> bool:
    """Whether the answer to a reply that ends in a call can only be its result."""
    named = _REACT_CALL.search(reply.text)
    is_react = named and _REACT_ARGUMENTS.match(reply.text, named.end(1))
    return bool(is_react) or isinstance(parsed(answer.text.strip()), dict | list)


def _to_tools(calls: list[LogCall]) -> list[LogCall]:
    return [call for call in calls if not _TO_PERSON.fullmatch(call.name)]


def _answers_are_results(messages: list[LogMessage], on_error: OnError) -> bool:
    """Whether nearly every reply ends in code or a call, so that its result is likely to follow."""
    turns = [(a, b) for a, b in pairwise(messages) if (a.role, b.role) == ("assistant", "user")]
    sure = code = calls = 0
    for reply, answer in turns:
        if _calls(reply, answer, False) or _is_marked(answer):
            sure += 1
        elif written := _written_calls(reply.text):
            calls += bool(_to_tools(written))
        elif not reply.calls:
            code += reply.text.rstrip().endswith(_FENCE)
    is_usual = sure + code + calls >= _MIN_SHARE * len(turns)
    # People are often given code, and seldom a call.
    if not calls and not (code and is_usual):
        return False
    are_results = is_usual and sure + code + calls >= _MIN_REPLIES
    what = "a call in text" if calls else "a block of code"
    reading = "its output" if are_results else "a person's"
    on_error(
        InputError(
            f"a user message that follows {what} is read as {reading} ({code + calls} in "
            'this log); to be sure, give results the role "tool"'
        )
    )
    return are_results
