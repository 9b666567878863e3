"""What a signal yields."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from otel_attribution.scoring.parsed_run import ParsedRun


class StepEvidence(NamedTuple):
    step: int
    value: float  # 0 to 1.
    category: str  # A TRAIL leaf.
    reason: str  # It may name agents and tools, and never quotes their text.


Signal = Callable[[ParsedRun], Iterable[StepEvidence]]


def ordinal(number: int) -> str:
    teen = 11 <= number % 100 <= 13
    return f"{number}{'th' if teen else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
