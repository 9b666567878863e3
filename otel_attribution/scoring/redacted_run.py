"""A run with its text redacted: as a recording holds it, and as a bundle fitted on one reads it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from otel_attribution._internal.redaction import redactions, without_suffixes
from otel_attribution.schemas.steps import Run, Step, ToolCall

_CONTENT = ("input", "output", "instructions", "tool_results")
_TEXTS = ("agent", "operator", "model", "error_message", *_CONTENT)


def run_texts(run: Run) -> Iterator[str | None]:
    """All but the history and the tools' definitions."""
    yield run.task
    for step in run.steps:
        yield from (getattr(step, name) for name in _TEXTS)
        yield from (*step.documents, *step.tools_offered)
        yield from (text for call in step.tool_calls for text in (call.name, call.arguments))


def with_texts(run: Run, clean: Callable[[str], str]) -> Run:
    """`clean` gives what replaces each text of `run_texts` that is not empty."""

    def cleaned(text: str) -> str:
        return text and clean(text)

    def cleaned_step(step: Step) -> Step:
        calls = (ToolCall(cleaned(call.name), cleaned(call.arguments)) for call in step.tool_calls)
        texts: dict[str, Any] = {n: clean(text) for n in _TEXTS if (text := getattr(step, n))}
        return replace(
            step,
            documents=tuple(map(cleaned, step.documents)),
            tools_offered=tuple(map(cleaned, step.tools_offered)),
            tool_calls=tuple(calls),
            **texts,
        )

    steps = list(map(cleaned_step, run.steps))
    return replace(run, task=run.task and clean(run.task), steps=steps)


def comparable(run: Run) -> Run:
    """The same for a live run and for its recording. It is `run` itself if nothing is redacted.

    A placeholder's number means nothing in another run, so it is left out.
    """
    clean = {text: without_suffixes(new) for text, new in redactions(run_texts(run)).items()}
    is_unchanged = all(text == new for text, new in clean.items())
    return run if is_unchanged else with_texts(run, clean.__getitem__)
