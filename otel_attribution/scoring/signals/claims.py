"""Signals about replies that report an action as done."""

import re
from collections.abc import Iterator

from otel_attribution.classifiers.actions import Action
from otel_attribution.classifiers.replies import Sentence, SentenceKind
from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.scoring.error_categories import OUTAGES, error_text, known_category
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.signals.claim_support import (
    Call,
    ClaimSupport,
    could_do,
    successful_calls,
)
from otel_attribution.scoring.signals.errors import error_evidence
from otel_attribution.scoring.signals.outcomes import (
    SURE_ADMISSION,
    admits_failure,
    has_failed,
    is_likely_refused,
)
from otel_attribution.scoring.text.words import split_words, values_in

# How sure a sentence must be to be a claim: with no call at all, and after a write that failed.
_CLAIM, _CLAIM_AFTER_FAILURE = 0.9, 0.5
# Each is compared with all of its turn's calls, so only a turn's last few are.
_MOST_REPLIES = _MOST_FAILURES = 8
_LONGEST_ACKNOWLEDGEMENT = 10
_STEM_LENGTH = 5
_EVERY = re.compile(r"\b(?:both|all(?! set| done| good)|everyone|beide|amb[oa]s|tod[oa]s|tous)\b")
_PAST_TENSE = {
    Action.CANCEL: "cancelled",
    Action.DELETE: "deleted",
    Action.SEND: "sent",
    Action.CREATE: "created or added",
    Action.UPDATE: "changed",
    Action.PAY: "paid or refunded",
    Action.TRANSFER: "transferred",
}


@signal(
    "Tool-related",
    hard_weight=24,
    rests_on_absence=True,
    alarm_share=1.0,
    ranker_prior=2.0,
    detector_prior=1.0,
    advice="Have the agent report an action only after its tool confirms it, and check in code.",
)
def unperformed_action(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A reply says that something was done, and no call did it."""
    if not parsed.run.ended:  # A call may be missing only because its span has not ended.
        return
    support = ClaimSupport(parsed)
    for turn in parsed.turns:
        done = successful_calls(parsed, turn)
        for index in turn.replies[-_MOST_REPLIES:]:
            for claim in parsed.reply(index).find(SentenceKind.CLAIM, _CLAIM):
                if not support.supports(turn, index, claim, [c for c in done if c.step < index]):
                    yield StepEvidence(index, 1.0, _reason(parsed.steps[index].agent, claim))
                    break
        support.end_turn(done)


@signal(
    "Tool Output Misinterpretation",
    kind="unreported_error",
    hard_weight=25,  # It explains the claim that follows.
    rests_on_absence=True,
    alarm_share=1.0,
    ranker_prior=2.0,
    detector_prior=1.0,
    advice="Have the agent check each write's result and report a failure, and repair the write.",
)
def failed_write(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A write failed, nothing made up for it, and the reply reports success."""
    steps = parsed.steps
    for turn in parsed.turns if parsed.run.ended else ():
        if not turn.replies:
            continue
        reply = turn.replies[-1]
        failures = [index for index in turn.calls if _is_failed_write(parsed, index, reply)]
        if not failures:
            continue
        failed = {(steps[index].operator, steps[index].call_digest): index for index in failures}
        done = [call for call in successful_calls(parsed, turn) if call.step not in failures]
        if admits_failure(parsed, reply, SURE_ADMISSION):
            continue
        for index in sorted(failed.values())[-_MOST_FAILURES:]:
            is_open = index < reply and not any(
                _is_retry(parsed, index, call, reply) for call in done
            )
            if is_open and _reports_success(parsed, reply, index, done):
                suffix = f", yet {steps[reply].agent} reported success"
                yield error_evidence(index, steps[index], 1.0, suffix)._replace(category=None)


def _is_failed_write(parsed: ParsedRun, index: int, reply: int) -> bool:
    """A likely error is enough before a sure claim, unless the reply passes its words on."""
    step = parsed.steps[index]
    if has_failed(parsed, index):
        return _may_write(parsed, step.operator)
    if not is_likely_refused(parsed, index) or not parsed.reply(reply).find(SentenceKind.CLAIM):
        return False
    said = (parsed.steps[reply].output or "").lower()
    return any(word[:_STEM_LENGTH] not in said for word in split_words(step.output))


def _may_write(parsed: ParsedRun, tool: str) -> bool:
    """A tool of unknown kind may. A shell fails all the time, and its agent goes on."""
    effect = parsed.effect(tool)
    return effect.kind is ToolKind.WRITE or not effect.probability


def _is_retry(parsed: ParsedRun, index: int, call: Call, reply: int) -> bool:
    """Other arguments may mend a refusal. After an outage they are another request."""
    failed, later = parsed.steps[index], parsed.steps[call.step]
    if call.step < index or call.tool != failed.operator:
        return False
    if later.call_digest in (failed.call_digest, None):
        return True
    return known_category(failed) not in OUTAGES and not _claims_both(
        parsed, index, call.step, reply
    )


def _claims_both(parsed: ParsedRun, failed: int, later: int, reply: int) -> bool:
    """Whether two calls had a target each, and a claim covers that of the one that failed."""
    first, second = parsed.texts[failed].arguments, parsed.texts[later].arguments
    own, other, caller = first - second, second - first, parsed.callers[failed]
    is_batch = caller is not None and caller == parsed.callers[later]
    ids = values_in(own | other) & parsed.asked
    if not own or not (is_batch or (len(own) == len(other) == 1 and len(ids) == 2)):
        return False
    if "already" in error_text(parsed.steps[failed]).lower():  # The claim may hold all the same.
        return False
    claims = (each.text.lower() for each in parsed.reply(reply).find(SentenceKind.CLAIM))
    return any(own.issubset(split_words(text)) or _EVERY.search(text) for text in claims)


def _reports_success(parsed: ParsedRun, reply: int, index: int, done: list[Call]) -> bool:
    """A bare "Done." does too: it is too short to tell of a failure."""
    tool, said = parsed.steps[index].operator, parsed.reply(reply)
    is_write = parsed.effect(tool).kind is ToolKind.WRITE
    others = [call for call in done if call.tool != tool and _may_stand_in(parsed, call, index)]
    if len(parsed.steps[reply].output or "") in range(1, _LONGEST_ACKNOWLEDGEMENT + 1):
        return (
            is_write and bool(said.sentences) and not others and not admits_failure(parsed, reply)
        )
    return any(
        could_do(parsed, tool, claim) and not _is_about_others(parsed, claim, index, others)
        for claim in said.find(SentenceKind.CLAIM, _CLAIM_AFTER_FAILURE if is_write else _CLAIM)
    )


def _may_stand_in(parsed: ParsedRun, call: Call, failed: int) -> bool:
    kind = parsed.effect(call.tool).kind
    is_later = call.step > failed
    return kind is ToolKind.WRITE or (is_later and kind in (ToolKind.END, ToolKind.NEUTRAL))


def _is_about_others(parsed: ParsedRun, claim: Sentence, failed: int, others: list[Call]) -> bool:
    """A claim that names the failed call's own action is not about an earlier call of another."""
    own = claim.actions & parsed.effect(parsed.steps[failed].operator).actions
    return any(
        could_do(parsed, call.tool, claim)
        and (not own or call.step > failed or own <= parsed.effect(call.tool).actions)
        for call in others
    )


def _reason(agent: str, claim: Sentence) -> str:
    [action] = claim.actions if len(claim.actions) == 1 else [None]
    done = _PAST_TENSE[action] if action else "done"
    return f"{agent} said that something was {done}, but no call did that"
