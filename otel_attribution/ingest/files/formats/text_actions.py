"""Find the tool calls in a chat log whose results arrive as user messages.

An agent without function calling writes its action in its reply, and is told the result as if by
a person.
"""

import re
from dataclasses import replace
from itertools import pairwise

from otel_attribution._internal.errors import InputError, OnError
from otel_attribution.ingest.files.formats.chat_messages import LogCall, LogMessage, read_call
from otel_attribution.ingest.values import as_object

Numbered = list[tuple[int, LogMessage]]  # With each message's position in the log.

_RESULT = re.compile(
    r"\s*(?:(?:observation|(?:tool|function) (?:result|output|response))s?\s*:"
    r"|execution result of \[[^\]\n]*\]:|<(?P<tag>observation|(?:tool|function)_(?:res|out)\w+)>"
    r"|(?=<returncode>|exitcode: ))\s*",
    re.IGNORECASE,
)
_JSON_CALL = re.compile(r"<tool_call>([^<]*(?:<(?!/?tool_call>)[^<]*)*)</tool_call>")
_TAGGED_CALL = re.compile(r"<function=([\w.-]+)>(.*)", re.DOTALL)
_REACT_CALL = re.compile(r"^Action(?: \d+)?: *([\w.-]+)\s*(?:Action Input:)?(.*)", re.M | re.DOTALL)
_FENCE = "```"
_SHELLS = ("", "bash", "sh", "shell")
_MIN_CODE_REPLIES = 3
_MIN_CODE_SHARE = 0.8


def as_tool_messages(numbered: Numbered, on_error: OnError) -> Numbered:
    """The same log, with each action as a call and each result as a tool's message."""
    messages = [message for _, message in numbered]
    has_tool_role = any(message.role == "tool" for message in messages)
    runs_code = not has_tool_role and _runs_code(messages, on_error)
    found: Numbered = []
    for index, (position, message) in enumerate(numbered):
        reply = messages[index - 1] if index and messages[index - 1].role == "assistant" else None
        is_marked = _is_marked(message)
        # Where tools have a role of their own, a person may have interrupted a call.
        if reply and message.role == "user" and (is_marked or not has_tool_role):
            reply.calls = reply.calls or _calls(reply, is_marked, runs_code)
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


def _calls(reply: LogMessage, is_marked: bool, runs_code: bool) -> list[LogCall]:
    if action := _action(reply):
        return [_command(action)]
    if call := as_object(next(iter(_JSON_CALL.findall(reply.text)), None)):
        return [read_call(call)]
    if named := _TAGGED_CALL.search(reply.text) or (is_marked and _REACT_CALL.search(reply.text)):
        return [LogCall("", named[1], named[2].strip().removesuffix("</function>").strip())]
    if (is_marked or runs_code) and (block := _last_block(reply.text)):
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


def _runs_code(messages: list[LogMessage], on_error: OnError) -> bool:
    """Whether nearly every reply ends in code, so that what follows is likely its output."""
    turns = [(a, b) for a, b in pairwise(messages) if (a.role, b.role) == ("assistant", "user")]
    unclear = sum(
        reply.text.rstrip().endswith(_FENCE)
        and not (reply.calls or _action(reply) or _is_marked(answer))
        for reply, answer in turns
    )
    marked = sum(_is_marked(answer) for _, answer in turns)
    if not unclear or unclear + marked < _MIN_CODE_SHARE * len(turns):
        return False
    runs_code = unclear + marked >= _MIN_CODE_REPLIES
    reading = "the code's output" if runs_code else "a person's"
    on_error(
        InputError(
            f"a user message that follows a block of code is read as {reading} ({unclear} in "
            'this log); to be sure, give results the role "tool"'
        )
    )
    return runs_code
