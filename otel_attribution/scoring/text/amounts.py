"""Tell values that need a source from those that a reply may have worked out."""

import re

from otel_attribution.scoring.text.words import split_words

_SHORTEST = 4
_MOST_NUMBERS = 60
_MULTIPLES = range(2, 10)
_AMOUNT = re.compile(r"\d{1,7}(?:_\d{1,2})?").fullmatch  # `words.spaced` writes the point so.
_YEAR = re.compile(r"(?:1[6-9]|20)\d\d").fullmatch
_ID = re.compile(r"(?=(?:\D*\d){6})[a-z\d]{8,}").fullmatch
_QUANTITY = re.compile(
    r"[$£¥\u20a0-\u20bf] ?([\d.,]+)"
    r"|\b([\d.,]{1,20}) ?(?:[%°€元円]"
    r"|(?:usd|eur|euros?|dollars|degrees|units|items|points|k[gm])\b)",
    re.IGNORECASE,
)
_WITH_UNIT = re.compile(r"\d{1,3}[a-z]{1,4}(?:\d\d[a-z]?)?").fullmatch  # 10am, 3rd, 2h30m


def distinctive_values(values: set[str], reply: set[str]) -> set[str]:
    """Without short ones, and sums, differences and multiples of the reply's other numbers."""
    kept = {value for value in values if len(value) >= _SHORTEST and not _WITH_UNIT(value)}
    numbers = {_cents(word) for word in sorted(filter(_AMOUNT, reply))[:_MOST_NUMBERS]}
    return {value for value in kept if not (_AMOUNT(value) and _follows(_cents(value), numbers))}


def date_parts(values: set[str], text: str) -> set[str]:
    """Days, hours, years and spans of time, as far as their form and their units tell."""
    return {v for v in values if len(v) <= 2 or _WITH_UNIT(v) or _YEAR(v)} - quantities(text)


def quantities(text: str) -> set[str]:
    """The numbers that have a currency or another unit."""
    return set(split_words(" ".join(map("".join, _QUANTITY.findall(text)))))


def is_id(value: str) -> bool:
    """Too long to have been worked out, or known by heart."""
    return bool(_ID(value))


def has_amount(text: str | None) -> bool:
    return any(map(_AMOUNT, split_words(text)))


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
