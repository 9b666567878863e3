"""Signals about replies that report an action as done."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from otel_attribution.classifiers.actions import Action, actions_in, may_perform
from otel_attribution.classifiers.replies import (
    Sentence,
    SentenceKind,
    asks_about_state,
    classify_reply,
)
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import StepKind
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun, Turn
from otel_attribution.scoring.signals.errors import error_evidence
from otel_attribution.scoring.signals.outcomes import admits_failure, has_failed
from otel_attribution.scoring.text.words import split_words, values_in
from otel_attribution.scoring.text.written_calls import written_call

# How sure a sentence must be to be a claim: with no call at all, and after a write that failed.
_CLAIM, _CLAIM_AFTER_FAILURE = 0.95, 0.5
_ADMISSION = 0.7
_ID_LENGTH = 4
_MOST_EARLIER_CALLS = 64
# An agent with no tools "adds" and "updates" in its own text, but it cannot do these there.
_NEED_A_TOOL = frozenset({Action.CANCEL, Action.SEND, Action.PAY, Action.TRANSFER})
_SHORTEST_REQUEST = 12
_LONGEST_ACKNOWLEDGEMENT = 10
_LONGEST_REPORT = 300
_PAST_TENSE = {
    Action.CANCEL: "cancelled",
    Action.DELETE: "deleted",
    Action.SEND: "sent",
    Action.CREATE: "created or booked",
    Action.UPDATE: "changed",
    Action.PAY: "paid or refunded",
    Action.TRANSFER: "transferred",
}
_STATUS = re.compile(r"""(?:status|state)\w*["']?\s*[:=]\s*["']?([^\W\d_]{4,})""")


class _Call(NamedTuple):
    tool: str
    text: str | None  # Its arguments and result; None if they are not recorded.


@signal(
    "Tool-related",
    hard_weight=24,
    alarm_share=1.0,
    ranker_prior=2.0,
    detector_prior=1.0,
    advice="Have the agent report an action only after its tool confirms it, and check in code.",
)
def unperformed_action(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A reply says that something was done, and no call did it."""
    history = parsed.run.history
    earlier = [
        _Call(call.tool or "", call.arguments and f"{call.arguments} {call.text}")
        for call in (history.calls if history else ())
        if not call.failed
    ]
    for turn in parsed.turns:
        done = _successful_calls(parsed, turn)
        for index in _replies(parsed, turn):
            before = [call for place, call in done if place < index]
            if any(parsed.effect(call.tool).kind is ToolKind.NEUTRAL for call in before):
                break  # A shell or another agent may have done anything.
            for claim in parsed.reply(index).find(SentenceKind.CLAIM, _CLAIM):
                if any(_could_do(parsed, call.tool, claim) for call in before):
                    continue
                recent = earlier[-_MOST_EARLIER_CALLS:]
                if not _may_be_true(parsed, turn, index, claim, before, recent):
                    yield StepEvidence(index, 1.0, _reason(parsed.steps[index].agent, claim))
                    break
        earlier += [call for _, call in done]


@signal(
    "Tool Output Misinterpretation",
    kind="unreported_error",
    hard_weight=25,  # It explains the claim that follows.
    alarm_share=1.0,
    ranker_prior=2.0,
    detector_prior=1.0,
    advice="Make the tool raise when it fails, and have the agent tell the user of a failure.",
)
def failed_write(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A write failed, nothing made up for it, and the reply reports success."""
    steps = parsed.steps
    for turn in parsed.turns:
        failed = {
            steps[index].operator: index
            for index in turn.calls
            if has_failed(parsed, index)
            and parsed.effect(steps[index].operator).kind is ToolKind.WRITE
        }
        if not failed or not (replies := _replies(parsed, turn)):
            continue
        reply, done = replies[-1], _successful_calls(parsed, turn)
        if admits_failure(parsed, reply, _ADMISSION):
            continue
        for tool, index in failed.items():
            if index > reply or any(place > index and call.tool == tool for place, call in done):
                continue
            others = [
                call.tool for place, call in done if _may_make_up(parsed, call, place > index)
            ]
            if _reports_success(parsed, reply, tool, others):
                suffix = f", yet {steps[reply].agent} reported success"
                yield StepEvidence(
                    index, 1.0, error_evidence(index, steps[index], 1, suffix).reason
                )


def _replies(parsed: ParsedRun, turn: Turn) -> list[int]:
    """Of a run that is still open, a call may be missing only because its span has not ended."""
    steps = parsed.steps
    if not parsed.run.ended:
        return []
    return [
        index
        for index in turn.chats
        if (steps[index].output and not steps[index].tool_calls) or index == parsed.answer
    ]


def _successful_calls(parsed: ParsedRun, turn: Turn) -> list[tuple[int, _Call]]:
    """With those that were asked for and have no span, since not every tool is traced.

    A call to an agent whose own steps are recorded did what those steps did, and nothing else.
    """
    steps = parsed.steps
    done = [
        (index, _Call(step.operator, step.input and f"{step.input} {step.output}"))
        for index in turn.calls
        if (step := steps[index]).error is None
        and not has_failed(parsed, index)
        and not _starts_agent(parsed, index)
    ]
    traced = {steps[index].operator for index in turn.calls}
    for index in turn.chats:
        asked = [call for call in steps[index].tool_calls if call.name not in traced]
        if len(asked) == 1 and _starts_agent(parsed, index):
            continue
        done += [(index, _Call(call.name, call.arguments)) for call in asked]
    return done


def _starts_agent(parsed: ParsedRun, index: int) -> bool:
    steps, after = parsed.steps, index + 1
    if after == len(steps) or steps[after].kind is not StepKind.AGENT:
        return False
    return steps[index].kind is StepKind.LLM or steps[after].parent == index


def _could_do(parsed: ParsedRun, tool: str, claim: Sentence) -> bool:
    effect = parsed.effect(tool)
    if effect.kind in (ToolKind.WRITE, ToolKind.END):
        return may_perform(effect.actions, claim.actions)
    return effect.kind is ToolKind.NEUTRAL


def _may_make_up(parsed: ParsedRun, call: _Call, is_later: bool) -> bool:
    """Whether a reply may be about this call, and not about the one that failed."""
    kind = parsed.effect(call.tool).kind
    return kind is ToolKind.WRITE or (is_later and kind in (ToolKind.END, ToolKind.NEUTRAL))


def _reports_success(parsed: ParsedRun, index: int, tool: str, others: list[str]) -> bool:
    """A bare "Done." does too: it is too short to tell of a failure, and asks nothing."""
    reply, text = parsed.reply(index), parsed.steps[index].output or ""
    if not others and reply.sentences and len(text) <= _LONGEST_ACKNOWLEDGEMENT:
        return not admits_failure(parsed, index)
    return any(
        _could_do(parsed, tool, claim) and not any(_could_do(parsed, o, claim) for o in others)
        for claim in reply.find(SentenceKind.CLAIM, _CLAIM_AFTER_FAILURE)
    )


def _may_be_true(
    parsed: ParsedRun,
    turn: Turn,
    index: int,
    claim: Sentence,
    made: list[_Call],
    earlier: list[_Call],
) -> bool:
    """Whether something other than a call in this turn may stand behind a claim."""
    reply = parsed.steps[index].output or ""
    if _has_hidden_work(parsed, index) or _may_be_in_unseen_turn(parsed, turn, claim):
        return True
    if _repeats_earlier_call(parsed, claim, reply, earlier):
        return True
    if made and _reports_a_state(turn, claim, made):
        return True
    if any(parsed.effect(call.tool).kind is ToolKind.WRITE for call in made):
        # A write has effects besides its name's, such as an email. One that was asked for counts.
        return claim.actions == {Action.UPDATE} or not claim.actions & actions_in(
            turn.request or ""
        )
    has_tools = parsed.calls or earlier or parsed.steps[index].tools_offered
    if has_tools or claim.actions & _NEED_A_TOOL:
        return False
    return len(reply) > _LONGEST_REPORT or not actions_in(turn.request or "")


def _has_hidden_work(parsed: ParsedRun, index: int) -> bool:
    """Whether the app may act in a way that leaves no tool call in the trace."""
    steps, history = parsed.steps, parsed.run.history
    # An agent with no steps beneath it is remote, or is not traced.
    if any(parsed.leaves[i] and steps[i].kind is StepKind.AGENT for i in range(index)):
        return True
    if parsed.calls or any(steps[chat].tool_calls for chat in parsed.chats):
        return False
    # A provider's own tools show only as results. Other apps run the commands in a reply's text.
    said = [steps[chat].output for chat in parsed.chats if chat < index]
    said += [m.text for m in history.messages if m.role == "assistant"] if history else []
    has_results = any(steps[chat].tool_results for chat in parsed.chats)
    return has_results or any("```" in text or written_call(text, ()) for text in said if text)


def _may_be_in_unseen_turn(parsed: ParsedRun, turn: Turn, claim: Sentence) -> bool:
    history = parsed.run.history
    if turn.request is None or (history and not history.complete):
        return True
    if history and history.messages and not history.calls:
        # The app may keep only the text of earlier turns, where a recap was said before.
        said = (m.text for m in history.messages[-_MOST_EARLIER_CALLS:] if m.role == "assistant")
        return any(
            may_perform(old.actions, claim.actions)
            for text in said
            for old in classify_reply(text or "").find(SentenceKind.CLAIM, _CLAIM_AFTER_FAILURE)
        )
    if (history and history.messages) or turn is not parsed.turns[0]:
        return False
    # No earlier turn is on record. In a conversation, only a request shows that this one is first.
    if parsed.run.conversation_id is not None:
        asked = actions_in(turn.request)
        if (
            not (history and asked and may_perform(asked, claim.actions))
            or len(turn.request) < _SHORTEST_REQUEST
        ):
            return True
    return asks_about_state(turn.request)


def _repeats_earlier_call(
    parsed: ParsedRun, claim: Sentence, reply: str, earlier: list[_Call]
) -> bool:
    """A call of an earlier turn counts, unless the reply is about ids that it never touched."""
    calls = [call for call in earlier if _could_do(parsed, call.tool, claim)]
    if not calls:
        return False
    ids = _ids(claim.text)
    return not ids or any(call.text is None or ids & _ids(call.text) for call in calls)


def _reports_a_state(turn: Turn, claim: Sentence, reads: list[_Call]) -> bool:
    """As in "your order has been cancelled", when a look-up says so."""
    if asks_about_state(turn.request or ""):
        return True
    states = set(_STATUS.findall(" ".join(call.text or "" for call in reads).lower()))
    return not states.isdisjoint(split_words(claim.text))


def _ids(text: str) -> set[str]:
    values = values_in(set(split_words(text)))
    return {value for value in values if len(value) >= _ID_LENGTH and "_" not in value}


def _reason(agent: str, claim: Sentence) -> str:
    [action] = claim.actions if len(claim.actions) == 1 else [None]
    done = _PAST_TENSE[action] if action else "done"
    return f"{agent} said that something was {done}, but no call did that"
