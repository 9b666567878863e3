"""A run's recorded tool calls, which stand in for its tools: no result is ever made up."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from otel_attribution.ingest.values import as_object, as_text
from otel_attribution.schemas.steps import Step
from otel_attribution.scoring.reading import is_write
from otel_attribution.scoring.words import split_words

# A longer argument is prose, which a replay may put in other words.
_NAME_WORDS = 6
_MIN_OVERLAP = 0.5


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    step: Step
    caller: str  # The agent that asked for it.
    above: tuple[Step, ...]  # Its ancestors, from the top down.

    @property
    def is_write(self) -> bool:
        return is_write(self.step.operator)


def fields_of(arguments: str | None) -> Mapping[str, object]:
    if not arguments or arguments == "{}":
        return {}
    return as_object(arguments) or {"input": arguments}


def find(
    recordings: Iterable[Recording], arguments: Mapping[str, object], played: list[Recording]
) -> Recording | None:
    """The call that these arguments mean. Of equal ones, as in polling, the next one in turn."""
    scored = [(_likeness(each, arguments), each not in played, each) for each in recordings]
    likeness, _, best = max(scored, key=lambda entry: entry[:2])
    return best if likeness > _MIN_OVERLAP else None


def _likeness(recording: Recording, given: Mapping[str, object]) -> float:
    """That of the least alike argument. A read may leave out some, such as a page size."""
    recorded, strict = fields_of(recording.step.input), recording.is_write
    names = recorded.keys() | given.keys() if strict else recorded.keys() & given.keys()
    overlaps = (_overlap(recorded.get(name), given.get(name), strict) for name in names)
    return min(overlaps, default=float(not recorded))


def _overlap(recorded: object, given: object, strict: bool) -> float:
    ours, theirs = (split_words(as_text(value)) for value in (recorded, given))
    if ours == theirs:
        return 1.0
    if (strict and len(ours) <= _NAME_WORDS) or _numbers(ours) != _numbers(theirs):
        return 0.0
    return 2 * len(set(ours) & set(theirs)) / (len(set(ours)) + len(set(theirs)))


def _numbers(words: list[str]) -> set[str]:
    return {word for word in words if not word.isalpha()}
