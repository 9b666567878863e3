"""What a value looks like: words, code, a typed password or a generated key."""

import re
from collections.abc import Iterator
from string import ascii_lowercase, ascii_uppercase, digits

from otel_attribution._internal.redaction.findings import PLACEHOLDER, Finding

# A string in any quotes, at any depth of JSON escaping. One that was cut off ends with its line.
QUOTED = (
    r"""(?:[bruNLE@]|br|rb)?(?P<escape>\\{0,15}+)(?P<quote>["'`])(?:(?P=quote){2}(?=\w))?"""
    r"""(?P<quoted>(?:[^"'`\\\n]++|(?!(?P=escape)(?P=quote))(?:\\++[^\n]|["'`]))*+)"""
)
QUOTE = r"""\\{0,15}+["']"""
BARE = r"""(?P<bare>[^\s"'`\\]{1,2000}+)"""
ARGUMENT = rf"(?:{QUOTED}|{BARE})"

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
    r"[(\[{]|[*&!$]?[A-Za-z_][\w.:>-]*+(?:[(\[<](?:[\w.,=*(\[\]]*+[)\]>].*|[A-Za-z_.,=(\[]*+\]*+))$"
)
_LOCATION = re.compile(
    r"\w+://|\w*+\]\(|[~.]{0,2}/[\w.-]+/|[\w.+-]+@[\w-]+\.[a-z]{2}|[\w/.-]+\.[a-z]{2,4}(?::\d+)*$"
)
_MEASURE = re.compile(
    r"(?i)[\d.,:+-]++(?:[a-z]{1,2}|-[a-z-]++|t[\d:.+z-]++)?|(?:sha|aes|rsa|utf|base|pbkdf|argon|oauth|python|ed|hs|rs|v)-?[\d.]++\w{0,3}"
)
_SYMBOL_IN_WORD = re.compile(r"[a-z0-9][!#$*^]|^[a-z]{3,20}+[@%&+][a-z]{3,20}+[0-9]++$")
_WORD_AND_DIGITS = re.compile(r"[A-Za-z][a-z]{3,20}+(?:[_-][a-z]{4,20}+)?[0-9]{1,4}+[!?]?")
_LONG_HEX = re.compile(r"[0-9a-f]{32,}+")
_PLAIN_WORDS = re.compile(r"[^\W_]++(?: [^\W_]++)*+")
# The words of a sentence about a password, as in "must be longer" and "is incorrect".
_SENTENCE_WORD = re.compile(
    r"(?i)\b(?:the|an?|is|are|was|be|must|should|can|will|has|have|not?|to|for|of|in|on|at|and|or"
    r"|if|it|this|that|with|from|as|by|too|you|your|my|please|enter|same|here|there|below|above"
    r"|(?:in)?valid|incorrect|correct(?! \w)|wrong|right|weak|strong|short|long|empty|blank|set"
    r"|reset|ok|okay|fine|good|bad|safe|(?:in)?secure|private|unknown|sent|lost|old|new|now|ready"
    r"|hidden|forgotten|stolen|broken|given|shown|known|unique|simple|complex|easy|hard|random"
    r"|different|present|absent|public|mandatory|necessary|temporary|important|case|what|again"
    r"|option|flag|argument|parameter|value|text|\w+(?:ed|ing|ly|ble|ive))\b"
)
_IDENTIFIER = re.compile(
    r"[a-z]++[0-9]?(?:[._]++[a-z]++[0-9]?)++|[A-Za-z_]++=(?:[A-Za-z_.]++|\$.*)"
)


def secret(match: re.Match[str]) -> Iterator[Finding]:
    """The match's last group, unless it only stands for a secret."""
    group = match.lastgroup or 0
    if not is_stand_in(value := match[group]):
        yield Finding(*match.span(group), spreads=is_no_word(value))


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
    if len(value) < 16 or not looks_typed(value):
        return False
    return _changes(value) > 0.25 or bool(_LONG_HEX.fullmatch(value))


def looks_strong(value: str) -> bool:
    """Enough like a password or key to be taken for one where the context only hints at it."""
    is_mixed = _mixes_all_kinds(value) or bool(_SYMBOL_IN_WORD.search(value))
    return (len(value) >= 8 and is_mixed and looks_typed(value)) or looks_generated(value)


def looks_chosen(value: str) -> bool:
    """A strong password, or one like `summer2024`, which could as well be a user's name."""
    is_weak = len(value) >= 7 and _WORD_AND_DIGITS.fullmatch(value)
    return looks_typed(value) if is_weak else looks_strong(value)


def is_pass_phrase(value: str) -> bool:
    """One or more words that are no part of a sentence."""
    return (
        len(value) > 5 and bool(_PLAIN_WORDS.fullmatch(value)) and not _SENTENCE_WORD.search(value)
    )


def looks_random(value: str) -> bool:
    """Keys change between capitals, small letters and digits far more often than names do."""
    return _mixes_all_kinds(value) and _changes(value) > 0.42


def _mixes_all_kinds(value: str) -> bool:
    return set(value.translate(_KINDS)) >= set("aA0")


def _changes(value: str) -> float:
    kinds = value.translate(_KINDS)
    return sum(map(kinds.count, ("aA", "Aa", "a0", "0a", "A0", "0A"))) / len(value)
