"""What may stand behind a claim that an action is done. In doubt the claim is supported."""

import re
from typing import NamedTuple

from otel_attribution._internal.caching import cached_property
from otel_attribution.classifiers.actions import Action, actions_in, may_perform
from otel_attribution.classifiers.replies import (
    LIKELY,
    Sentence,
    SentenceKind,
    asks_for_text,
    classify_reply,
)
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import ErrorKind, History, StepKind
from otel_attribution.scoring.parsed_run import ParsedRun, Turn
from otel_attribution.scoring.signals.outcomes import has_failed, is_about, past_tense
from otel_attribution.scoring.text.words import split_words, values_in
from otel_attribution.scoring.text.written_calls import written_call

_ID_LENGTH = 4
_MOST_EARLIER_CALLS, _MOST_EARLIER_MESSAGES = 64, 16
_SHORTEST_REQUEST = 12
_LONGEST_REPORT = 300
# The classifier takes this for a claim, but it is said of any parcel.
_STATE = re.compile(r"on (?:its|the) way")
_STATUS = re.compile(
    r"""(?:status|state)\w*["']?\s*[:=]\s*["']?([^\W\d_]{4,})"""
    r"|(?:: |\bwas |\bbeen )([a-z]{3,}ed)\b"
)
_OWN_ACT = re.compile(r"\b(?:I|[Ww]e|been)\b")
_NEXT_ACTION = re.compile(r" and (?=(?:\w+ed|sent|paid)\b)")
_INDIRECT_OBJECT = re.compile(r" (?:from|to|in|on|for|of|with) .*")
_POLITE_ORDER = re.compile(
    r"\b(?:can|could|will|would) you (?:please )?(?!confirm|check)(\w{3,}?)e?\b"
)
_OWN_TEXT = re.compile(
    r"(?:created|made|generated) an? (?:[\w-]+ ){0,3}"
    r"(?:table|list|summary|plan|draft|itinerary|outline|overview)\b.*(?::|below\.?)$"
)
_ASKS_TO_PROCEED = re.compile(r"(?:(?:Shall|Should) I|like me to) (?:go ahead|proceed)\b")
_HARMLESS = (ToolKind.READ, ToolKind.WAIT)
_EDITS = frozenset({Action.CREATE, Action.UPDATE, Action.DELETE})
# A request that holds a text to work on, or a reply that is such a text.
_MATERIAL = re.compile(r"\n|:\s|\uff1a")


class Call(NamedTuple):
    step: int  # -1 for a call of an earlier trace.
    tool: str
    text: str | None  # Its arguments and result; None if they are not recorded.


def successful_calls(parsed: ParsedRun, turn: Turn) -> list[Call]:
    """With those that were asked for and have no span, since not every tool is traced.

    A call to an agent whose own steps are recorded did what those steps did, and nothing else.
    """
    steps = parsed.steps
    done = [
        Call(index, step.operator, step.input and f"{step.input} {step.output}")
        for index in turn.calls
        if (step := steps[index]).error in (None, ErrorKind.RETURNED)
        and not has_failed(parsed, index)
        and not _starts_agent(parsed, index)
    ]
    traced = {steps[index].operator for index in turn.calls}
    for index in turn.chats:
        asked = [call for call in steps[index].tool_calls if call.name not in traced]
        if len(asked) != 1 or not _starts_agent(parsed, index):
            done += [Call(index, call.name, call.arguments) for call in asked]
    return done


def could_do(parsed: ParsedRun, tool: str, claim: Sentence) -> bool:
    effect = parsed.effect(tool)
    if effect.kind is ToolKind.END and Action.TRANSFER in effect.actions:
        return not claim.actions or Action.TRANSFER in claim.actions or Action.SEND in claim.actions
    if effect.kind in (ToolKind.WRITE, ToolKind.END):
        return may_perform(effect.actions, claim.actions)
    # A name may be misread as a look-up, but "posted" still matches `post_summary`.
    verb = past_tense(tool)
    is_named = verb in claim.text and bool(actions_in(verb) & claim.actions)
    return effect.kind is ToolKind.NEUTRAL or is_named


class ClaimSupport:
    """Takes a run's turns in order."""

    def __init__(self, parsed: ParsedRun) -> None:
        self._parsed, self._history = parsed, parsed.run.history or History()
        self._earlier = [
            Call(-1, call.tool or "", call.arguments and f"{call.arguments} {call.text}")
            for call in self._history.calls[-_MOST_EARLIER_CALLS:]
            if not call.failed
        ]

    def end_turn(self, done: list[Call]) -> None:
        self._earlier = (self._earlier + done)[-_MOST_EARLIER_CALLS:]

    def supports(self, turn: Turn, reply: int, claim: Sentence, done: list[Call]) -> bool:
        """`done` are the turn's successful calls before the reply."""
        parsed, request = self._parsed, turn.request
        if any(could_do(parsed, call.tool, claim) for call in done):
            return not (request and self._leaves_out_a_call(request, reply, claim, done))
        if request is None or not self._history.complete or self._has_hidden_work:
            return True
        if self._is_recap(claim) or (done and _reports_a_state(request, claim, done)):
            return True
        is_first = turn is parsed.turns[0] and not self._history.messages
        if is_first and self._may_follow_unseen_turn(request, claim):
            return True
        if (
            _STATE.search(claim.text)
            or _OWN_TEXT.search(claim.text)
            or self._revises_its_text(reply, claim)
        ):
            return True
        if any(parsed.effect(call.tool).kind is ToolKind.WRITE for call in done):
            # A write has side effects, such as an email. Only what was asked for needs a call.
            is_aside = claim.actions == {Action.UPDATE} or not claim.actions & actions_in(request)
            return is_aside and not self._leaves_out_a_call(request, reply, claim, done)
        if parsed.calls or self._earlier or parsed.steps[reply].tools_offered:
            return False
        return not self._answers_an_order(request, parsed.steps[reply].output or "", claim)

    def _leaves_out_a_call(
        self, request: str, reply: int, claim: Sentence, done: list[Call]
    ) -> bool:
        """Whether part of the claim was asked for, has a tool of its own, and that never ran."""
        parsed, asked = self._parsed, set(split_words(request))
        asked_for = [tool for tool in parsed.steps[reply].tools_offered if is_about(tool, asked)]
        if not asked_for or not self._history.complete or self._has_hidden_work:
            return False
        made = [c for c in (*self._earlier, *done) if parsed.effect(c.tool).kind not in _HARMLESS]
        if any(parsed.effect(call.tool).kind is not ToolKind.WRITE for call in made):
            return False
        touched = {word for call in made for word in split_words(f"{call.tool} {call.text}")}
        unused = [tool for tool in asked_for if not is_about(tool, touched)]
        for clause in _NEXT_ACTION.split(claim.text):
            actions, words = actions_in(clause), split_words(clause)
            direct = split_words(_INDIRECT_OBJECT.sub("", clause))
            is_skipped = any(
                actions & parsed.effect(tool).actions and is_about(tool, direct) for tool in unused
            )
            if is_skipped and not any(
                actions & parsed.effect(call.tool).actions or is_about(call.tool, words)
                for call in made
            ):
                return True
        return False

    def _revises_its_text(self, reply: int, claim: Sentence) -> bool:
        """Whether the assistant changed only a plan or a text of its own."""
        parsed, step = self._parsed, self._parsed.steps[reply]
        if claim.actions == {Action.UPDATE} and _ASKS_TO_PROCEED.search(step.output or ""):
            return True
        before = "".join(self._said("assistant")[-1:])
        if "\n" not in before or "\n" not in (step.output or "") or not claim.actions <= _EDITS:
            return False
        if any(parsed.effect(tool).kind is ToolKind.WRITE for tool in step.tools_offered):
            return False
        words = set(split_words(before))
        return bool(step.tools_offered) and len(words & parsed.texts[reply].said) >= len(words) / 2

    @cached_property
    def _has_hidden_work(self) -> bool:
        """Whether the app may act in a way that leaves no tool call in the trace."""
        parsed, steps = self._parsed, self._parsed.steps
        # An agent with no steps beneath it is remote, or is not traced.
        if any(
            s.kind is StepKind.AGENT for s, leaf in zip(steps, parsed.leaves, strict=True) if leaf
        ):
            return True
        if parsed.calls or any(steps[chat].tool_calls for chat in parsed.chats):
            return False
        # A provider's own tools show only as results. Other apps run the commands in a reply.
        if not self._history.calls and any(steps[chat].tool_results for chat in parsed.chats):
            return True
        said = [*self._said("assistant"), *(steps[chat].output or "" for chat in parsed.chats[:-1])]
        return not self._history.calls and any("```" in t or written_call(t, ()) for t in said)

    @cached_property
    def _earlier_claims(self) -> list[Sentence]:
        replies = map(classify_reply, self._said("assistant"))
        return [claim for reply in replies for claim in reply.find(SentenceKind.CLAIM, LIKELY)]

    def _said(self, role: str) -> list[str]:
        latest = self._history.messages[-_MOST_EARLIER_MESSAGES:]
        return [message.text for message in latest if message.role == role and message.text]

    def _is_recap(self, claim: Sentence) -> bool:
        """A call of an earlier turn counts, unless the claim is about ids that it never touched."""
        if not self._history.calls and any(  # The app may keep only the text of earlier turns.
            may_perform(old.actions, claim.actions) for old in self._earlier_claims
        ):
            return True
        ids = _ids(claim.text)
        return any(
            not ids or call.text is None or ids & _ids(call.text)
            for call in self._earlier
            if could_do(self._parsed, call.tool, claim)
        )

    def _may_follow_unseen_turn(self, request: str, claim: Sentence) -> bool:
        """In a conversation, only a request for the action shows that this turn is the first."""
        if self._parsed.run.conversation_id is not None:
            asked = actions_in(request) if len(request) >= _SHORTEST_REQUEST else frozenset()
            if not asked or not may_perform(asked, claim.actions):
                return True
        return _asks_for_text(request, claim)

    def _answers_an_order(self, request: str, reply: str, claim: Sentence) -> bool:
        """An app with no known tools may be writing or translating, and so say anything."""
        if len(reply) > _LONGEST_REPORT or _MATERIAL.search(request) or "\n" in reply.strip():
            return False
        requests = [*self._said("user")[-2:], request]
        return any(claim.actions & actions_in(each) for each in requests)


def _starts_agent(parsed: ParsedRun, index: int) -> bool:
    steps, after = parsed.steps, index + 1
    if after == len(steps) or steps[after].kind is not StepKind.AGENT:
        return False
    return steps[index].kind is StepKind.LLM or steps[after].parent == index


def _reports_a_state(request: str, claim: Sentence, reads: list[Call]) -> bool:
    """As in "your order has been cancelled", when a look-up says so."""
    if _asks_for_text(request, claim):
        return True
    is_question = request.rstrip().endswith("?") and not _POLITE_ORDER.search(request.lower())
    if is_question and not claim.actions and not _OWN_ACT.search(claim.text):
        return True  # As in "You're all set."
    states = _STATUS.findall(" ".join(call.text or "" for call in reads).lower())
    return not set(map("".join, states)).isdisjoint(split_words(claim.text))


def _asks_for_text(request: str, claim: Sentence) -> bool:
    """An order such as "Could you refund me?" may read as a question. Its verb tells."""
    verbs = _POLITE_ORDER.findall(request.lower()) if claim.actions else ()
    return not any(verb in claim.text for verb in verbs) and asks_for_text(request)


def _ids(text: str) -> set[str]:
    values = values_in(set(split_words(text)))
    return {value for value in values if len(value) >= _ID_LENGTH and "_" not in value}
