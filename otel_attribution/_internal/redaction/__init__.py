"""Replace secrets and personal data with placeholders such as `[EMAIL_0001]`.

Among the texts that are redacted together, equal values get equal placeholders, so a value can
still be followed from step to step. The suffix counts values in order of first appearance: it says
nothing about the value, and means nothing in another run.

Patterns cannot find everything; a person's name, for one, stays. Every repeat in this package is
bounded, or possessive and tried once for a stretch of text, which keeps the time linear.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from otel_attribution._internal.redaction import answers
from otel_attribution._internal.redaction.answers import Exchange
from otel_attribution._internal.redaction.findings import PLACEHOLDER, Finding, merged
from otel_attribution._internal.redaction.replacing import replace
from otel_attribution._internal.redaction.scanning import scan

__all__ = [
    "PLACEHOLDER",
    "Exchange",
    "Secrets",
    "find_secrets",
    "redact",
    "redact_together",
    "redactions",
    "without_suffixes",
]

Secrets = Mapping[str, str]  # Values to remove wherever they stand, each with its kind.

_MAX_NAMED = 128
_MIN_NAMED_LENGTH = 6
_WORD_START = re.compile(r"(?<![A-Za-z0-9])|(?<=\\[nrt])")
_WORD_END = re.compile(r"(?![A-Za-z0-9])")


def redact(text: str) -> str:
    return redact_together([text])[0]


def redactions(texts: Iterable[str | None], known: Secrets | None = None) -> dict[str, str]:
    """Each distinct text's redacted form, all redacted together. Empty texts are left out."""
    distinct = list(dict.fromkeys(filter(None, texts)))
    return dict(zip(distinct, redact_together(distinct, known=known), strict=True))


def find_secrets(texts: Sequence[str], exchanges: Iterable[Exchange]) -> Secrets:
    """The values that these give away as secrets, for removal from other texts."""
    found = {}
    for exchange in exchanges:
        for value, kind in answers.find(exchange):
            found[value] = found[json.dumps(value)[1:-1]] = kind
    return found | _named(texts, scan(texts))


def redact_together(
    texts: Sequence[str], earlier: Sequence[str] = (), known: Secrets | None = None
) -> list[str]:
    """Redact texts of one run: what one of them calls a password is removed from them all.

    Values keep the placeholders that they got when the `earlier` texts were redacted together.
    """
    skipped, texts = len(earlier), [*earlier, *texts]
    findings = scan(texts)
    if not known and not any(findings):
        return texts[skipped:]
    named = dict(islice((known or {}).items(), _MAX_NAMED))
    named |= islice(_named(texts, findings).items(), _MAX_NAMED)
    placeholders = _Placeholders(earlier or texts)
    results = []
    for text, found in zip(texts, findings, strict=True):
        if named and (more := list(_occurrences(text, named))):
            found = merged(text, [*found, *more])
        results.append(replace(text, found, placeholders.get) if found else text)
    return results[skipped:]


def without_suffixes(text: str) -> str:
    """`[EMAIL_0002]` as `[EMAIL]`, for whatever compares the text of different runs."""
    return PLACEHOLDER.sub(r"[\1]", text)


def _named(texts: Sequence[str], findings: Sequence[Sequence[Finding]]) -> dict[str, str]:
    return {
        text[each.start : each.end]: each.kind
        for text, found in zip(texts, findings, strict=True)
        for each in found
        if each.spreads and each.end - each.start >= _MIN_NAMED_LENGTH
    }


def _occurrences(text: str, named: dict[str, str]) -> Iterator[Finding]:
    for value, kind in named.items():
        end = 0
        while (start := text.find(value, end)) >= 0:
            end = start + len(value)
            if _WORD_START.match(text, start) and _WORD_END.match(text, end):
                yield Finding(start, end, kind)


class _Placeholders:
    def __init__(self, texts: Sequence[str]) -> None:
        self._by_value: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        # Some of the text may have been redacted before.
        self._taken = {match[0] for text in texts for match in PLACEHOLDER.finditer(text)}

    def get(self, kind: str, value: str) -> str:
        while value not in self._by_value:
            self._counts[kind] += 1
            if (placeholder := f"[{kind}_{self._counts[kind]:04x}]") not in self._taken:
                self._by_value[value] = placeholder
        return self._by_value[value]
