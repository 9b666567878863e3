"""Signals about replies and runs that stop short."""

from collections.abc import Iterator

from otel_attribution.schemas.steps import ErrorKind
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun


@signal(
    "Resource Exhaustion",
    alarm_share=1.0,
    ranker_prior=1.0,
    detector_prior=0.5,
    advice="Raise the output token limit or ask for less, and check the finish reason.",
)
def cut_off(parsed: ParsedRun) -> Iterator[StepEvidence]:
    for index, step in enumerate(parsed.steps):
        if step.finish_reason == "length":
            yield StepEvidence(index, 1.0, "the reply was cut off at the token limit")
        elif step.finish_reason == "content_filter":
            reason = "the reply was stopped by a content filter"
            yield StepEvidence(index, 1.0, reason, "Instruction Non-compliance")


@signal(
    "Task Orchestration",
    alarm_share=1.0,
    detector_prior=0.5,
    advice="Raise the step limit, or have the agent reply with what it has so far.",
)
def no_answer(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """The run ended, but not on a reply."""
    run, steps = parsed.run, parsed.steps
    if not run.ended or run.crashed or ErrorKind.PAUSE in [step.error for step in steps]:
        return
    if not parsed.chats or (last := parsed.chats[-1]) == parsed.answer:
        return
    if steps[last].tool_calls or steps[last].output == "":
        yield StepEvidence(last, 1.0, "the run ended before it gave an answer")
