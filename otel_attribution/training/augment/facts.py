"""What a source's answer says, and which of it another answer may leave out."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from otel_attribution.training.augment.terms import (
    contains,
    figures,
    is_day,
    is_number,
    is_year,
    terms,
)

# A long answer can be right without repeating every detail. Up to four facts, this means all.
_SHARE_OF_FACTS = 0.8
_SHARE_IF_BRIEF = 0.25
_FIELD_WORDS = 3
_FIELD_END = re.compile(r"[\n{}\[\]]|\\n|,(?!\d)")
_SENTENCE_END = re.compile(r"(?<=[a-z0-9)][.!?])\s|\n")
_CITATION = re.compile(r"(?i)\b(?:according to|based on) [^,:\n]{1,200}[,:]")
_LITERALS = frozenset(["true", "false", "null", "none"])
_QUESTION = re.compile(
    r"(?i)\b(?:what|which|who|where|when|why|how|whether|recommend|let me know"
    r"|(?:tell|give|show|get) (?:me|us))\b"
)
_SECOND_ITEM = re.compile(r"(?:^|\s)2[.)] ")
_FORMAT = re.compile(r"(?i)\bformat\b")
_FORMATTED = re.compile(r"\d+(?:[-/:]\d+)+(?: \d+(?::\d+)+)?")
_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]{2,}(?= [a-z]|[.,])(?<!day)")


@dataclass(frozen=True, slots=True)
class Facts:
    """Each is some terms in a row: a figure, or a field of a result."""

    stated: frozenset[str]
    derived: frozenset[str] = frozenset()  # What the source worked out, such as a total.
    # The facts of its first sentence with any. None if no briefer answer will do.
    first_sentence: frozenset[str] | None = None
    verbatim: frozenset[str] = frozenset()  # Dates and times, where the user set a format.
    done: frozenset[str] | None = None  # Of the writes, if the user asked for nothing else.
    fields: frozenset[str] = frozenset()
    given: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, answer: str, request: str, given: str, results: list[str], writes: list[str]
    ) -> "Facts":
        """What was `given`, in the task or the instructions, proves nothing."""
        extractor = cls(frozenset(), fields=_fields(results), given=tuple(terms(given)))
        stated, found = extractor._facts_in(answer), set(terms("\n".join(results)))
        sentences = _SENTENCE_END.split(_CITATION.sub("", answer))
        only_acts = bool(writes) and not _QUESTION.search(request)
        first_sentence = next(filter(None, map(extractor._facts_in, sentences)), frozenset())
        # Where several things were asked, a briefer answer has often skipped one.
        asks_several = len(_QUESTION.findall(request)) + len(_SECOND_ITEM.findall(request)) > 1
        return replace(
            extractor,
            stated=stated,
            derived=frozenset(fact for fact in stated - found if is_number(fact) and len(fact) > 1),
            first_sentence=None if asks_several and not only_acts else first_sentence,
            verbatim=frozenset(_FORMATTED.findall(answer)[:1] if _FORMAT.search(request) else ()),
            done=extractor._facts_in("\n".join(writes)) if only_acts else None,
        )

    def are_in(self, answer: str, seen: set[str], written: str) -> bool:
        """`written` is the replay's own writes, and `seen` the terms of all that it was shown."""
        words = terms(answer)
        present = {fact for fact in self.stated if contains(words, fact)}
        if not all(seen.issuperset(fact.split()) for fact in present & self.fields):
            return False  # A guess, however right, is no run to learn from.
        if not all(text in answer for text in self.verbatim):
            return False
        if self.derived <= present and len(present) >= _SHARE_OF_FACTS * len(self.stated):
            return True
        # A briefer answer may leave facts out, but may put nothing in their place.
        if self.first_sentence is None or not set(terms(" ".join(_NAME.findall(answer)))) <= seen:
            return False
        others = self._facts_in(answer) - self.stated
        if self.done is not None:
            is_about_them = not set(words).isdisjoint(terms(written))
            return is_about_them and others <= self.done | self._facts_in(written)
        is_enough = len(present) >= _SHARE_IF_BRIEF * len(self.stated)
        return is_enough and not others and self.first_sentence | self.derived <= present

    def _facts_in(self, text: str) -> frozenset[str]:
        words = terms(text)
        facts = figures(words) | {field for field in self.fields if contains(words, field)}
        if any(map(is_day, words)):  # People leave the year out of a date.
            facts = {fact for fact in facts if not is_year(fact)}
        return frozenset(fact for fact in facts if not contains(self.given, fact))


def _fields(results: Iterable[str]) -> frozenset[str]:
    """The short values without digits in JSON, YAML or a list, such as a city or a status."""
    parts = {part for result in results for part in _FIELD_END.split(result)}
    values = (terms(part.rpartition(":")[2]) for part in parts)
    fields = (" ".join(v) for v in values if len(v) <= _FIELD_WORDS and "".join(v).isalpha())
    return frozenset(field for field in fields if len(field) > 1) - _LITERALS
