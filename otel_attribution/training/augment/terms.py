"""Text as terms: words, with each date and time of day spelled one way."""

import re
from collections.abc import Sequence

from otel_attribution.scoring.text.words import split_words

_MONTHS = "january february march april may june july august september october november december"
_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTHS.split(), 1)}
_MONTH = rf"\b(?P<month>{'|'.join([*_MONTHS.split(), *_NUMBERS, 'sept'])})\b\.?"
_DAY = r"\b(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b(?![:.]\d)"
_DATES = [
    re.compile(r"(?<=\b\d{4})[-/](?P<month>[01]\d)[-/](?P<day>[0-3]\d)(?:t(?=\d)|\b)"),
    re.compile(rf"{_MONTH} (?:the )?{_DAY}"),
    re.compile(rf"{_DAY} (?:of )?{_MONTH}"),
]
_TIME = re.compile(
    r"(?<![\d.:])\b(?P<hour>[012]?\d)(?::(?P<minute>[0-5]\d)(?::[0-5]\d(?:\.\d+)?z?)?"
    r"|(?= ?[ap]\.?m\b))"
    r"(?: ?(?P<half>[ap])\.?m\b)?"
)
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_LIST_MARK = re.compile(r"^[ \t#*]*\d{1,2}[.)](?=\s)", re.MULTILINE)
# What redaction left of an address or a key is one id, and so is given a digit.
_PLACEHOLDER = re.compile(r"\[([A-Z]+)_([0-9a-f]{4})\]")
_TYPOGRAPHY = re.compile(r"[^\w\x00-\x7f]")
_STOP_WORDS = frozenset("a an and at by for from in is of on or s the to with".split())

is_number = re.compile(r"\d{1,12}(?:_\d{1,6})?").fullmatch
is_year = re.compile(r"(?:19|20)\d\d").fullmatch
is_day = re.compile(r"m\d+d\d+").fullmatch
is_time = re.compile(r"\d+h\d\d").fullmatch


def terms(text: str | None) -> list[str]:
    """`2 PM on May 19th` and `2024-05-19 14:00` share `m5d19` and `14h00`."""
    text = _PLACEHOLDER.sub(r" \g<1>0\2 ", _LIST_MARK.sub("", text or ""))
    text = _TYPOGRAPHY.sub(" ", text).lower().replace("\\n", " ")
    for pattern in _DATES:
        text = pattern.sub(_day, text)
    words = split_words(_ORDINAL.sub("", _TIME.sub(_time, text)))
    return [word for word in words if word not in _STOP_WORDS] or words


def figures(words: list[str]) -> set[str]:
    """Numbers, ids, dates and times."""
    return {word for word in words if any(map(str.isdigit, word))}


def contains(words: Sequence[str], phrase: str) -> bool:
    return f" {phrase} " in f" {' '.join(words)} "


def _day(match: re.Match[str]) -> str:
    month = _NUMBERS.get(match["month"][:3]) or int(match["month"])
    return f" m{month}d{int(match['day'])} "


def _time(match: re.Match[str]) -> str:
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p")
    return f" {hour}h{match['minute'] or '00'} "
