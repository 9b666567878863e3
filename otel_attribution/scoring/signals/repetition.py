"""Signals about work that is repeated without progress."""

from collections import Counter
from collections.abc import Iterator

from otel_attribution.classifiers.actions import Action
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import ErrorKind, Step, StepKind
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun, is_call
from otel_attribution.scoring.signals.loops import LOOP_LENGTH, repeats
from otel_attribution.scoring.signals.outcomes import admits_failure, has_failed, is_likely_refused

_UNPROVEN = 0.9  # The most for a repeat that may be polling, or whose result is not recorded.
_ADDITIONS = frozenset({Action.CREATE, Action.SEND, Action.PAY})
_LONGEST_CONFIRMATION = 400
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
    advice="Check that the model sees the result, tell it what to do next, and cap repeats.",
)
def repeat(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A call that is made again, with nothing gained since the last time."""
    for turn in parsed.turns:
        if len(turn.calls) < _RETRY_LENGTH:
            continue
        for each in repeats(parsed, turn):
            value = min((each.length - 1) / (LOOP_LENGTH - 1), 1.0 if each.is_proven else _UNPROVEN)
            tool = parsed.steps[each.step].operator
            yield StepEvidence(
                each.step, value, each.pattern.value.format(_ordinal(each.length), tool)
            )


@signal(
    "Resource Abuse",
    hard_weight=21,
    alarm_share=1.0,
    ranker_prior=1.0,
    detector_prior=0.5,
    advice="Give the write an idempotency key, and make its result say plainly that it is done.",
)
def duplicate_write(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The same write twice in one turn, with no sign of failure and no other change between."""
    for turn in parsed.turns:
        done: set[tuple[str, int | None] | None] = set()
        update = None
        for index in turn.calls:
            step = parsed.steps[index]
            effect, call = parsed.effect(step.operator), (step.operator, step.call_digest)
            if effect.kind in (ToolKind.READ, ToolKind.WAIT) or not parsed.leaves[index]:
                # To set the same value again after other work, as in a to-do list, does no harm.
                done.discard(update)
                continue
            if step.error or has_failed(parsed, index) or is_likely_refused(parsed, index):
                continue
            is_write = effect.kind is ToolKind.WRITE and bool(parsed.texts[index].arguments)
            if is_write and call in done:
                reason = f"{step.operator} ran twice with the same arguments, and no error was seen"
                # Setting a value twice leaves it as it was, which a record in the result shows.
                is_harmless = call == update and (step.output or "").startswith("{")
                is_unproven = is_harmless or _was_taken_as_refusal(parsed, index)
                yield StepEvidence(index, _UNPROVEN if is_unproven else 1.0, reason)
            elif not effect.actions & _ADDITIONS:
                done.clear()  # It may have undone an earlier write.
            if is_write and step.call_digest is not None and _is_confirmation(step.output):
                done.add(call)
                update = call if effect.actions == {Action.UPDATE} else None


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


@signal(
    "Resource Abuse",
    kind="repetition",
    hard_weight=29,
    alarm_share=1.0,
    ranker_prior=1.0,
    detector_prior=0.5,
    advice="Check what the repeated message asks for, such as a format, and cap the turns.",
)
def reply_loop(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """An agent gives the same reply to the same message, again and again, and calls no tool."""
    counts: Counter[tuple[str, str | None, str]] = Counter()
    for index, step in enumerate(parsed.steps if len(parsed.chats) >= LOOP_LENGTH else ()):
        if is_call(step):
            counts.clear()
        elif step.kind is StepKind.LLM and step.output and not step.tool_calls:
            counts[key := (step.agent, step.input, step.output)] += 1
            # The same prompt sent several times by one agent alone is sampling, as for a vote.
            if counts[key] == LOOP_LENGTH and any(other[:2] != key[:2] for other in counts):
                why = "and the same response kept coming back" if step.input else "with no progress"
                reason = f"{step.agent} gave the same reply {LOOP_LENGTH} times, {why}"
                yield StepEvidence(index, 1.0, reason)


def _was_taken_as_refusal(parsed: ParsedRun, index: int) -> bool:
    """Whether an earlier call got this result too, and the agent read either as a failure."""
    steps, step = parsed.steps, parsed.steps[index]
    call = step.operator, step.call_digest, step.output
    alike = [i for i in parsed.calls if ((s := steps[i]).operator, s.call_digest, s.output) == call]
    readers = (next((chat for chat in parsed.chats if chat > i), None) for i in (alike[0], index))
    return alike[0] < index and any(i is not None and admits_failure(parsed, i) for i in readers)


def _is_confirmation(result: str | None) -> bool:
    """Long prose may explain why nothing was done."""
    return result is not None and (len(result) <= _LONGEST_CONFIRMATION or result[0] in "{[")


def _ordinal(number: int) -> str:
    teen = 11 <= number % 100 <= 13
    return f"{number}{'th' if teen else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _made_calls(parsed: ParsedRun) -> list[tuple[int, Step]]:
    """Without those that only wait for approval."""
    steps, waiting = parsed.steps, ErrorKind.PAUSE
    return [(index, steps[index]) for index in parsed.calls if steps[index].error is not waiting]
