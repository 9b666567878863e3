"""A run with its text redacted: as a recording holds it, and as a bundle fitted on one reads it."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any

from otel_attribution._internal.redaction import (
    Exchange,
    Secrets,
    find_secrets,
    redactions,
    without_suffixes,
)
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.steps import PastMessage, Run, Step, StepKind, ToolCall
from otel_attribution.scoring.parsed_run import is_call

_CONTENT = ("input", "output", "instructions", "tool_results")
_TEXTS = ("agent", "operator", "model", "error_message", *_CONTENT)
_own_texts = attrgetter(*_TEXTS)
_SEARCHED_CHARACTERS = 2_000_000


def run_texts(run: Run) -> Iterator[str | None]:
    """All but the history and the tools' definitions."""
    yield run.task
    for step in run.steps:
        yield from _step_texts(step)


def _step_texts(step: Step) -> list[str | None]:
    texts = [*_own_texts(step), *step.documents, *step.tools_offered]
    for call in step.tool_calls:
        texts += (call.name, call.arguments)
    return texts


def past_texts(run: Run) -> Iterator[str | None]:
    for message in run.history.messages if run.history else ():
        yield from (message.text, message.tool, message.arguments)


def cleaned_past(run: Run, clean: Callable[[str], str]) -> list[PastMessage]:
    return [
        PastMessage(
            role, text and clean(text), tool and clean(tool), given and clean(given), failed
        )
        for role, text, tool, given, failed in (run.history.messages if run.history else ())
    ]


def feature_text(key: str, value: object) -> str:
    """A feature of a decision, with the name that tells whether it is a secret."""
    return json.dumps(
        {key.removeprefix(names.CONTEXT_PREFIX): value}, ensure_ascii=False, default=str
    )


def implied_secrets(run: Run) -> Secrets:
    """Those that no text of the run names itself: only a question, a call or a decision does."""
    features = [
        feature_text(key, value)
        for _, event in run.events
        for key, value in event.attributes.items()
        if key.startswith(names.CONTEXT_PREFIX)
    ]
    return find_secrets(features, dict.fromkeys(_exchanges(run)))


def run_secrets(run: Run) -> Secrets:
    """For whatever shows only some of a run's texts: the others may name what is in them."""
    texts, room = [], _SEARCHED_CHARACTERS
    for text in dict.fromkeys(filter(None, chain(past_texts(run), run_texts(run)))):
        if (room := room - len(text)) < 0:
            break
        texts.append(text)
    return {**implied_secrets(run), **find_secrets(texts, ())}


def _exchanges(run: Run) -> Iterator[Exchange]:
    """Each message with the next, and each call with its result."""
    past = run.history.messages if run.history else ()
    said = [message.text for message in past if message.role != "tool"]
    calls = [(m.tool, m.arguments, m.text) for m in past if m.role == "tool" and not m.failed]
    said.append(run.task)
    asked: tuple[ToolCall, ...] = ()
    for step in run.steps:
        if is_call(step):
            calls.append((step.operator, step.input, None if step.failed else step.output))
            asked = ()
        elif step.kind is StepKind.LLM:
            # A tool without a span of its own shows only in what the model reads next.
            calls += ((call.name, call.arguments, step.tool_results) for call in asked)
            said += (step.input, step.output)
            asked = step.tool_calls
        elif step.input and step.output:
            yield Exchange(step.input, step.output)
    for question, answer in pairwise(filter(None, said)):
        if question != answer:
            yield Exchange(question, answer)
    for tool, arguments, result in calls:
        if result:
            yield Exchange(f"{tool or ''}\n{arguments or ''}", result, is_call=True)


def with_texts(run: Run, changed: Mapping[str, str]) -> Run:
    """With texts of `run_texts` replaced. Steps that hold none of them are shared."""

    def new(text: str) -> str:
        return changed.get(text, text)

    def new_step(step: Step) -> Step:
        if changed.keys().isdisjoint(_step_texts(step)):
            return step
        texts: dict[str, Any] = {n: new(text) for n in _TEXTS if (text := getattr(step, n))}
        return replace(
            step,
            documents=tuple(map(new, step.documents)),
            tools_offered=tuple(map(new, step.tools_offered)),
            tool_calls=tuple(ToolCall(new(c.name), new(c.arguments)) for c in step.tool_calls),
            **texts,
        )

    return replace(run, task=run.task and new(run.task), steps=list(map(new_step, run.steps)))


def comparable(run: Run) -> Run:
    """The same for a live run and for its recording. It is `run` itself if nothing is redacted.

    A placeholder's number means nothing in another run, so it is left out.
    """
    found = redactions(chain(run_texts(run), past_texts(run)), implied_secrets(run))
    clean = {text: without_suffixes(new) for text, new in found.items()}
    if not (changed := {text: new for text, new in clean.items() if text != new}):
        return run
    result = with_texts(run, changed)
    if run.history:
        result.history = replace(run.history, messages=tuple(cleaned_past(run, clean.__getitem__)))
    return result
