"""Signals about work that is repeated without progress."""

from collections import Counter
from collections.abc import Iterator

from otel_attribution.schemas.steps import ErrorKind, Step
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.text.tool_effects import is_read, is_write

# Two or three identical calls are a retry. Four that change nothing are a loop.
LOOP_LENGTH = 4
# Identical calls whose results change may be polling, so it takes more of them.
POLLING_LENGTH = 12
_RETRY_LENGTH = 2
_MIN_RESTATED_WORDS = 8
_RESTATED_SHARE = 0.8


@signal(
    "Resource Abuse",
    kind="repetition",
    hard_weight=30,  # A loop explains a later crash.
    alarm_share=1.0,
    ranker_prior=1.0,
    detector_prior=0.5,
    advice="Tell the agent what to do when a call brings nothing new, and cap repeats.",
)
def repeat(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A call that was already made, with the same arguments.

    A new call that may change something starts the count afresh for all but writes: looking again
    after a change is progress.
    """
    made = [(index, step) for index, step in _made_calls(parsed) if step.call_digest is not None]
    if len({step.call_digest for _, step in made}) == len(made):  # As in most runs.
        return
    calls: Counter[object] = Counter()
    results: Counter[object] = Counter()
    changes: set[object] = set()
    for index, step in made:
        call = (step.agent, step.operator, step.call_digest)
        if not is_read(step.operator):
            changes.add(call)
        key = call if is_write(step.operator) else (call, len(changes))
        calls[key] += 1
        results[key, step.output] += 1
        length = max(results[key, step.output], calls[key] * LOOP_LENGTH / POLLING_LENGTH)
        if length > 1:
            reason = f"{_ordinal(calls[key])} identical call to {step.operator}"
            yield StepEvidence(index, min(1.0, (length - 1) / (LOOP_LENGTH - 1)), reason)


@signal(
    "Resource Abuse",
    kind="repetition",
    alarm_share=3.0,
    ranker_prior=1.0,
    advice="Cap the calls to one tool in a row, and tell the agent when to stop.",
)
def streak(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """With arguments unrecorded, a loop shows only as one tool called turn after turn."""
    last: dict[str, tuple[str, int | None, int]] = {}
    for index, step in _made_calls(parsed):
        tool, asker, count = last.get(step.agent, ("", None, 0))
        caller = parsed.callers[index]
        # Calls that one reply asked for together are one turn.
        is_next_turn = caller is None or caller != asker
        count = count + is_next_turn if tool == step.operator else 1
        last[step.agent] = step.operator, caller, count
        if step.call_digest is None and is_next_turn and count > _RETRY_LENGTH:
            reason = f"{_ordinal(count)} call in a row to {step.operator}"
            yield StepEvidence(index, 1 - _RETRY_LENGTH / count, reason)


@signal(
    "Resource Abuse",
    kind="repetition",
    advice="Give the agents a condition for stopping, and cap their turns.",
)
def restatement(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A reply that says what the same agent said last time."""
    last: dict[str, set[str]] = {}
    for index in parsed.chats:
        step, text = parsed.steps[index], parsed.texts[index]
        if len(text.said) >= _MIN_RESTATED_WORDS:
            before = last.get(step.agent, set())
            share = len(text.said & before) / max(len(text.said), len(before))
            if share >= _RESTATED_SHARE:
                yield StepEvidence(index, share, f"{step.agent} repeated its last reply")
            last[step.agent] = text.said


def _ordinal(number: int) -> str:
    teen = 11 <= number % 100 <= 13
    return f"{number}{'th' if teen else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _made_calls(parsed: ParsedRun) -> list[tuple[int, Step]]:
    """Without those that only wait for approval."""
    steps, waiting = parsed.steps, ErrorKind.PAUSE
    return [(index, steps[index]) for index in parsed.calls if steps[index].error is not waiting]
