"""Tool calls and results that a model wrote out as text."""

import re
from collections.abc import Collection

_NAME = r"([A-Za-z_][\w.-]{0,80})"
# The chat templates' own markup, which is never meant for a reader. The group is the tool, if any.
_MARKUP = re.compile(
    rf"""<(?:\w+:)?(?:invoke\sname="|function=|function\sname="){_NAME}
      | <\W?(?:tool[_\u2581]calls?(?:[_\u2581]begin)?|function_calls?|tool_use|python_tag)\W?>
      | \[TOOL_(?:CALLS|REQUEST)\] | ```tool_(?:code|call) | \bto=functions\.""",
    re.VERBOSE,
)
_REACT = re.compile(rf"^\W{{0,3}}Action\W{{0,3}}:\W{{0,4}}{_NAME}.*\s+\W{{0,3}}Action Input", re.M)
_JSON_NAME = re.compile(
    rf"""["'](?:name|tool|tool_name|function|function_name|action|recipient_name)["']\s*:\s*"""
    rf"""["']{_NAME}["']"""
)
_JSON_ARGUMENTS = re.compile(
    r"""["'](?:arguments|args|parameters|params|input|action_input|tool_input|tool_args)["']\s*:"""
)
_CODE_CALL = re.compile(
    rf"^[\s`\[]*(?:print\(|await )?{_NAME}\s?(?:\(.*\)|\{{.*\}})[\s`\];]*\Z", re.M | re.S
)
_XML_CALL = re.compile(rf"<{_NAME}>\s*<\w+>")
_RESULT = re.compile(
    r"^\W{0,3}(?:Observation|Tool (?:[Rr]esult|[Oo]utput|[Rr]esponse))\W{0,3}:\W{0,3}\s*\S"
    r"|<(?:tool_(?:response|result|output)|function_results?|observation)>\s*[^\s<]"
    r"|<function_results>|```tool_outputs?|\[TOOL_RESULTS?\]",
    re.MULTILINE,
)
_ONE_WORD = re.compile(r"[A-Za-z][a-z]*").fullmatch
_TAIL = 600


def written_call(text: str, tools: Collection[str]) -> str | None:
    """The tool's name as written, "" if the markup hides it, or None if the text holds no call.

    JSON and code are also what a user may ask for. They count only if the reply ends with them,
    and only for one of `tools`, where those are known.
    """
    named = _JSON_NAME.search(text) if "{" in text else None
    has_markup = "<" in text or "[TOOL" in text or "```tool" in text or "to=" in text
    if has_markup and (markup := _MARKUP.search(text)) and not _is_quoted(text, markup.start()):
        return markup[1] or (named[1] if named else "")
    if "Action Input" in text and (action := _REACT.search(text)):
        return action[1]
    ending = text.rstrip("`; \n")
    is_last = ending.endswith(("}", "]")) or _RESULT.search(text) is not None
    if named and is_last and _JSON_ARGUMENTS.search(text):
        is_definition = '"properties"' in text
        # Without a list of tools, a one-word name may as well be the app's own structured output.
        is_tool = named[1] in tools if tools else not _ONE_WORD(named[1]) or _is_protocol(text)
        return named[1] if is_tool and not is_definition else None
    if tools and ending.endswith((")", "]", "}", ">")):
        for match in (_CODE_CALL.search(ending[-_TAIL:]), _XML_CALL.search(ending)):
            if match and (name := _known(match[1], tools)):
                return name
    return None


def has_written_result(text: str) -> bool:
    return _RESULT.search(text) is not None


def _known(name: str, tools: Collection[str]) -> str | None:
    """Models put a namespace before a tool's name, as in `functions.get_order`."""
    return next((each for each in (name, name.partition(".")[2]) if each in tools), None)


def _is_protocol(text: str) -> bool:
    return any(key in text for key in ('"arguments"', '"action_input"', '"tool'))


def _is_quoted(text: str, start: int) -> bool:
    return text[start - 1 : start] == "`"
