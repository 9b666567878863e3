"""Run the rules only where they can match, and only once for a text that repeats.

A pass of `re` over a text costs 10 to 30 ns a character for each rule, unless the pattern begins
with a literal. So one array lookup finds the stems of all rules, and each rule is tried at its own.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from string import ascii_lowercase

import numpy as np

from otel_attribution._internal.gil import pause
from otel_attribution._internal.redaction import (
    calls,
    commands,
    contexts,
    keys,
    named_values,
    names,
    personal,
)
from otel_attribution._internal.redaction.findings import Finding, merged

_MAX_CACHED_TEXTS = 4096
_MAX_CACHED_FINDINGS = 16
_BATCH_CHARACTERS = 100_000

_STEM_LENGTH = 4
_STEMS = {*names.STEMS, *contexts.RULES, *calls.STEMS}
_STEM = re.compile("|".join(sorted(map(re.escape, _STEMS), key=len, reverse=True)))
# Five bits for each character: a letter's place in the alphabet, or 0.
_LETTERS = bytes(ascii_lowercase.find(chr(code).lower()) + 1 for code in range(256))
_ESCAPED_LETTER = re.compile(r"\\\\{0,7}u(?!00[0-7])([0-9a-fA-F]{4})")

# By the text's hash and length, so that no text is kept. Single dict operations need no lock.
_cache: dict[tuple[int, int], tuple[Finding, ...]] = {}


def _stem_table() -> np.ndarray:
    table = np.zeros((32,) * _STEM_LENGTH, bool)
    for stem in _STEMS:
        table[tuple(stem[:_STEM_LENGTH].encode().translate(_LETTERS))] = True
    return table.ravel()


_BEGINS_STEM = _stem_table()


def scan(texts: Sequence[str]) -> list[tuple[Finding, ...]]:
    """Each text's findings, in order and without overlaps."""
    known = {text: _cache.get((hash(text), len(text))) for text in texts}
    for batch in _batches([text for text, found in known.items() if found is None]):
        # One lookup for many texts, because each call of numpy gives up the GIL.
        places, offset = _possible_stems("\n".join(batch)), 0
        for text in batch:
            own = places[bisect_left(places, offset) : bisect_left(places, offset + len(text))]
            found = known[text] = merged(text, _find(text, [at - offset for at in own]))
            offset += len(text) + 1
            if len(_cache) >= _MAX_CACHED_TEXTS:
                _cache.clear()
            if len(found) <= _MAX_CACHED_FINDINGS:
                _cache[hash(text), len(text)] = found
            pause()
    return [known[text] or () for text in texts]


def _batches(texts: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text)
        if size >= _BATCH_CHARACTERS or end == len(texts):
            yield texts[start:end]
            start, size = end, 0


def _possible_stems(text: str) -> list[int]:
    letters = text.encode("ascii", "replace").translate(_LETTERS) + bytes(_STEM_LENGTH)
    codes = np.frombuffer(letters, np.uint8).astype(np.int32)
    pairs = codes[:-1] << 5 | codes[1:]
    places: list[int] = _BEGINS_STEM.take(pairs[:-2] << 10 | pairs[2:]).nonzero()[0].tolist()
    return places


def _find(text: str, places: list[int]) -> list[Finding]:
    text = _unescaped(text)
    ascii_text = text.encode("ascii", "replace")
    found = [*keys.find(text, ascii_text), *personal.find(text, ascii_text)]
    found += (*contexts.find_in_urls(text), *commands.find(text))
    lowered = ascii_text.lower().decode() if places else ""
    name_end = covered = 0
    for at in places:
        if at < covered or not (stem := _STEM.match(lowered, at)):
            continue
        count = len(found)
        if stem[0] in contexts.RULES:
            found += contexts.find(text, at, stem[0])
        if stem[0] in calls.STEMS:
            found += calls.find(text, at, stem[0])
        if at >= name_end and names.can_be_name(lowered, at, stem[0]):
            name_start, name_end = names.around(text, at)
            found += named_values.find(text, name_start, name_end)
        if len(found) > count:
            covered = _end_of_long_value(found[count:])
    covered = 0
    for start, end, level in names.non_ascii(text):
        if start >= covered:
            new = list(named_values.find_after(text, start, end, level))
            found += new
            covered = _end_of_long_value(new)
    return found


def _end_of_long_value(findings: list[Finding]) -> int:
    """Nothing is looked for inside one, which would be read again for each stem in it."""
    return max((each.end for each in findings if each.end - each.start > 200), default=0)


def _unescaped(text: str) -> str:
    """The same length, with the letter of `\\n` as a line break, and `\\u00e9` as a padded `é`."""
    if "\\" not in text:
        return text
    text = text.replace("\\n", "\\\n").replace("\\r", "\\\r").replace("\\t", "\\\t")
    return _ESCAPED_LETTER.sub(lambda m: chr(int(m[1], 16)).ljust(len(m[0]), names.PAD), text)
