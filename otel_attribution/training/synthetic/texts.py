"""Counts, searches and edits in the text of a step."""

import re
from random import Random
from string import ascii_lowercase, digits

from otel_attribution.ingest import text as step_text

_WORD = re.compile(r"\w[\w.@-]{2,}\w")
_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=\n)")


def digest(text: str | None) -> int | None:
    return None if text is None else step_text.digest(text)


def count_tokens(text: str | None) -> int:
    return len(text or "") // 3


def values_in(*texts: str | None) -> list[str]:
    """Ids, amounts, dates and addresses: words that a model can only have copied or made up."""
    found = (word for text in texts for word in _WORD.findall(text or ""))
    return list(dict.fromkeys(word for word in found if re.search(r"[\d@]", word)))


def without(lost: set[str], text: str | None) -> str:
    """The text without the sentences that quote any of these values."""
    sentences = _SENTENCE_END.split(text or "")
    return "".join(s for s in sentences if lost.isdisjoint(values_in(s))).strip()


def swap(text: str, swaps: dict[str, str]) -> str:
    if not swaps:
        return text
    pattern = "|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))
    return re.sub(pattern, lambda match: swaps[match[0]], text)


def similar_value(value: str, rng: Random) -> str:
    """The value with other digits; an address that has none gets another name."""
    pattern, alphabet = (
        (r"\d", digits[1:]) if re.search(r"\d", value) else (r"\w(?=.*@)", ascii_lowercase)
    )
    return re.sub(pattern, lambda match: rng.choice(alphabet.replace(match[0], "")), value)
