"""Whether a task's own words ask for a tool."""

import re

from otel_attribution.classifiers.tools import ToolKind, classify_tool, name_parts
from otel_attribution.scoring.text.words import split_words

_TASK_CHARACTERS = 4000
_PROHIBITION = re.compile(
    r"(?:\b(?:not|cannot|dont|never|no|without|avoid)|n['\u2019]t)\b[^.;!?\n]*", re.IGNORECASE
)
_SENTENCE_END = re.compile(r"[.;!?]\s|\n")
_ENDING = re.compile(r"(?<=\w{3})(?:ation|ing|ed|e)?(?:(?<!s)s)?$")
_MIN_LETTERS = 3  # Shorter words, such as "by" and "v2", say nothing of what a tool does.


def asks_for(task: str | None, tool: str) -> bool:
    """One sentence must hold every word of the name, unless the tool only reads."""
    parts = name_parts(tool)
    # A namespace counts only where the name lacks an object, as in `database.drop`.
    name = _stems(parts[-1] if " " in parts[-1] else " ".join(parts[-2:]))
    wanted = _PROHIBITION.sub("", (task or "")[:_TASK_CHARACTERS])
    if not name:
        return False
    if classify_tool(tool).kind is ToolKind.READ:
        # A question seldom has the tool's verb, and names only part of what it looks up.
        subject = set(name[1:] or name)
        return 2 * len(subject.intersection(_stems(wanted))) >= len(subject)
    return any(set(name).issubset(_stems(each)) for each in _SENTENCE_END.split(wanted))


def _stems(text: str) -> list[str]:
    return [_ENDING.sub("", word) for word in split_words(text) if len(word) >= _MIN_LETTERS]
