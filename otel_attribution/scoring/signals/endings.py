"""Signals about replies and runs that stop short."""

from collections.abc import Iterator

from otel_attribution.schemas.steps import ErrorKind
from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.signals.finding import Finding

_CUTS = {
    "length": ("Resource Exhaustion", "the reply was cut off at the token limit"),
    "content_filter": ("Instruction Non-compliance", "the reply was stopped by a content filter"),
}


def cut_off(parsed: ParsedRun) -> Iterator[Finding]:
    for index, step in enumerate(parsed.steps):
        if step.finish_reason in _CUTS:
            yield Finding(index, 1.0, *_CUTS[step.finish_reason])


def no_answer(parsed: ParsedRun) -> Iterator[Finding]:
    """The run ended, but not on a reply."""
    run, steps = parsed.run, parsed.steps
    if not run.ended or run.crashed or ErrorKind.PAUSE in [step.error for step in steps]:
        return
    if not parsed.chats or (last := parsed.chats[-1]) == parsed.answer:
        return
    if steps[last].tool_calls or steps[last].output == "":
        yield Finding(last, 1.0, "Task Orchestration", "the run ended before it gave an answer")
