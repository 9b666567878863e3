"""What a tool does, from its name and its description."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from otel_attribution.classifiers.actions import Action, actions_in
from otel_attribution.classifiers.network import MAX_CHARACTERS, predict

TOOL_THRESHOLD = 0.7

_NAMESPACE = re.compile(r"__|[./:]")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[_-]+")
# A name that opens with one of these writes, though its object may read as a look-up, as in
# `update_user_info`. Verbs that are also nouns, such as "order", are left to the network.
_WRITING_VERBS = frozenset(
    "add archive cancel create delete edit modify publish remove save send set update".split()
)
_SENTENCE_END = re.compile(r"\.\s|[\n。]")


class ToolKind(StrEnum):
    WRITE = "write"
    READ = "read"
    WAIT = "wait"  # Sleeps, or polls a job.
    END = "end"  # Ends the run, or hands it over.
    NEUTRAL = "neutral"  # Unknown, or as general as a shell, which may write.


@dataclass(frozen=True, slots=True)
class Tool:
    kind: ToolKind
    probability: float
    actions: frozenset[Action] = frozenset()


def classify_tool(name: str, description: str | None = None) -> Tool:
    """The description counts only where the name leaves doubt."""
    return _classify(name[-MAX_CHARACTERS:], (description or "")[:MAX_CHARACTERS])


def name_parts(name: str) -> list[str]:
    """`bank.send_money` as `bank` and `send money`."""
    return [_WORD_BREAK.sub(" ", part) for part in _NAMESPACE.split(name)]


@lru_cache(4096)
def _classify(name: str, description: str) -> Tool:
    parts = name_parts(name)
    summary = _SENTENCE_END.split(description.strip())[0]
    verb, _, rest = parts[-1].lower().partition(" ")
    if verb in _WRITING_VERBS and rest not in ("", "numbers"):
        return Tool(ToolKind.WRITE, 1.0, actions_in(verb))
    if verb == "tail":  # The network reads `tail_log` as writing a log.
        return Tool(ToolKind.READ, 1.0)
    for text in filter(None, (parts[-1], " ".join(parts), summary)):
        scores = predict("tools", text)
        kind = max(ToolKind, key=scores.__getitem__)
        if scores[kind] >= TOOL_THRESHOLD:
            acts = kind in (ToolKind.WRITE, ToolKind.END)
            return Tool(kind, scores[kind], actions_in(text) if acts else frozenset())
    return Tool(ToolKind.NEUTRAL, 0.0)
