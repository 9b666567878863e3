"""Whether a replay ended correctly. The model that produces it is never shown any of this."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from otel_attribution.scoring.text.words import values_in
from otel_attribution.training.augment.facts import Facts
from otel_attribution.training.augment.recorded_calls import RecordedCall, ReplayedCall
from otel_attribution.training.augment.terms import figures, is_number, terms

WRONG_ANSWER = "the answer lacks facts of the right one"
INVENTED_VALUE = "the answer states a value found nowhere"
WRONG_WRITES = "it did not make the changes that its source made"

_THOUGHTS = re.compile(r"(?s)<([\w-]{0,20}(?:think|thought)\w{0,20})>.*?(?:</\1>|$)")
# With more operands than this, almost any number is the sum or product of two of them.
_MAX_OPERANDS = 24


@dataclass(frozen=True, slots=True)
class Expectation:
    facts: Facts
    values: frozenset[str]  # Numbers and ids that the source stated, and no result held.
    writes: frozenset[RecordedCall] | None  # None if the source failed, and so is no guide.

    @property
    def is_empty(self) -> bool:
        return not self.facts.stated and not self.writes

    def problem(self, answer: str, prompt: str, calls: list[ReplayedCall]) -> str | None:
        """`prompt` is the replay's instructions and the user's words."""
        writes = [call for call in calls if call.recorded.is_write]
        made = Counter(call.recorded for call in writes)
        if self.writes is not None and made != Counter(self.writes):
            return WRONG_WRITES
        answer = _THOUGHTS.sub("", answer)
        written = "\n".join(f"{call.input or ''}\n{call.output or ''}" for call in writes)
        seen = set(terms("\n".join([prompt, written, *(call.output or "" for call in calls)])))
        if not self.facts.are_in(answer, seen, written):
            return WRONG_ANSWER
        words = terms(answer)
        if unexplained(words, values_in(set(words)) - self.values - seen, self.facts.given):
            return INVENTED_VALUE
        return None


def expect(
    answer: str, replies: str, request: str, given: str, recordings: list[RecordedCall]
) -> Expectation:
    """What a successful run found out and changed. `replies` is all its replies."""
    writes = [each for each in recordings if each.is_write]
    results = [each.step.output or "" for each in recordings]
    written = [f"{each.step.input or ''}\n{each.step.output or ''}" for each in writes]
    return Expectation(
        facts=Facts.of(_THOUGHTS.sub("", answer), request, given, results, written),
        values=frozenset(figures(terms(f"{answer}\n{replies}")) - set(terms("\n".join(results)))),
        writes=frozenset(writes),
    )


def expect_exactly(answer: str, writes: frozenset[RecordedCall] | None) -> Expectation:
    """A label's answer, which must appear whole."""
    words = terms(answer)
    facts = Facts(frozenset([" ".join(words)] if words else []))
    return Expectation(facts, frozenset(words), writes)


def unexplained(words: list[str], unseen: set[str], asked: Sequence[str]) -> set[str]:
    """The `unseen` values that do not follow from the numbers around them or in the task."""
    left = set(unseen)
    numbers = list(filter(is_number, words))
    given = [_value(word) for word in filter(is_number, asked)][:_MAX_OPERANDS]
    for _ in range(2):  # A total may be stated before the subtotals that it adds up.
        for place, word in enumerate(numbers):
            if word in left:
                near = numbers[max(0, place - _MAX_OPERANDS) : place + _MAX_OPERANDS]
                if _follows(word, [_value(each) for each in near if each not in left], given):
                    left.remove(word)
    return left


def _follows(word: str, stated: list[float], given: list[float]) -> bool:
    operands = {*stated, *given}
    results = {
        result for a in operands for b in operands for result in (a + b, a - b, a * b, a / (b or 1))
    }
    results |= {total for start in range(len(stated)) for total in accumulate(stated[start:])}
    return any(abs(result - _value(word)) < 0.005 for result in results)


def _value(word: str) -> float:
    return float(word.replace("_", "."))
