"""Text as words and values. This runs on every step, so it stays in C string calls."""

import re
import string
from itertools import filterfalse

# Stands for a decimal point while the other punctuation is blanked.
_POINT = "_"
_BLANKS = bytes.maketrans(
    (_PUNCTUATION := string.punctuation.replace(_POINT, "").encode()), b" " * len(_PUNCTUATION)
)
# Each pattern opens with a literal, which the engine finds without trying every position.
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}\b)")
_DECIMALS = re.compile(r"\.(?<=\d\.)(?:0+\b|(\d*[1-9])0*)")
_HAS_DIGIT = re.compile(r"\d").search
_MIN_VALUE_LENGTH = 2


def split_words(text: str | None) -> list[str]:
    """Lower-case words, with `1,200.50` and `1200.5` alike."""
    if not text:
        return []
    text = text.lower().replace(_POINT, " ")
    if "\\" in text:  # One character is found many times faster than two.
        text = text.replace("\\n", " ")
    text = _DECIMALS.sub(_decimals, _THOUSANDS.sub("", text))
    return text.encode(errors="replace").translate(_BLANKS).decode().split()


def values_in(words: set[str]) -> set[str]:
    """Numbers and ids: the words whose source a reader would ask for."""
    return {
        word
        for word in filterfalse(str.isalpha, words)
        if len(word) >= _MIN_VALUE_LENGTH and _HAS_DIGIT(word) and word.isascii()
    }


def _decimals(match: re.Match[str]) -> str:
    return _POINT + match[1] if match[1] else ""
