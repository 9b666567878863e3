"""What a user has declared about their app: muted signals, and what its tools do."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

DeclaredKind = Literal["read", "write", "poll"]


@dataclass(frozen=True, slots=True)
class Mute:
    """Each field holds names or glob patterns. No agents or tools means all of them."""

    signals: tuple[str, ...]
    agents: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()

    def covers(self, signal: str, agent: str, tools: list[str]) -> bool:
        """`tools` are those that the finding is about, and the rule must name every one."""
        return (
            matches(signal, self.signals)
            and (not self.agents or matches(agent, self.agents))
            and (not self.tools or (bool(tools) and all(matches(t, self.tools) for t in tools)))
        )


@dataclass(frozen=True, slots=True)
class Rules:
    mutes: tuple[Mute, ...] = ()
    tools: Mapping[str, DeclaredKind] = field(default_factory=dict, hash=False)

    def tool_kind(self, tool: str) -> DeclaredKind | None:
        """By the tool's own name, or else by the first pattern that it matches."""
        kinds = (kind for pattern, kind in self.tools.items() if fnmatchcase(tool, pattern))
        return self.tools.get(tool) or next(kinds, None)


NO_RULES = Rules()


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)
