"""What changed between two windows of runs. It names agents, tools and models, and quotes none."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(slots=True)
class Change:
    what: str  # A signal's name, or a measure such as "output_tokens".
    agent: str | None
    operator: str | None  # The tool or model, by its newest name.
    regression: bool
    before: float  # A share from 0 to 1, or a geometric mean.
    after: float
    summary: str  # It continues from `subject`. Names come only after its first colon.
    trace_ids: list[str]
    # At 95%: of the difference between two shares, or of the ratio between two means.
    interval: tuple[float, float] | None = None
    advice: str | None = None
    began: str | None = None  # RFC 3339. Only where one input was searched for changes.

    @property
    def subject(self) -> str:
        return " / ".join(filter(None, (self.agent, self.operator))) or "all runs"


@dataclass(slots=True)
class Window:
    name: str
    runs: int
    conversations: int  # A run with no conversation id counts as one.


@dataclass(slots=True)
class Comparison:
    changes: list[Change]  # Regressions first, and the strongest first.
    windows: list[Window]  # Before and after, or the one input that was searched.
    notes: list[str] = field(default_factory=list)  # What these runs could not have shown.

    @property
    def regressed(self) -> bool:
        return any(change.regression for change in self.changes)

    def to_dict(self) -> dict[str, Any]:
        """The object that `compare --json` prints."""
        return {"regressed": self.regressed, **asdict(self)}

    def __str__(self) -> str:
        """For the message of a failed assertion."""
        lines = [
            f"{'regression' if each.regression else 'change'}: {each.subject} {each.summary}"
            for each in self.changes
        ]
        return "\n".join([*(lines or ["no change"]), *self.notes])
