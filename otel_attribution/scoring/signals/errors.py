"""Signals about errors, and what the agent did next."""

import re
from collections.abc import Iterator

from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import ErrorKind, Step, StepKind
from otel_attribution.scoring.error_categories import (
    BUG,
    NOT_FOUND,
    OUTAGES,
    REFUSED,
    known_category,
)
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.signals.outcomes import admits_failure, found_nothing, has_failed

_OTHER_ERROR = "Service Errors"
_EXCEPTION_TYPE = re.compile(r"(?:\w+\.)*([A-Z][A-Za-z]{0,50}(?:Error|Exception|Exceeded))(?::|$)")


@signal(
    _OTHER_ERROR,
    kind="fatal_error",
    hard_weight=20,
    advice="Repair this step, or catch its error and let the agent handle it.",
    advises_by_category=True,
)
def crash(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The error that ended the run."""
    if not parsed.run.crashed:
        return
    steps = parsed.steps
    raised = [index for index, step in enumerate(steps) if step.error is ErrorKind.RAISED]
    fatal = [index for index in raised if not steps[index].recovered] or raised or [0]
    # A parent may wrap its child's error in one of its own; the deepest came first.
    parents = {steps[index].parent for index in fatal}
    index = max(set(fatal) - parents, key=lambda i: (steps[i].end_ns or 0, i))
    is_refusal = is_last_refusal(parsed, index)
    suffix = ", and the run stopped there with no reply" if is_refusal else ", which ended the run"
    yield error_evidence(index, steps[index], 1.0, suffix)


@signal(
    _OTHER_ERROR,
    advice="Repair this step, or tell the agent what to do when it fails.",
    advises_by_category=True,
)
def error(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """An error that began here; the first counts most."""
    for count, index in enumerate(parsed.errors):
        yield error_evidence(index, parsed.steps[index], 0.5 if count else 1.0)


@signal(
    _OTHER_ERROR,
    alarm_share=1.0,
    ranker_prior=0.5,
    detector_prior=0.5,
    advice="Repair this step, or give the agent another way when it fails.",
    advises_by_category=True,
)
def unresolved_error(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A call that failed and never succeeded afterwards."""
    for index, step in _unresolved(parsed):
        yield error_evidence(index, step, 1.0, ", and never succeeded afterwards")


@signal(
    _OTHER_ERROR,
    kind="unreported_error",
    alarm_share=10.0,
    ranker_prior=1.0,
    advice="Tell the agent to report a failed call, and repair what made it fail.",
)
def swallowed_error(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """An error that was never resolved, and that the run's answer does not admit."""
    if (answer := parsed.answer) is None or not parsed.errors:
        return
    if admits_failure(parsed, answer):
        return
    for index, step in _unresolved(parsed):
        piece = error_evidence(index, step, 1.0, ", and the answer does not seem to admit it")
        # "Not found" is an answer of a kind, and a run may rightly go on from it.
        if index < answer and piece.category != NOT_FOUND:
            yield piece


@signal(
    "Poor Information Retrieval",
    advice="Check the query and the data, and tell the agent what to do with no result.",
)
def empty_result(parsed: ParsedRun) -> Iterator[StepEvidence]:
    for index in parsed.calls:
        if found_nothing(parsed, index):
            yield StepEvidence(index, 1.0, f"{parsed.steps[index].operator} found nothing")


@signal(
    "Tool Output Misinterpretation",
    kind="after_failed_read",
    alarm_share=0.3,
    advice="Have the agent stop or ask when a look-up fails, before it changes anything.",
)
def blind_write(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A write that follows a read that failed or found nothing."""
    failed_read: Step | None = None
    for index in parsed.calls:
        step = parsed.steps[index]
        if parsed.effect(step.operator).kind is not ToolKind.WRITE:
            failed_read = step if step.failed or found_nothing(parsed, index) else None
        elif failed_read:
            reason = f"called {step.operator} though {failed_read.operator} had given no result"
            yield StepEvidence(index, 1.0, reason)


def is_last_refusal(parsed: ParsedRun, index: int) -> bool:
    """A tool turned a call down, and nothing shows that this is why the run stopped."""
    step = parsed.steps[index]
    is_refusal = error_category(step) in (REFUSED, NOT_FOUND) and not exception_type(step)
    return is_refusal and not parsed.steps[0].failed and index == len(parsed.steps) - 1


def outages(parsed: ParsedRun) -> Iterator[int]:
    """Steps where a service was down, slow, broken or closed to the agent, and stayed so."""
    for index, step in _unresolved(parsed):
        category = known_category(step)
        is_broken = category == BUG and step.kind is StepKind.TOOL and not takes_code(step)
        if category in OUTAGES or (is_broken and step.error is ErrorKind.RAISED):
            yield index


def takes_code(step: Step) -> bool:
    """Unlike ids and search terms, a program or a command has brackets, options or paths."""
    return any(mark in (step.input or "") for mark in ("(", " -", ".py", "```"))


def _unresolved(parsed: ParsedRun) -> Iterator[tuple[int, Step]]:
    if not parsed.run.ended or not parsed.errors:
        return
    last_success = {s.operator: i for i, s in enumerate(parsed.steps) if not s.failed}
    for index in parsed.errors:
        if last_success.get(parsed.steps[index].operator, -1) < index and has_failed(parsed, index):
            yield index, parsed.steps[index]


def error_category(step: Step) -> str:
    """A tool that gives a reason of its own has refused the call; a model's service has failed."""
    is_refusal = step.kind is StepKind.TOOL and bool(step.error_message or step.output)
    return known_category(step) or (REFUSED if is_refusal else _OTHER_ERROR)


def error_evidence(index: int, step: Step, value: float, suffix: str = "") -> StepEvidence:
    subject = "the model call" if step.kind is StepKind.LLM else step.operator
    if step.error is ErrorKind.RETURNED:
        event = "returned an error as its result"
    else:
        named = exception_type(step)
        event = f"raised {named}" if named else "failed"
    return StepEvidence(index, value, f"{subject} {event}{suffix}", error_category(step))


def exception_type(step: Step) -> str | None:
    """An error's message may quote private text; its type does not."""
    named = _EXCEPTION_TYPE.match(step.error_message or "")
    return named[1] if named else None
