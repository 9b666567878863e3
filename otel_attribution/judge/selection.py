"""Distillation: which steps the judge gets, and which others it needs to make sense of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from otel_attribution._internal.caching import cached_property
from otel_attribution.schemas.steps import Run, StepKind
from otel_attribution.scoring.parsed_run import is_call, parse_run
from otel_attribution.scoring.text.tool_effects import is_write

KEPT_SHARE = 0.2
MIN_KEPT = 8
_MAX_WRITES = 5
_MAX_SOURCES = 3
_MAX_RESULTS = 3
# A shorter message, such as "Next speaker: coder", only passes on the one before it.
_RELAY_CHARACTERS = 40


class SelectedStep(NamedTuple):
    step: int
    context: tuple[int, ...]  # The steps that it is joined to.


class StepGraph:
    """The edges of one run: who invoked whom, who answered whom, and whose values were used."""

    def __init__(self, run: Run) -> None:
        self._steps = run.steps
        self._parsed = parse_run(run)
        self.callers = self._parsed.callers
        self.answer = self._parsed.answer

    def distill(self, ranked: list[int]) -> list[int]:
        """The top fifth, and the steps that changed something: those are a run's results too."""
        kept = ranked[: max(MIN_KEPT, math.ceil(len(ranked) * KEPT_SHARE))]
        writes = {
            index if self.callers[index] is None else self.callers[index]
            for index, step in enumerate(self._steps)
            if is_call(step) and is_write(step.operator)
        }
        return kept + [index for index in ranked[len(kept) :] if index in writes][:_MAX_WRITES]

    def with_context(self, index: int) -> SelectedStep:
        step = self._steps[index]
        joined = [*self._ancestors(index), *self._prompted_by(index), *self._results(index)]
        if step.tool_calls:
            joined += sorted(self._parsed.sources(index))[-_MAX_SOURCES:]
        return SelectedStep(index, tuple(dict.fromkeys(joined)))

    @cached_property
    def user_turns(self) -> Sequence[int]:
        """Model calls that hear from a user again. What a user says later is part of the task."""
        turns = []
        for index, step in enumerate(self._steps[2:], 2):
            before = self._steps[index - 1]
            replied = before.kind is StepKind.LLM and not before.tool_calls
            is_new = step.input and step.input not in (before.output, before.input)
            if replied and is_new and step.kind is StepKind.LLM and step.agent == before.agent:
                turns.append(index)
        return turns

    def _ancestors(self, index: int) -> list[int]:
        found = []
        while (index := self._steps[index].parent) > 0:
            found.append(index)
        return found

    def _prompted_by(self, index: int) -> list[int]:
        if (caller := self.callers[index]) is not None:
            return [caller]
        if index < 2:
            return []
        before = self._steps[index - 1]
        is_relay = before.kind is StepKind.LLM and len(before.output or "") < _RELAY_CHARACTERS
        return [index - 2 if is_relay and not before.tool_calls and index > 2 else index - 1]

    def _results(self, index: int) -> list[int]:
        found: list[int] = []
        for later in range(index + 1, min(index + 1 + _MAX_RESULTS, len(self._steps))):
            if not is_call(self._steps[later]) or self.callers[later] != index:
                break
            found.append(later)
        return found
