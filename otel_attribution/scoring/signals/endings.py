"""Signals about replies and runs that stop short."""

from collections.abc import Iterator

from otel_attribution.schemas.steps import ErrorKind
from otel_attribution.scoring.features import StepEvidence
from otel_attribution.scoring.parsed_run import ParsedRun

_CUTS = {
    "length": ("Resource Exhaustion", "the reply was cut off at the token limit"),
    "content_filter": ("Instruction Non-compliance", "the reply was stopped by a content filter"),
}


def cut_off(parsed: ParsedRun) -> Iterator[StepEvidence]:
    for index, step in enumerate(parsed.steps):
        if step.finish_reason in _CUTS:
            yield StepEvidence(index, 1.0, *_CUTS[step.finish_reason])


def no_answer(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The run ended, but not on a reply."""
    run, steps = parsed.run, parsed.steps
    if not run.ended or run.crashed or ErrorKind.PAUSE in [step.error for step in steps]:
        return
    if not parsed.chats or (last := parsed.chats[-1]) == parsed.answer:
        return
    if steps[last].tool_calls or steps[last].output == "":
        yield StepEvidence(
            last, 1.0, "Task Orchestration", "the run ended before it gave an answer"
        )
