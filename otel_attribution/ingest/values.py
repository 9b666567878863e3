"""Attribute values as text, numbers and JSON. A value may have any type; nothing here raises."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from otel_attribution._internal.unicode import repair_surrogates

# For `isinstance`. The concrete types come first because they are much the quicker test.
OBJECT = (dict, Mapping)
ARRAY = (list, tuple)

_NAME_LIMIT = 120
_MAX_COUNT = 10**12
_BOOLEANS = {"true": True, "yes": True, "1": True, "1.0": True}
_BOOLEANS |= {"false": False, "no": False, "0": False, "0.0": False}
_OPENS_AS_JSON = re.compile(r"\s*[\[{]")
# What instrumentors and scrubbers write in place of content.
_WITHHELD = re.compile(r"(?i)[_<\[]+(redacted|masked|not specified|scrubbed due to [^\]]*)[_>\]]+")
_ID = re.compile(
    r"(?i)[-_ .:#/(]*(?<![0-9a-z])"
    r"(?:[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|(?=[a-f]*\d)[0-9a-f]{8,}|\d{6,})"
    r"(?![0-9a-z])\)?|/\d+(?=/|$)"
)


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


_dump = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=_plain).encode


def parsed(value: Any) -> Any:
    """A JSON object or array in a string as data; anything else as it is."""
    if not isinstance(value, str) or not _OPENS_AS_JSON.match(value):
        return value
    try:
        return from_json(value, cache_strings="keys")
    except (ValueError, TypeError):
        try:
            return json.loads(value)  # Slower, but it takes lone surrogates.
        except (ValueError, RecursionError):
            return value


def unquoted(value: Any) -> Any:
    """The text in a JSON string, or None for JSON's null; anything else as it is."""
    if isinstance(value, str) and (value == "null" or (value[:1] == '"' == value[-1:])):
        with suppress(ValueError):
            return json.loads(value)
    return value


def is_cut(value: Any) -> bool:
    """Whether what `parsed` left as text is JSON that lost its end to a limit on length."""
    return (
        isinstance(value, str)
        and len(value) >= 64
        and value.startswith(('{"', '[{"', '[["'))
        and not value.rstrip().endswith("]" if value[0] == "[" else "}")
    )


def parse_partial(text: str) -> Any:
    """The part of cut-off JSON that arrived."""
    try:
        return from_json(text, allow_partial="trailing-strings")
    except (ValueError, TypeError):
        return None


def as_object(value: Any) -> Mapping[str, Any]:
    value = parsed(value)
    return value if isinstance(value, OBJECT) else {}


def as_list(value: Any) -> list[Any] | tuple[Any, ...]:
    value = parsed(value)
    return value if isinstance(value, ARRAY) else ()


def as_text(value: Any) -> str | None:
    """Text as it is, and data as JSON with sorted keys; None for a value that was withheld."""
    if value is None:
        return None
    if isinstance(value, str):
        may_be_withheld = len(value) < 64 and value[:1] in "_<["
        return None if may_be_withheld and _WITHHELD.fullmatch(value) else value
    try:
        return _dump(value)
    except (ValueError, TypeError, RecursionError):
        return None


def as_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if number - number == 0 else None  # Neither NaN nor infinite.


def as_boolean(value: Any) -> bool | None:
    return _BOOLEANS.get(str(value).lower()) if isinstance(value, str | int | float) else None


def as_count(value: Any) -> int | None:
    number = None if value is None or isinstance(value, bool) else as_number(value)
    return int(number) if number is not None and 0 <= number < _MAX_COUNT else None


def as_name(value: Any) -> str | None:
    """A short name without the ids that would make each run's names new."""
    return _name(value[: 4 * _NAME_LIMIT]) if isinstance(value, str) else None


@lru_cache(maxsize=1024)
def _name(text: str) -> str | None:
    return (
        repair_surrogates(" ".join(_ID.sub("", text).split()).lstrip("-.:/")[:_NAME_LIMIT]) or None
    )


def first(mapping: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None
