"""Signals on the model call whose request failed. An outage or a tool's bug is not its fault."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.error_categories import NOT_FOUND, OUTAGES, error_text, known_category
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.signals.errors import exception_type, takes_code

# Where code begins in a reply.
CODE = re.compile(r"```|<code>")

Fault = Literal["malformed", "code", "refused"]

_FORMATTING = "Formatting Errors"
# A tool prints this when a program that it ran has failed. Its own errors are raised, or are short.
_TRACEBACK = re.compile(r'Traceback \(most recent|File ".*", line \d')
_LONGEST_REFUSAL = 1000
_LATER = 0.5
# A program that a tool ran may be a test that was meant to fail.
_RUN_BY_TOOL = 0.4


class FailedRequest(NamedTuple):
    caller: int
    failed: int  # The step with the error.
    fault: Fault


@signal(
    _FORMATTING,
    is_symptom=False,
    ranker_prior=3.5,
    advice="Show the model the exact form that is expected, with an example of a valid request.",
)
def malformed_request(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """Arguments that a tool could not read, or a reply that its agent could not parse."""
    for caller, step, value in _with_fault(parsed, "malformed"):
        if step.kind is StepKind.WORKFLOW:
            reason = "gave a reply that its agent could not parse"
        else:
            reason = f"gave {step.operator} arguments that it rejected"
        yield StepEvidence(caller, value, reason + _error_type(step))


@signal(
    _FORMATTING,
    is_symptom=False,
    ranker_prior=3.5,
    advice="Tell the model which functions and libraries it may use, and what they return.",
)
def failing_code(parsed: ParsedRun) -> Iterator[StepEvidence]:
    for caller, step, value in _with_fault(parsed, "code"):
        share = 1.0 if step.kind is StepKind.WORKFLOW else _RUN_BY_TOOL
        yield StepEvidence(caller, share * value, f"ran code that failed{_error_type(step)}")


@signal(
    "Tool Selection Errors",
    is_symptom=False,
    ranker_prior=2.0,
    advice="Have the agent check what a call needs first, and say so in the tool's description.",
)
def failing_request(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A well-formed call that its tool turned down."""
    for caller, step, value in _with_fault(parsed, "refused"):
        if known_category(step) == NOT_FOUND:
            reason = f"asked {step.operator} for something that it could not find"
            yield StepEvidence(caller, value, reason, NOT_FOUND)
        else:
            yield StepEvidence(caller, value, f"sent {step.operator} a request that it refused")


def failed_requests(parsed: ParsedRun) -> Iterator[FailedRequest]:
    if not parsed.errors:
        return
    steps = parsed.steps
    last_chat_under = {steps[index].parent: index for index in parsed.chats}
    for index in parsed.errors:
        step, caller = steps[index], parsed.callers[index]
        if not error_text(step) or known_category(step) in OUTAGES:
            continue
        if caller is not None and (fault := _fault_in_call(parsed, step)):
            yield FailedRequest(caller, index, fault)
        # An agent that runs the model's code, or parses its reply, fails in a span around the call.
        elif index and step.kind is StepKind.WORKFLOW and index in last_chat_under:
            reply = steps[caller := last_chat_under[index]]
            if not reply.failed and (fault := _fault_in_reply(reply, step)):
                yield FailedRequest(caller, index, fault)


def _fault_in_call(parsed: ParsedRun, step: Step) -> Fault | None:
    category, output = known_category(step), step.output or ""
    if len(output) > _LONGEST_REFUSAL or _TRACEBACK.search(output):
        return "code" if takes_code(step) else None
    if category == _FORMATTING:
        return "malformed"
    if category is not None:
        return "refused" if category == NOT_FOUND else None
    # A read has few grounds to refuse, and an exception of no known kind is a bug or an outage.
    may_refuse = parsed.effect(step.operator).kind is not ToolKind.READ
    return "refused" if may_refuse and exception_type(step) in (None, "ValueError") else None


def _fault_in_reply(reply: Step, around: Step) -> Fault | None:
    if CODE.search(reply.output or ""):
        return "code"
    return "malformed" if known_category(around) == _FORMATTING else None


def _with_fault(parsed: ParsedRun, fault: Fault) -> Iterator[tuple[int, Step, float]]:
    """The model call, the step that failed, and a value. The first counts most."""
    for count, each in enumerate(e for e in failed_requests(parsed) if e.fault == fault):
        yield each.caller, parsed.steps[each.failed], _LATER if count else 1.0


def _error_type(step: Step) -> str:
    return f" ({named})" if (named := exception_type(step)) else ""
