"""Put placeholders into a text. JSON stays JSON."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence

from pydantic_core import from_json

from otel_attribution._internal.redaction.findings import Finding, merged

Placeholder = Callable[[str, str], str]  # From a kind and a value.

_JSON_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?[0-9][0-9.eE+-]*+')
_JSON_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})++|\\.")


def replace(text: str, findings: Sequence[Finding], placeholder: Placeholder) -> str:
    result = _replaced(text, findings, placeholder)
    if _is_json(result) or not _is_json(text):
        return result
    return _replaced(text, merged(text, _within_json_values(text, findings)), placeholder)


def _replaced(text: str, findings: Iterable[Finding], placeholder: Placeholder) -> str:
    parts: list[str] = []
    done = 0
    for start, end, kind, _, quote in findings:
        parts += (text[done:start], quote, placeholder(kind, text[start:end]), quote)
        done = end
    return "".join([*parts, text[done:]])


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        from_json(text.encode(errors="replace"), cache_strings=False)
    except ValueError:
        return False
    return True


def _within_json_values(text: str, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Each finding's part of each string, with whole escapes. A number becomes a string."""
    values = [match.span() for match in _JSON_VALUE.finditer(text)]
    ends = [end for _, end in values]
    escapes = {at: m.span() for m in _JSON_ESCAPE.finditer(text) for at in range(*m.span())}
    for each in findings:
        first = escapes.get(each.start, (each.start, 0))[0]
        last = escapes.get(each.end - 1, (0, each.end))[1]
        for index in range(bisect_right(ends, first), len(values)):
            start, end = values[index]
            if start >= last:
                break
            if text[start] == '"':
                yield each._replace(start=max(first, start + 1), end=min(last, end - 1))
            else:
                yield Finding(start, end, each.kind, quote='"')
