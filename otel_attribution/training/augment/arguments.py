"""Which arguments of a call must be the recorded ones, and which are the model's to choose.

A similarity runs from 0, which refuses the call, to 1 for the recorded value.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import filterfalse

from otel_attribution.ingest.values import as_list, as_number, as_text
from otel_attribution.scoring.text.encoders import spell_out
from otel_attribution.scoring.text.words import values_in
from otel_attribution.training.augment.terms import (
    contains,
    figures,
    is_day,
    is_time,
    is_year,
    terms,
)

Arguments = Mapping[str, object]

_FREE = 0.1  # Allowed, but any closer recorded call wins.
_MIN_OVERLAP = 0.5
_COPIED = 0.9  # Prose with this share of known words is a copy, not the source's own.
_NAME_WORDS = 6  # A longer text is prose, whatever its argument is called.
_PAGE_SIZE = re.compile(r"[nk]|limit|count|top [nk]|per page|page size|(?:max|num|n) \w+")
_QUERIES = frozenset("q query question search keyword keywords term terms text input".split())
_PLACES = frozenset(["location", "place", "venue"])
_PROSE = frozenset(
    "body comment content description memo message note notes subject summary text title".split()
)
_QUOTE = re.compile(r"""(?<!\w)["'`\u2018\u201c](.{1,500}?)["'`\u2019\u201d](?!\w)""")
_MENTIONS_DAY = re.compile(r"(?i)\b(?:\w*days?|date|tomorrow|tonight|week(?:end)?s?|when)\b")
_MENTIONS_TIME = re.compile(r"(?i)\b(?:hours?|minutes?|(?:after)?noon|morning|evening)\b")


@dataclass(frozen=True, slots=True)
class Context:
    """What could have determined an argument of the source's."""

    request: str  # The user's words.
    asked: list[str]  # The same, as terms.
    found: list[str]  # The terms of the instructions, and of what its reads returned.

    @classmethod
    def of(cls, request: str, found: str) -> "Context":
        return cls(request, terms(request), terms(found))

    def determines(self, phrase: str) -> bool:
        return contains(self.asked, phrase) or contains(self.found, phrase)

    def specifies(self, name: str, words: list[str]) -> bool:
        """Whether the user gave these words in quotes, or for this argument by its name."""
        if any(terms(quote) == words for quote in _QUOTE.findall(self.request)):
            return True
        return contains(self.asked, spell_out(name)) and contains(self.asked, " ".join(words))


def read_similarity(recorded: Arguments, given: Arguments, result: str) -> dict[str, float]:
    """A read may change its page size, reword its query, and add or drop a filter."""
    names = [name for name in {**recorded, **given} if not _PAGE_SIZE.fullmatch(spell_out(name))]
    expected, actual = ({n: _terms(each.get(n)) for n in names} for each in (recorded, given))
    similarity = {}
    for name in names:
        if expected[name] == actual[name]:
            similarity[name] = 1.0
        elif not terms(result):  # That one search found nothing says nothing of another.
            similarity[name] = 0.0
        elif not actual[name]:
            similarity[name] = _FREE if any(actual.values()) else 0.0
        elif not expected[name]:
            similarity[name] = _FREE * _could_return(actual[name], result)
        elif _is_named(name, _QUERIES):
            similarity[name] = _query_similarity(expected[name], actual[name], result)
        elif as_list(recorded[name]):
            similarity[name] = _list_similarity(recorded[name], given[name])
        else:
            similarity[name] = _name_similarity(expected[name], actual[name])
    return similarity


def write_similarity(recorded: Arguments, given: Arguments, context: Context) -> dict[str, float]:
    """A write must agree on all that the task or a result determines."""
    return {
        name: _value_similarity(name, recorded.get(name), given.get(name), context)
        for name in {**recorded, **given}
    }


def _query_similarity(expected: list[str], actual: list[str], result: str) -> float:
    overlap, added = _overlap(expected, actual), figures(actual) - set(expected)
    if added and figures(expected) - set(actual):  # Another order, day or amount.
        return 0.0
    if overlap >= _MIN_OVERLAP and not added:
        return overlap
    return max(_FREE, overlap) * _could_return(actual, result)


def _could_return(words: list[str], result: str) -> bool:
    """Whether a search for these words could have given this result."""
    found = set(terms(result))
    return figures(words) <= found and sum(w in found for w in words) > _MIN_OVERLAP * len(words)


def _list_similarity(recorded: object, given: object) -> float:
    """A result for several things serves a call that mostly asks for them, or for more."""
    expected, actual = _items(recorded), _items(given)
    shared = len(expected & actual)
    is_enough = shared > _MIN_OVERLAP * min(len(expected), len(actual))
    return shared / len(expected | actual) if is_enough else 0


def _name_similarity(expected: list[str], actual: list[str]) -> float:
    """One may be short for the other, but `New York` is not `New Delhi`."""
    is_short = set(expected) <= set(actual) or set(actual) <= set(expected)
    return _overlap(expected, actual) if is_short and figures(expected) == figures(actual) else 0.0


def _value_similarity(name: str, recorded: object, given: object, context: Context) -> float:
    expected, actual = _terms(recorded), _terms(given)
    if _is_negative(recorded) != _is_negative(given):  # Terms have no sign.
        return 0.0
    if expected == actual or (as_list(recorded) and _items(recorded) == _items(given)):
        return 1.0
    is_text = isinstance(recorded or given, str) and not as_list(recorded)
    if is_text and (_is_named(name, _PROSE) or len(expected) > _NAME_WORDS):
        is_allowed = _keeps_words(name, expected, actual, context)
    elif not expected:
        is_allowed = is_text and context.determines(" ".join(actual))
    elif is_text and _is_named(name, _PLACES):
        is_optional = not actual and not context.determines(" ".join(expected))
        is_allowed = bool(_name_similarity(expected, actual)) if actual else is_optional
    elif any(map(is_day, expected)):
        is_allowed = _keeps_time(expected, actual, context)
    else:
        is_allowed = False
    return max(_FREE, _overlap(expected, actual) - _FREE) * is_allowed


def _keeps_words(name: str, expected: list[str], actual: list[str], context: Context) -> bool:
    """Prose is free, but for what the user specified and what it carries over from a result."""
    if expected and context.specifies(name, expected):
        return contains(actual, " ".join(expected))
    if len(expected) <= _NAME_WORDS:  # A label that is all in the user's words must keep one.
        return not (expected and actual and set(expected) <= set(context.asked) - set(actual))
    known, values = {*context.found, *context.asked}, values_in(set(expected))
    # Where the source made some values up, those that a result also holds are chance.
    carried = values - set(context.asked) if values <= known else set()
    if len(copied := set(expected) & known) >= _COPIED * len(set(expected)):
        carried |= copied
    return len(carried & set(actual)) >= _MIN_OVERLAP * len(carried)


def _keeps_time(expected: list[str], actual: list[str], context: Context) -> bool:
    """A day or an hour is free unless the user mentioned one, or a result gave that moment."""
    if not any(map(context.determines, filter(is_year, expected))):
        expected, actual = (list(filterfalse(is_year, each)) for each in (expected, actual))
    days, times = (list(filter(test, expected)) for test in (is_day, is_time))
    is_found = bool(times) and all(map(context.determines, days))
    asks_day = _MENTIONS_DAY.search(context.request) or any(map(is_day, context.asked))
    asks_hour = _MENTIONS_TIME.search(context.request) or any(map(is_time, context.asked))
    if asks_hour or (is_found and all(map(context.determines, times))):
        return set(expected) - {"0h00"} == set(actual) - {"0h00"}
    if asks_day or is_found:
        return set(expected) - set(times) == {word for word in actual if not is_time(word)}
    return True


def _terms(value: object) -> list[str]:
    """`false` only spells out the usual default, and so counts as left out."""
    return [] if value is False else terms(as_text(value))


def _is_negative(value: object) -> bool:
    return (as_number(value) or 0) < 0


def _items(value: object) -> set[str]:
    return {" ".join(_terms(item)) for item in as_list(value) or [value]}


def _is_named(name: str, kinds: frozenset[str]) -> bool:
    return spell_out(name).rpartition(" ")[2] in kinds


def _overlap(expected: list[str], actual: list[str]) -> float:
    return 2 * len(set(expected) & set(actual)) / (len(set(expected)) + len(set(actual)))
