"""The text that a recording holds of a run: all that scoring reads, redacted."""

import json
from dataclasses import replace

from otel_attribution._internal.redaction import redactions
from otel_attribution.ingest.text import ELISION
from otel_attribution.schemas.steps import TEXT_LIMIT, History, Run, ToolDefinition
from otel_attribution.scoring.redacted_run import (
    cleaned_past,
    implied_secrets,
    past_texts,
    run_texts,
    with_texts,
)
from otel_attribution.scoring.text.words import split_words


def redacted_run(run: Run) -> Run:
    """All texts together: a secret that one step names goes from the others too."""
    history, own = run.history or History(), list(run_texts(run))
    # Only the called tools are described, since the list is repeated on each model call.
    called = {call.name for step in run.steps for call in step.tool_calls}
    called.update(step.operator for step in run.steps)
    definitions = {d for step in run.steps for d in step.tool_definitions if d.name in called}
    described = [text for each in definitions for text in (each.description, _schema(each))]
    texts = [*own, *past_texts(run), history.omitted_words, *described, run.conversation_id]
    found = redactions(texts, implied_secrets(run))

    def clean(text: str | None) -> str | None:
        return text and found[text]

    padded = ((text, _as_clipped(text, new)) for text, new in found.items())
    result = with_texts(run, {text: new for text, new in padded if new != text})
    cleaned = {each: _definition(each, found) for each in definitions}
    for index, step in enumerate(result.steps):
        if step.tool_definitions:
            kept = tuple(filter(None, map(cleaned.get, step.tool_definitions)))
            result.steps[index] = replace(step, tool_definitions=kept)
    # Ids that are redacted would be alike in every conversation.
    if clean(run.conversation_id) != run.conversation_id:
        result.conversation_id = None
    if run.history:
        messages = cleaned_past(run, found.__getitem__)
        words = _used_words(clean(history.omitted_words), [clean(text) for text in own])
        for index, message in enumerate(messages):
            if words and ELISION in (message.text or ""):
                text = (message.text or "").replace(ELISION, f"{ELISION}{words} ", 1)
                messages[index], words = message._replace(text=text), ""
        result.history = History(tuple(messages), complete=history.complete and not words)
    return result


def _used_words(omitted: str | None, texts: list[str | None]) -> str:
    """Out of context, secrets cannot be found, so only words that the run repeats are kept."""
    if not omitted:
        return ""
    used = {word for text in texts for word in split_words(text)}
    return " ".join(
        word.replace("_", ".") for word in dict.fromkeys(split_words(omitted)) if word in used
    )


def _schema(definition: ToolDefinition) -> str | None:
    return json.dumps(definition.parameters, default=str) if definition.parameters else None


def _definition(definition: ToolDefinition, found: dict[str, str]) -> ToolDefinition:
    """A schema that redaction changed would reject right arguments, and is left out."""
    schema, description = _schema(definition), definition.description
    parameters = json.loads(schema) if schema and found[schema] == schema else None
    return replace(
        definition, description=description and found[description], parameters=parameters
    )


def _as_clipped(original: str, text: str) -> str:
    """Pad a text that lost its middle, so that the reader cuts it again and knows of the gap."""
    if len(original) < TEXT_LIMIT:
        return text
    return text.replace(ELISION, ELISION + " " * max(1, TEXT_LIMIT + 1 - len(text)), 1)
