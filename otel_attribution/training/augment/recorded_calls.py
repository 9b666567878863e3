"""A run's recorded tool calls, which replace its tools in a replay: no result is ever made up."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from otel_attribution.ingest.values import as_object
from otel_attribution.schemas.steps import Step
from otel_attribution.scoring.text.tool_effects import is_write
from otel_attribution.training.augment.arguments import Context, read_similarity, write_similarity
from otel_attribution.training.augment.terms import terms

_START = r"(?:(?<!\w)|(?<=\\[nrt]))"
_GAP = r"(?:\\[nrt]|\W)++"


@dataclass(frozen=True, slots=True, eq=False)
class RecordedCall:
    step: Step
    caller: str  # The agent that asked for it.
    ancestors: tuple[Step, ...]  # From the top down.

    @property
    def is_write(self) -> bool:
        return is_write(self.step.operator)


@dataclass(frozen=True, slots=True)
class ReplayedCall:
    """A call as the model made it, and the recorded call that answers it."""

    recorded: RecordedCall
    arguments: Mapping[str, object]

    @property
    def tool(self) -> str:
        return self.recorded.step.operator

    @property
    def input(self) -> str | None:
        recorded = self.recorded.step.input
        if self.arguments == fields_of(recorded):
            return recorded
        return json.dumps(self.arguments, ensure_ascii=False)

    @property
    def output(self) -> str | None:
        """Where a write's result quotes the source's free choice, it quotes the model's instead."""
        output = self.recorded.step.output
        if not (output and self.recorded.is_write):
            return output
        swaps = {}
        for name, old in fields_of(self.recorded.step.input).items():
            new = self.arguments.get(name, "")
            if isinstance(old, str) and isinstance(new, str) and terms(old) != terms(new):
                swaps[old] = json.dumps(new, ensure_ascii=False)[1:-1] if as_object(output) else new
        return _swapped(output, swaps) if swaps else output


class Mismatch(Exception):
    """No recorded call answers a call. It names the arguments, never their recorded values."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(" and ".join(map(json.dumps, names)))


def fields_of(arguments: str | None) -> Mapping[str, object]:
    if not arguments or arguments == "{}":
        return {}
    return as_object(arguments) or {"input": arguments}


def find(
    recordings: Sequence[RecordedCall],
    arguments: Mapping[str, object],
    earlier: Sequence[ReplayedCall],
    context: Context,
) -> ReplayedCall:
    """The call that these arguments mean. Of equal ones, as in polling, the next one in turn."""
    used = {each.recorded for each in earlier}
    similarities = {each: _similarity(each, arguments, context) for each in recordings}

    def mismatched(each: RecordedCall) -> list[str]:
        return sorted(name for name, similarity in similarities[each].items() if not similarity)

    means = {r: sum(s.values()) / len(s) if s else 1.0 for r, s in similarities.items()}
    best = min(recordings, key=lambda r: (len(mismatched(r)), -means[r], r in used))
    if mismatched(best):
        raise Mismatch(mismatched(best))
    return ReplayedCall(best, arguments)


def _similarity(
    each: RecordedCall, given: Mapping[str, object], context: Context
) -> dict[str, float]:
    recorded = fields_of(each.step.input)
    if each.is_write:
        return write_similarity(recorded, given, context)
    return read_similarity(recorded, given, each.step.output or "")


def _swapped(text: str, swaps: dict[str, str]) -> str:
    """In one pass, since the new end of an event may be its old start."""
    olds = sorted(filter(str.strip, swaps), key=len, reverse=True)
    # JSON and YAML escape and fold a long text, which changes only what lies between its words.
    groups = (_GAP.join(map(re.escape, re.split(r"\b\W+\b", old.strip()))) for old in olds)
    pattern = "|".join(rf"{_START}({group})(?!\w)" for group in groups)
    return re.sub(pattern, lambda m: swaps[olds[(m.lastindex or 1) - 1]], text) if olds else text
