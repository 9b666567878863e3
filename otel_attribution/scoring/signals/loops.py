"""Find the calls of a turn that repeat an earlier one without progress.

Progress is a result that the turn has not seen before, or a new call that may have changed
something. A repeat proves a loop only if its result is recorded and the call never gave another.
"""

import json
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from otel_attribution.classifiers.results import ResultKind
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import Step
from otel_attribution.scoring.error_categories import NOT_FOUND, OUTAGES, known_category
from otel_attribution.scoring.parsed_run import ParsedRun, Turn
from otel_attribution.scoring.text.metadata import without_metadata
from otel_attribution.scoring.text.words import split_words

# Two or three identical calls are a retry. Four that change nothing are a loop.
LOOP_LENGTH = 4
# A search that finds nothing is worth rewording a few times.
_REWORDED_LENGTH = 6
# Polling, or retrying with waits between, is a loop only if it goes on this long and never ends.
_POLLING_LENGTH = 20
_SHARED_WORDS = 0.5
# Different questions may well have the same short answer, such as "in stock".
SHORTEST_PASSAGE = 30
# Shorter text beside a handoff only announces it.
_SHORTEST_WORK = 120
_REQUEST_ID = re.compile(r"\d[\w-]{5,}")
_NOTHING = ""  # Every empty result, since many quote their query.


class Pattern(Enum):
    """Each value words a repeat, from its ordinal and its tool."""

    IDENTICAL = "{} identical call to {}"
    SAME_ERROR = "{} call to {} that failed with the same error"
    REWORDED = "{} rewording of a call to {}, each with the same result"
    HANDOFF = "{} handoff through {}, with no work between"


class Repeat(NamedTuple):
    step: int
    length: int
    is_proven: bool
    pattern: Pattern


@dataclass(slots=True)
class _Series:
    first: int
    last: int
    progress: int  # How much the turn had made when the series began.
    length: int = 1


def repeats(parsed: ParsedRun, turn: Turn) -> Iterator[Repeat]:
    calls = [i for i in turn.calls if (step := parsed.steps[i]).failed or not step.error]
    finder = _RepeatFinder(parsed, calls)
    return filter(None, map(finder.visit, calls))


class _RepeatFinder:
    def __init__(self, parsed: ParsedRun, calls: list[int]) -> None:
        self._parsed, self._steps = parsed, parsed.steps
        self._outcomes = {index: call_outcome(parsed, index) for index in calls}
        self._last_outcomes = {_call(self._steps[i]): self._outcomes[i] for i in calls}
        self._last_success = {s.operator: i for i in calls if not (s := self._steps[i]).failed}
        self._series: dict[Hashable, _Series] = {}
        self._seen: set[Hashable] = set()
        self._progress = self._changes = 0
        self._last_wait = -1

    def visit(self, index: int) -> Repeat | None:
        kind = self._parsed.effect(self._steps[index].operator).kind
        self._note_progress(index, kind)
        found = [
            repeat
            for pattern, key in self._keys(index, kind)
            if (repeat := self._extend(index, pattern, key))
        ]
        return max(found, key=lambda each: each.is_proven) if found else None

    def _note_progress(self, index: int, kind: ToolKind) -> None:
        step, result = self._steps[index], self._parsed.results.get(index)
        call, outcome = _call(step), (step.operator, self._outcomes[index])
        if kind is ToolKind.WAIT or (result and result.kind is ResultKind.PENDING):
            self._last_wait = index
        if kind is ToolKind.END:
            # An agent may hand over with new work in its text, such as the next draft.
            caller = self._parsed.callers[index]
            said = (caller is not None and self._steps[caller].output) or ""
            self._progress += len(said) >= _SHORTEST_WORK and said not in self._seen
            self._seen.add(said)
        elif not step.failed:
            is_new = call not in self._seen or step.call_digest is None
            is_change = is_new and kind in (ToolKind.WRITE, ToolKind.NEUTRAL)
            self._changes += is_change
            self._progress += is_change or outcome not in self._seen
        self._seen.update((call, outcome))

    def _keys(self, index: int, kind: ToolKind) -> Iterator[tuple[Pattern, Hashable]]:
        """The ways in which a later call may repeat this one."""
        step, outcome = self._steps[index], self._outcomes[index]
        tool = step.agent, step.operator
        if kind is ToolKind.END and not step.failed:
            yield Pattern.HANDOFF, tool
            return
        if step.call_digest is not None:
            yield Pattern.IDENTICAL, (tool, step.call_digest, outcome)
        if step.failed:
            if outcome and known_category(step) != NOT_FOUND:  # Several ids may each be unknown.
                yield Pattern.SAME_ERROR, (tool, "failed", None, step.error_message)
        elif kind is ToolKind.READ and (
            outcome == _NOTHING or len(outcome or "") >= SHORTEST_PASSAGE
        ):
            yield Pattern.REWORDED, (tool, outcome)

    def _extend(self, index: int, pattern: Pattern, key: Hashable) -> Repeat | None:
        # Reading on does not mend an error; only a change may.
        progress = self._changes if self._steps[index].failed else self._progress
        series, callers = self._series.get(key), self._parsed.callers
        if (
            series is None
            or series.progress != progress
            or (pattern is Pattern.REWORDED and not self._rewords(index, series))
        ):
            self._series[key] = _Series(index, index, progress)
            return None
        if callers[index] is not None and callers[index] == callers[series.last]:
            return None  # The app retried, or one reply asked for these together.
        series.last, series.length = index, series.length + 1
        needed = _REWORDED_LENGTH if pattern is Pattern.REWORDED else LOOP_LENGTH
        if self._last_wait >= series.first and pattern is not Pattern.HANDOFF:
            needed = _POLLING_LENGTH
        if series.length < needed and pattern is not Pattern.IDENTICAL:
            return None
        is_proven = series.length >= needed and self._is_stuck(index, pattern)
        return Repeat(index, series.length, is_proven, pattern)

    def _is_stuck(self, index: int, pattern: Pattern) -> bool:
        step, caller = self._steps[index], self._parsed.callers[index]
        if step.failed and not self._parsed.run.ended and known_category(step) in OUTAGES:
            return False  # It may yet pass.
        if pattern is Pattern.HANDOFF:  # Without its messages, an agent may have worked unseen.
            return caller is not None and bool(self._steps[caller].tool_calls)
        if pattern is Pattern.SAME_ERROR:
            return self._last_success.get(step.operator, -1) < index
        outcome = self._outcomes[index]
        return outcome is not None and self._last_outcomes[_call(step)] == outcome

    def _rewords(self, index: int, series: _Series) -> bool:
        return any(self._is_rewording(index, before) for before in {series.last, series.first})

    def _is_rewording(self, index: int, before: int) -> bool:
        """One id, date or name in place of another makes another question."""
        new, old = self._parsed.texts[index].arguments, self._parsed.texts[before].arguments
        if not new & old or len(new & old) < _SHARED_WORDS * min(len(new), len(old)):
            return False
        if self._has_name(index, new - old) and self._has_name(before, old - new):
            return False
        return not _replaces_a_field(self._steps[index], self._steps[before])

    def _has_name(self, index: int, words: set[str]) -> bool:
        written = self._steps[index].input or ""
        return any(not word.isalpha() or word.capitalize() in written for word in words)


def _replaces_a_field(step: Step, before: Step) -> bool:
    """Whether one word, such as a user or a folder, was swapped while all else stayed."""
    try:
        new, old = json.loads(step.input or ""), json.loads(before.input or "")
    except (ValueError, RecursionError):
        return False
    if not isinstance(new, dict) or not isinstance(old, dict) or new.keys() != old.keys():
        return False
    changed = [key for key in new if new[key] != old[key]]
    return len(changed) == 1 and all(
        len(split_words(str(arguments[changed[0]]))) == 1 for arguments in (new, old)
    )


def _call(step: Step) -> Hashable:
    return step.agent, step.operator, step.call_digest


def call_outcome(parsed: ParsedRun, index: int) -> str | None:
    step, result = parsed.steps[index], parsed.results.get(index)
    if step.failed:
        return step.error_message and _REQUEST_ID.sub("", step.error_message)
    if result and result.kind is ResultKind.EMPTY:
        return _NOTHING
    return step.output and without_metadata(step.output)
