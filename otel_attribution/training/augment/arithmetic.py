"""Numbers that an answer may state although nothing showed them, since it worked them out."""

from collections.abc import Sequence
from itertools import accumulate

from otel_attribution.training.augment.terms import is_number

# With more operands than this, almost any number is the sum or product of two of them.
_MAX_OPERANDS = 24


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
