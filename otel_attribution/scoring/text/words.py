"""Text as words and values. This runs on every step, so it stays in C string calls."""

import re
import string
from itertools import filterfalse

# Stands for a decimal point while the other punctuation is blanked.
_POINT = "_"
_SEPARATORS = string.punctuation.replace(_POINT, "") + string.whitespace + "\x1c\x1d\x1e\x1f"
_PLAIN = bytes.maketrans(
    (string.ascii_uppercase + _SEPARATORS).encode(),
    (string.ascii_lowercase + " " * len(_SEPARATORS)).encode(),
)
_WIDE_SPACES = [*"\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000", *map(chr, range(0x2000, 0x200B))]
# Signs, quotes and scripts that touch a value with no space between, as in 23°C.
_UNSPACED = re.compile(r"[£¥°«»\u201c-\u201e\u20a0-\u20bf\u3001-\u9fff\uac00-\ud7af\uff00-\uffef]+")
# Each pattern opens with a literal, which the engine finds without trying every position.
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}\b)")
_DECIMALS = re.compile(r"\.(?<=\d\.)(?:0+\b|(\d*[1-9])0*)")
_HAS_DIGIT = re.compile(r"\d").search
_MIN_VALUE_LENGTH = 2
_CHARACTERS_PER_WORD = 12  # Enough for most code and JSON too.


def spaced(text: str | None) -> bytes:
    """The words of a text in UTF-8, with only blanks between. A list costs ten times as much."""
    if not text:
        return b""
    if not text.isascii():
        text = text.lower()
        for space in _WIDE_SPACES:
            text = text.replace(space, " ")
        text = _UNSPACED.sub(r" \g<0> ", text)
    text = text.replace(_POINT, " ")
    if "\\" in text:  # One character is found many times faster than two.
        text = text.lower().replace("\\n", " ")
    text = _DECIMALS.sub(lambda m: _POINT + m[1] if m[1] else "", _THOUSANDS.sub("", text))
    return text.encode(errors="replace").translate(_PLAIN)


def split_words(text: str | None) -> list[str]:
    """Lower-case words, with `1,200.50` and `1200.5` alike."""
    return spaced(text).decode().split()


def edge_words(text: bytes, count: int) -> list[str]:
    """The first and the last `count` words of a spaced text, none of them twice."""
    words = text.decode().split(None, count)
    if len(words) > count:
        words[count:] = words[count].rsplit(None, count)[-count:]
    return words


def edge_words_of_long(text: str, count: int) -> list[str] | None:
    """As `edge_words`, without reading the middle. None if the text is short or has few blanks."""
    reach = count * _CHARACTERS_PER_WORD
    if len(text) < 3 * reach:
        return None
    head = split_words(text[:reach].rpartition(" ")[0])
    tail = split_words(text[-reach:].partition(" ")[2])
    return head[:count] + tail[-count:] if min(len(head), len(tail)) >= count else None


def values_in(words: set[str]) -> set[str]:
    """Numbers and ids: the words whose source a reader would ask for."""
    return {
        word
        for word in filterfalse(str.isalpha, words)
        if len(word) >= _MIN_VALUE_LENGTH and _HAS_DIGIT(word) and word.isascii()
    }
