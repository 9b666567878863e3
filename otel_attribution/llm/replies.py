"""Ask a model for JSON, and validate its reply."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from otel_attribution._internal.errors import first_problem
from otel_attribution.llm.chat import ChatModel, Messages
from otel_attribution.llm.errors import InvalidReply

Schema = TypeVar("Schema", bound=BaseModel)

_MAX_JSON_STARTS = 200
_MAX_ECHOED_CHARACTERS = 2000


def ask(
    model: ChatModel,
    messages: Messages,
    schema: type[Schema],
    check: Callable[[Schema], object] = bool,
) -> Schema:
    """A reply that fits `schema`, asking once more if need be. The prompt must describe the JSON.

    `check` raises `ValueError`, in words that the model can act on, to reject a reply that fits.
    """
    reply = model(messages)
    text = reply.text
    try:
        return _parse(text, schema, check)
    except ValueError as problem:
        if reply.is_cut:  # A second reply would cost as much, and be cut too.
            raise InvalidReply(
                "the reply reached its limit on tokens", hint="try a model that reasons less"
            ) from None
        correction = f"That reply cannot be used: {problem}. Reply again, with JSON only."
    again = [
        *messages,
        {"role": "assistant", "content": text[:_MAX_ECHOED_CHARACTERS].strip() or "(nothing)"},
        {"role": "user", "content": correction},
    ]
    try:
        return _parse(model(again).text, schema, check)
    except ValueError as problem:
        raise InvalidReply(
            "two replies were unusable", str(problem), "try a stronger model"
        ) from None


def _parse(text: str, schema: type[Schema], check: Callable[[Schema], object]) -> Schema:
    """Models wrap JSON in fences and prose, and may quote other JSON before their own."""
    problem = ""
    for found in reversed(list(_json_objects(text.rpartition("</think>")[2]))):
        try:
            reply = schema.model_validate(found)
        except ValidationError as error:
            problem = problem or first_problem(error)
        else:
            check(reply)
            return reply
    raise ValueError(problem or "it holds no JSON object")


def _json_objects(text: str) -> Iterator[object]:
    decoder, end = json.JSONDecoder(strict=False), 0
    for brace in islice(re.finditer(r'\{\s*["}]', text), _MAX_JSON_STARTS):
        if brace.start() >= end:
            with suppress(ValueError, RecursionError):
                found, end = decoder.raw_decode(text, brace.start())
                yield found
