"""Whether a replay ended rightly. The model that plays it is never shown any of this."""

import re
from collections import Counter
from dataclasses import dataclass
from math import ceil

from otel_attribution.scoring.words import split_words, values_in
from otel_attribution.training.augment.recordings import Recording

WRONG_ANSWER = "the answer lacks facts of the right one"
INVENTED_VALUE = "the answer states a value found nowhere"
WRONG_WRITES = "it did not make the changes that its source made"

# A long answer can be right without repeating every detail. Up to four facts, this means all.
_SHARE_OF_FACTS = 0.8
_FIELD_WORDS = 3
_FIELD_END = re.compile(r"[\n{}\[\]]|,(?!\d)")
_LIST_MARK = re.compile(r"^\s*\d{1,2}[.)](?=\s)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Expectation:
    facts: frozenset[str]  # Each is some words in a row.
    values: frozenset[str]  # Numbers and ids that the source stated, and may have worked out.
    writes: frozenset[Recording] | None  # None if the source failed, and so is no guide.

    @property
    def is_empty(self) -> bool:
        return not self.facts and not self.writes

    def problem(self, answer: str, seen: str, calls: list[Recording]) -> str | None:
        """`seen` is all that the replay was told: instructions, the user's words and results."""
        words = _words(answer)
        if sum(_holds(words, fact) for fact in self.facts) < ceil(
            _SHARE_OF_FACTS * len(self.facts)
        ):
            return WRONG_ANSWER
        if values_in(set(words)) - self.values - set(split_words(seen)):
            return INVENTED_VALUE
        writes = Counter(call for call in calls if call.is_write)
        if self.writes is not None and writes != Counter(self.writes):
            return WRONG_WRITES
        return None


def expect(answer: str, said: str, given: str, recordings: list[Recording]) -> Expectation:
    """What a successful run found out: its answer's numbers, and the fields of results in it.

    `said` is all its replies. What was `given`, in the task or the instructions, proves nothing.
    """
    words, known = _words(answer), split_words(given)
    numbers = {word for word in words if any(map(str.isdigit, word))}
    fields = {field for each in recordings for field in _fields(each.step.output or "")}
    facts = numbers | {field for field in fields if _holds(words, field)}
    return Expectation(
        facts=frozenset(fact for fact in facts if not _holds(known, fact)),
        values=frozenset(numbers | values_in(set(split_words(said)))),
        writes=frozenset(each for each in recordings if each.is_write),
    )


def expect_exactly(answer: str, writes: frozenset[Recording] | None) -> Expectation:
    """A label's answer, which must appear whole."""
    words = split_words(answer)
    return Expectation(frozenset([" ".join(words)] if words else []), frozenset(words), writes)


def _words(text: str) -> list[str]:
    return split_words(_LIST_MARK.sub("", text))


def _holds(words: list[str], phrase: str) -> bool:
    return f" {phrase} " in f" {' '.join(words)} "


def _fields(result: str) -> set[str]:
    """The short values without digits in JSON, YAML or a list, such as a city or a status."""
    values = (split_words(part.rpartition(":")[2]) for part in _FIELD_END.split(result))
    return {" ".join(v) for v in values if 0 < len(v) <= _FIELD_WORDS and "".join(v).isalpha()}
