"""What a value looks like: words, code, a typed password or a generated key."""

import re
from string import ascii_lowercase, ascii_uppercase, digits

from otel_attribution._internal.redaction.findings import PLACEHOLDER

# A string in any quotes, at any depth of JSON escaping. One that was cut off ends with its line.
QUOTED = (
    r"""(?:[bruNLE@]|br|rb)?(?P<escape>\\{0,15}+)(?P<quote>["'`])(?:(?P=quote){2}(?=\w))?"""
    r"""(?P<quoted>(?:[^"'`\\\n]++|(?!(?P=escape)(?P=quote))(?:\\++[^\n]|["'`]))*+)"""
)

_KINDS = str.maketrans(
    ascii_lowercase + ascii_uppercase + digits, "a" * 26 + "A" * 26 + "0" * 10, "+/=_.-"
)
_STAND_IN = re.compile(
    r"\$\{?[A-Z_][A-Z0-9_]*+\}?|\$[a-z_]++|\$?\{\{?[\w .:|()\[\]'-]*+\}?\}?"
    r"|\$\(.*|%\(?\w*+\)?[s%]?"
    r"|\$[\d.,]++|<[\w -]*+>?|[*xX•.…#_-]++|(?i:none|null|nil|true|false|undefined"
    r"|str|string|bytes|int|bool"
    r"|required|optional|(?:your|my)[_ -][a-z_ -]*+|\[?redacted\]?)"
)
_WORDS = re.compile(
    r"[_$@*-]{0,2}(?:[^\W\d]++[ ./:'\u2019,-]{0,3}+)++[!?]?|[0-9]{1,3}(?:\.[0-9]*+)?"
)
_CODE = re.compile(
    r"[(\[{]|[*&!$]?[A-Za-z_][\w.:>-]*+(?:[(\[<](?:[\w.,=*(\[\]]*+[)\]>].*|[A-Za-z_.,=(\[]*+))$"
)
_LOCATION = re.compile(
    r"\w+://|[~.]{0,2}/[\w.-]+/|[\w.+-]+@[\w-]+\.[a-z]{2}|[\w/.-]+\.[a-z]{2,4}(?::\d+)*$"
)
_MEASURE = re.compile(
    r"(?i)[\d.,:+-]++(?:[a-z]{1,2}|-[a-z-]++|t[\d:.+z-]++)?|(?:sha|aes|rsa|utf|base|pbkdf|argon|oauth|python|ed|hs|rs|v)-?[\d.]++\w{0,3}"
)
_SYMBOL_IN_WORD = re.compile(r"[a-z0-9][!#$*^]")
_IDENTIFIER = re.compile(
    r"[a-z]++[0-9]?(?:[._]++[a-z]++[0-9]?)++|[A-Za-z_]++=(?:[A-Za-z_.]++|\$.*)"
)


def is_stand_in(value: str) -> bool:
    """A reference to a secret, or a mask: `$TOKEN`, `{password}`, `<your key>`, `****`."""
    if not value.strip() or PLACEHOLDER.search(value):
        return True
    return bool(_STAND_IN.fullmatch(value)) and not _mixes_all_kinds(value)


def is_code(value: str) -> bool:
    return bool(_CODE.match(value) or _IDENTIFIER.fullmatch(value))


def is_no_word(value: str) -> bool:
    """Tells `hunter2` from `required` and `self.token`."""
    return len(value) > 3 and (
        not _WORDS.fullmatch(value) or (len(value) > 15 and _changes(value) > 0.35)
    )


def looks_typed(value: str) -> bool:
    """Enough like a password to be taken for one in a sentence that speaks of one."""
    return (
        len(value) >= 6
        and " " not in value
        and is_no_word(value)
        and any(map(str.isalnum, value))
        and not (is_code(value) or _LOCATION.match(value) or _MEASURE.fullmatch(value))
    )


def looks_generated(value: str) -> bool:
    return len(value) >= 16 and looks_typed(value) and _changes(value) > 0.25


def looks_strong(value: str) -> bool:
    """Enough like a password or key to be taken for one where the context only hints at it."""
    is_mixed = _mixes_all_kinds(value) or bool(_SYMBOL_IN_WORD.search(value))
    return (len(value) >= 8 and is_mixed and looks_typed(value)) or looks_generated(value)


def looks_random(value: str) -> bool:
    """Keys change between capitals, small letters and digits far more often than names do."""
    return _mixes_all_kinds(value) and _changes(value) > 0.42


def _mixes_all_kinds(value: str) -> bool:
    return set(value.translate(_KINDS)) >= set("aA0")


def _changes(value: str) -> float:
    kinds = value.translate(_KINDS)
    return sum(map(kinds.count, ("aA", "Aa", "a0", "0a", "A0", "0A"))) / len(value)
