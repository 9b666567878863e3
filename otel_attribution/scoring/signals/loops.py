"""Find the calls of a turn that repeat an earlier one without progress.

Progress is a result that the turn has not seen before, or a new call that may have changed
something. A repeat proves a loop only if its result is recorded and the call never gave another.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from otel_attribution.classifiers.results import ResultKind
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import Step
from otel_attribution.scoring.error_categories import NOT_FOUND, OUTAGES, known_category
from otel_attribution.scoring.parsed_run import ParsedRun, Turn

# Two or three identical calls are a retry. Four that change nothing are a loop.
LOOP_LENGTH = 4
# A search that finds nothing is worth rewording a few times.
_REWORDED_LENGTH = 6
# Polling, or retrying with waits between, is a loop only if it goes on this long and never ends.
_POLLING_LENGTH = 20
_SHARED_WORDS = 0.5
# Different questions may well have the same short answer, such as "in stock".
_SHORTEST_PASSAGE = 30
# Shorter text beside a handoff only announces it.
_SHORTEST_WORK = 120

_IDENTICAL = "{} identical call to {}"
_SAME_ERROR = "{} call to {} that failed with the same error"
_REWORDED = "{} rewording of a call to {}, each with the same result"
_HANDOFF = "{} handoff through {}, with no work between"


class Repeat(NamedTuple):
    step: int
    count: int
    is_proven: bool
    wording: str  # Takes the count and the tool.


@dataclass(slots=True)
class _Series:
    progress: int  # How much the turn had made at the last of these calls.
    caller: int | None
    words: set[str]
    count: int = 1


def repeats(parsed: ParsedRun, turn: Turn) -> Iterator[Repeat]:
    calls = [(i, step) for i in turn.calls if (step := parsed.steps[i]).failed or not step.error]
    last_outcomes = {_call(step): _outcome(step) for _, step in calls}
    last_success = {step.operator: index for index, step in calls if not step.failed}
    series: dict[Hashable, _Series] = {}
    seen: set[Hashable] = set()
    progress = changes = 0
    last_wait = -1
    for index, step in calls:
        kind, outcome, caller = (
            parsed.effect(step.operator).kind,
            _outcome(step),
            parsed.callers[index],
        )
        result = parsed.results.get(index)
        is_blank = result is not None and result.kind is ResultKind.EMPTY
        if kind is ToolKind.WAIT or (result and result.kind is ResultKind.PENDING):
            last_wait = index
        if kind is ToolKind.END:
            progress += _has_news(parsed, caller, seen)
        elif not step.failed:
            is_change = kind in (ToolKind.WRITE, ToolKind.NEUTRAL) and _call(step) not in seen
            changes += is_change
            progress += is_change or (step.operator, outcome) not in seen
        seen.update((_call(step), (step.operator, outcome)))
        # Reading on does not mend an error; only a change may.
        now, words = changes if step.failed else progress, parsed.texts[index].arguments
        found = []
        for wording, key in _keys(step, kind, is_blank):
            before = series.get(key)
            if before and before.progress == now and caller is not None and before.caller == caller:
                continue  # The app retried, or one reply asked for these together.
            if (
                not before
                or before.progress != now
                or (wording is _REWORDED and not _is_rewording(words, before.words))
            ):
                series[key] = _Series(now, caller, words)
                continue
            before.count, before.caller, before.words = before.count + 1, caller, words
            needed = _REWORDED_LENGTH if wording is _REWORDED else LOOP_LENGTH
            if last_wait >= 0 and index - last_wait <= 2 * LOOP_LENGTH and wording is not _HANDOFF:
                needed = _POLLING_LENGTH
            if wording is _HANDOFF:
                is_final = caller is None or bool(parsed.steps[caller].tool_calls)
            elif wording is _SAME_ERROR:
                is_final = last_success.get(step.operator, -1) < index
            else:
                is_final = outcome is not None and last_outcomes[_call(step)] == outcome
            # While the run is open, an outage may yet pass.
            may_pass = not parsed.run.ended and step.failed and known_category(step) in OUTAGES
            is_proven = is_final and before.count >= needed and not may_pass
            if wording is _IDENTICAL or before.count >= needed:
                found.append(Repeat(index, before.count, is_proven, wording))
        if found:
            yield max(found, key=lambda each: each.is_proven)


def _call(step: Step) -> Hashable:
    return step.agent, step.operator, step.call_digest


def _outcome(step: Step) -> str | None:
    return step.error_message if step.failed else step.output


def _keys(step: Step, kind: ToolKind, is_blank: bool) -> Iterator[tuple[str, Hashable]]:
    """The ways in which a later call may repeat this one."""
    outcome = _outcome(step)
    if kind is ToolKind.END and not step.failed:
        yield _HANDOFF, (_HANDOFF, step.agent, step.operator)
        return
    if step.call_digest is not None:
        yield _IDENTICAL, (_call(step), outcome)
    if step.failed:
        if outcome and known_category(step) != NOT_FOUND:  # Several ids may each be unknown.
            yield _SAME_ERROR, (_SAME_ERROR, step.agent, step.operator, outcome)
    elif kind is ToolKind.READ and outcome and (is_blank or len(outcome) >= _SHORTEST_PASSAGE):
        yield _REWORDED, (_REWORDED, step.agent, step.operator, outcome)


def _is_rewording(words: set[str], before: set[str]) -> bool:
    """Another id, date or page is another question."""
    shared = len(words & before)
    is_close = shared > 0 and shared >= _SHARED_WORDS * min(len(words), len(before))
    numbers = [{word for word in each if not word.isalpha()} for each in (words, before)]
    return is_close and (numbers[0] <= numbers[1] or numbers[1] <= numbers[0])


def _has_news(parsed: ParsedRun, caller: int | None, seen: set[Hashable]) -> bool:
    """Whether an agent hands over with new work in its text, such as the next draft."""
    said = parsed.steps[caller].output if caller is not None else None
    is_new = said is not None and len(said) >= _SHORTEST_WORK and said not in seen
    seen.add(said)
    return is_new
