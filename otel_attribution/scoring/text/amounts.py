"""Tell values that need a source from those that a reply may have worked out."""

import re

_SHORTEST = 4
_MOST_NUMBERS = 60
_MULTIPLES = range(2, 10)
_AMOUNT = re.compile(r"\d{1,7}(?:_\d{1,2})?").fullmatch  # `words.spaced` writes the point so.
_YEAR = re.compile(r"20\d\d").fullmatch
_WITH_UNIT = re.compile(r"\d{1,3}[a-z]{1,4}(?:\d\d[a-z]?)?").fullmatch  # 10am, 3rd, 2h30m


def distinctive_values(values: set[str], reply: set[str]) -> set[str]:
    """Without short ones, and sums, differences and multiples of the reply's other numbers."""
    kept = {value for value in values if len(value) >= _SHORTEST and not _WITH_UNIT(value)}
    numbers = {_cents(word) for word in sorted(filter(_AMOUNT, reply))[:_MOST_NUMBERS]}
    return {value for value in kept if not (_AMOUNT(value) and _follows(_cents(value), numbers))}


def is_date_part(value: str) -> bool:
    """A day, an hour, a year or a span of time, as far as its form tells."""
    return len(value) <= 2 or bool(_WITH_UNIT(value) or _YEAR(value))


def _cents(word: str) -> int:
    return round(float(word.replace("_", ".")) * 100)


def _follows(amount: int, numbers: set[int]) -> bool:
    others = numbers - {amount, 0}
    return any(
        amount - other in others
        or amount + other in others
        or (amount % other == 0 and amount // other in _MULTIPLES)
        for other in others
    )
