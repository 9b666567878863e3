"""Which arguments of a call must be the recorded ones, and which are the model's to choose.

A likeness runs from 0, which refuses the call, to 1 for the recorded value.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import filterfalse

from otel_attribution.ingest.values import as_list, as_number, as_text
from otel_attribution.scoring.text.encoders import spell_out
from otel_attribution.scoring.text.words import values_in
from otel_attribution.training.augment.terms import figures, holds, is_clock, is_day, is_year, terms

Arguments = Mapping[str, object]

_FREE = 0.1  # Allowed, but any closer recording wins.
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
_SPEAKS_OF_DAYS = re.compile(r"(?i)\b(?:\w*days?|date|tomorrow|tonight|week(?:end)?s?|when)\b")
_SPEAKS_OF_HOURS = re.compile(r"(?i)\b(?:hours?|minutes?|(?:after)?noon|morning|evening)\b")


@dataclass(frozen=True, slots=True)
class Context:
    """What could have settled an argument of the source's."""

    request: str  # The user's words.
    asked: list[str]  # The same, as terms.
    found: list[str]  # The terms of the instructions, and of what its reads returned.

    @classmethod
    def of(cls, request: str, found: str) -> "Context":
        return cls(request, terms(request), terms(found))

    def settles(self, phrase: str) -> bool:
        return holds(self.asked, phrase) or holds(self.found, phrase)

    def dictates(self, name: str, words: list[str]) -> bool:
        """Whether the user gave these words in quotes, or for this argument by its name."""
        if any(terms(quote) == words for quote in _QUOTE.findall(self.request)):
            return True
        return holds(self.asked, spell_out(name)) and holds(self.asked, " ".join(words))


def read_likeness(recorded: Arguments, given: Arguments, result: str) -> dict[str, float]:
    """A read may change its page size, reword its query, and add or drop a filter."""
    names = [name for name in {**recorded, **given} if not _PAGE_SIZE.fullmatch(spell_out(name))]
    ours, theirs = ({n: _terms(each.get(n)) for n in names} for each in (recorded, given))
    likeness = {}
    for name in names:
        if ours[name] == theirs[name]:
            likeness[name] = 1.0
        elif not terms(result):  # That one search found nothing says nothing of another.
            likeness[name] = 0.0
        elif not theirs[name]:
            likeness[name] = _FREE if any(theirs.values()) else 0.0
        elif not ours[name]:
            likeness[name] = _FREE * _finds(theirs[name], result)
        elif _is_named(name, _QUERIES):
            likeness[name] = _query(ours[name], theirs[name], result)
        elif as_list(recorded[name]):
            likeness[name] = _batch(recorded[name], given[name])
        else:
            likeness[name] = _name(ours[name], theirs[name])
    return likeness


def write_likeness(recorded: Arguments, given: Arguments, context: Context) -> dict[str, float]:
    """A write must agree on all that the task or a result settles."""
    return {
        name: _written(name, recorded.get(name), given.get(name), context)
        for name in {**recorded, **given}
    }


def _query(ours: list[str], theirs: list[str], result: str) -> float:
    overlap, added = _overlap(ours, theirs), figures(theirs) - set(ours)
    if added and figures(ours) - set(theirs):  # Another order, day or amount.
        return 0.0
    if overlap >= _MIN_OVERLAP and not added:
        return overlap
    return max(_FREE, overlap) * _finds(theirs, result)


def _finds(words: list[str], result: str) -> bool:
    """Whether a search for these words could have given this result."""
    found = set(terms(result))
    return figures(words) <= found and sum(w in found for w in words) > _MIN_OVERLAP * len(words)


def _batch(recorded: object, given: object) -> float:
    """A result for several things serves a call that mostly asks for them, or for more."""
    ours, theirs = _items(recorded), _items(given)
    shared = len(ours & theirs)
    return shared / len(ours | theirs) if shared > _MIN_OVERLAP * min(len(ours), len(theirs)) else 0


def _name(ours: list[str], theirs: list[str]) -> float:
    """One may be short for the other, but `New York` is not `New Delhi`."""
    is_short = set(ours) <= set(theirs) or set(theirs) <= set(ours)
    return _overlap(ours, theirs) if is_short and figures(ours) == figures(theirs) else 0.0


def _written(name: str, recorded: object, given: object, context: Context) -> float:
    ours, theirs = _terms(recorded), _terms(given)
    if _is_negative(recorded) != _is_negative(given):  # Terms have no sign.
        return 0.0
    if ours == theirs or (as_list(recorded) and _items(recorded) == _items(given)):
        return 1.0
    is_text = isinstance(recorded or given, str) and not as_list(recorded)
    if is_text and (_is_named(name, _PROSE) or len(ours) > _NAME_WORDS):
        is_allowed = _says_as_much(name, ours, theirs, context)
    elif not ours:
        is_allowed = is_text and context.settles(" ".join(theirs))
    elif is_text and _is_named(name, _PLACES):
        is_allowed = bool(_name(ours, theirs)) if theirs else not context.settles(" ".join(ours))
    elif any(map(is_day, ours)):
        is_allowed = _is_as_timely(ours, theirs, context)
    else:
        is_allowed = False
    return max(_FREE, _overlap(ours, theirs) - _FREE) * is_allowed


def _says_as_much(name: str, ours: list[str], theirs: list[str], context: Context) -> bool:
    """Prose is free, but for what the user dictated and what it carries over from a result."""
    if ours and context.dictates(name, ours):
        return holds(theirs, " ".join(ours))
    if len(ours) <= _NAME_WORDS:  # A label that is all in the user's words must keep one.
        return not (ours and theirs and set(ours) <= set(context.asked) - set(theirs))
    known, values = {*context.found, *context.asked}, values_in(set(ours))
    # Where the source made some values up, those that a result also holds are chance.
    carried = values - set(context.asked) if values <= known else set()
    if len(copied := set(ours) & known) >= _COPIED * len(set(ours)):
        carried |= copied
    return len(carried & set(theirs)) >= _MIN_OVERLAP * len(carried)


def _is_as_timely(ours: list[str], theirs: list[str], context: Context) -> bool:
    """A day or an hour is free unless the user spoke of one, or a result gave that moment."""
    if not any(map(context.settles, filter(is_year, ours))):
        ours, theirs = (list(filterfalse(is_year, each)) for each in (ours, theirs))
    days, clocks = (list(filter(test, ours)) for test in (is_day, is_clock))
    is_found = bool(clocks) and all(map(context.settles, days))
    asks_day = _SPEAKS_OF_DAYS.search(context.request) or any(map(is_day, context.asked))
    asks_hour = _SPEAKS_OF_HOURS.search(context.request) or any(map(is_clock, context.asked))
    if asks_hour or (is_found and all(map(context.settles, clocks))):
        return set(ours) - {"0h00"} == set(theirs) - {"0h00"}
    if asks_day or is_found:
        return set(ours) - set(clocks) == {word for word in theirs if not is_clock(word)}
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


def _overlap(ours: list[str], theirs: list[str]) -> float:
    return 2 * len(set(ours) & set(theirs)) / (len(set(ours)) + len(set(theirs)))
