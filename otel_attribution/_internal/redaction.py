"""Replace secrets and personal data with placeholders such as `[EMAIL_3f2a]`.

Equal values get equal placeholders in every text and process, so a value can still be followed
from step to step. The suffix is 16 bits of a hash: enough to tell values apart, too few to give
one back. Patterns cannot find everything; a person's name, for one, stays.

Every repeat below is bounded, or possessive and tried once a word, which keeps the time linear.
"""

import hashlib
import ipaddress
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise

from otel_attribution._internal.gil import pause

_PLACEHOLDER = re.compile(r"\[[A-Z]+_[0-9a-f]{4}\]")
# A secret found by its name is also removed where it appears without one.
_MAX_REMEMBERED = 64
_MIN_REMEMBERED_LENGTH = 6

# The start of a word, also after the "\n" of JSON text.
_START = r"(?:(?<![A-Za-z0-9\\])|(?<=\\[nrt])|(?<=\\)(?![nrt]))"
_NUMBER_START = rf"(?<![0-9]\.)(?<![#_]){_START}"
_NUMBER_END = r"(?![A-Za-z0-9]|[.-][0-9])"
_ASSIGNS = r"""\\{0,3}["']?[ \t]{0,8}(?:=>|[:=](?!=)|\b is\b:?)[ \t]{0,8}"""
_QUOTED = r"""\\{0,3}(?P<quote>["'])(?P<value>(?:(?!\\{0,3}(?P=quote))[^\n]){1,2000}+)"""
_BARE = r"""(?P<bare>[^\s"'\\,;&(){}\[\]<>]{3,2000}+)(?![(\[])"""
_SECRET_NAME = (
    r"(?i:pass(?:word|wd|phrase|code)|pwd|secret|credentials?|(?<![a-z])(?:pin|cv[vc]|sig)"
    r"|(?:api|access|secret|private|account|signing|encryption|licen[sc]e)[ _-]?key|token)"
)
_PERSONAL_NAME = (
    r"(?i:(?<![a-z])(?:ssn|dob)|date[ _]of[ _]birth|birth[ _]?date|(?:phone|mobile|passport)"
    r"(?:[ _]?(?:number|no))?|(?:account|routing|card|social[ _]security)[ _]?number)"
)
_VENDOR_KEY = (
    r"(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|hf_|gsk_"
    r"|xai-|pplx-|npm_|pypi-|AIza|ya29\.|SG\.)[A-Za-z0-9_-]{16,}+(?:\.[A-Za-z0-9_-]{16,}+)?"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}"
)
_STREET = "Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Court|Place|Terrace|Way"


def _passes_luhn(value: str) -> bool:
    digits = [int(each) for each in reversed(value) if each.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10 == 0


def _is_iban(value: str) -> bool:
    packed = value.replace(" ", "")
    return int("".join(str(int(each, 36)) for each in packed[4:] + packed[:4])) % 97 == 1


def _is_host_address(value: str) -> bool:
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)


def _looks_random(value: str) -> bool:
    """Keys change between capitals, small letters and digits far more often than names do."""
    kinds = [(each.isupper(), each.isdigit()) for each in value if each.isalnum()]
    changes = sum(before != after for before, after in pairwise(kinds))
    return len(set(kinds)) == 3 and changes > 0.4 * len(value)


def _has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))


def _is_no_word(value: str) -> bool:
    """Tells `password: hunter2` from `password is required` and `token = self.token`."""
    return not re.fullmatch(r"[A-Za-z][a-z]*+(?:[._][a-z]++)*+[.:!?]?|[0-9]{1,3}\.?", value)


@dataclass(frozen=True, slots=True)
class _Rule:
    kind: str
    pattern: str  # Replaces its group "value" or "bare" if it has one, else the whole match.
    holds: Callable[[str], bool] = bool
    remember: bool = False


_RULES = (
    _Rule(
        "SECRET",
        r"-----BEGIN[ A-Z0-9]{0,30}PRIVATE KEY[ A-Z]{0,6}-----(?:(?!-----)[\s\S])*+"
        r"(?:-----END[ A-Z0-9]{0,50}-----)?",
    ),
    _Rule("SECRET", r"""://[^\s:/@"']{0,200}+:(?P<value>[^\s/"']{1,200})@""", remember=True),
    _Rule("SECRET", r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
    _Rule("SECRET", rf"{_START}(?:{_VENDOR_KEY})"),
    _Rule("SECRET", r"(?:[Bb]earer|Basic) (?P<value>[\w.~+/=-]{8,}+)", _is_no_word, True),
    _Rule("SECRET", rf"""(?i:cookie){_ASSIGNS}\\?["']?(?P<value>[\w-]{{1,80}}+=[^\n"'\\]++)"""),
    _Rule("SECRET", rf"""(?i:authorization){_ASSIGNS}\\?["']?(?:[Tt]oken )?{_BARE}""", _has_digit),
    _Rule("SECRET", rf"{_SECRET_NAME}{_ASSIGNS}{_QUOTED}", remember=True),
    _Rule("SECRET", rf"{_SECRET_NAME}{_ASSIGNS}{_BARE}", _is_no_word, remember=True),
    _Rule("SECRET", rf"(?i:pass(?:word|wd)|secret|api_?key|cv[vc])(?:=|: ){_BARE}"),
    _Rule(
        "EMAIL", rf"{_START}\w[\w.%+-]{{0,63}}+(?:@|%40)(?:[\w-]{{1,63}}+\.){{1,8}}[A-Za-z]{{2,24}}"
    ),
    _Rule("IBAN", r"\b[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", _is_iban),
    _Rule(
        "CARD",
        rf"{_NUMBER_START}(?:[2-6][0-9]{{3}}(?:[ -]?[0-9]{{4}}){{3}}"
        rf"|3[0-9]{{3}}[ -]?[0-9]{{6}}[ -]?[0-9]{{4,5}}){_NUMBER_END}",
        _passes_luhn,
    ),
    _Rule("SSN", rf"{_NUMBER_START}[0-9]{{3}}-[0-9]{{2}}-[0-9]{{4}}{_NUMBER_END}"),
    # A bare run of digits is more often an id than a phone number.
    _Rule(
        "PHONE",
        rf"{_NUMBER_START}(?:\+[1-9](?:[ .()-]{{0,2}}[0-9]){{8,14}}"
        rf"|(?:1[ .-])?(?:\([0-9]{{3}}\) ?|[0-9]{{3}}[.-])[0-9]{{3}}[.-][0-9]{{4}}){_NUMBER_END}",
    ),
    _Rule("PERSONAL", rf"{_PERSONAL_NAME}{_ASSIGNS}{_QUOTED}", _has_digit, remember=True),
    _Rule("PERSONAL", rf"{_PERSONAL_NAME}{_ASSIGNS}{_BARE}", _has_digit, remember=True),
    _Rule(
        "IP", rf"{_NUMBER_START}(?:[0-9]{{1,3}}\.){{3}}[0-9]{{1,3}}{_NUMBER_END}", _is_host_address
    ),
    _Rule("IP", r"(?<![\w:])[0-9a-fA-F]{4}(?::[0-9a-fA-F]{0,4}){2,7}(?![\w:])", _is_host_address),
    _Rule("ADDRESS", rf"{_NUMBER_START}[0-9]{{1,5}} (?:[A-Z][a-z]{{1,20}} ){{1,3}}(?:{_STREET})\b"),
    _Rule("SECRET", rf"{_START}[A-Za-z0-9][A-Za-z0-9+/]{{31,}}+={{0,2}}", _looks_random),
)
_COMPILED = [(rule, re.compile(rule.pattern)) for rule in _RULES]


def redact(text: str) -> str:
    return redact_together([text])[0]


def redactions(texts: Iterable[str | None]) -> dict[str, str]:
    """Each distinct text's redacted form, all redacted together. Empty texts are left out."""
    distinct = list(dict.fromkeys(filter(None, texts)))
    return dict(zip(distinct, redact_together(distinct), strict=True))


def redact_together(texts: Sequence[str]) -> list[str]:
    """Redact texts of one run: what one of them calls a password is removed from them all."""
    named: dict[str, str] = {}
    results = []
    for text in texts:
        for rule, pattern in _COMPILED:
            text = pattern.sub(partial(_replace, rule, named), text)
            pause()
        results.append(text)
    if not named:
        return results
    values = sorted(islice(named, _MAX_REMEMBERED), key=len, reverse=True)
    bare = re.compile(rf"{_START}(?:{'|'.join(map(re.escape, values))})(?![A-Za-z0-9])")
    return [bare.sub(lambda match: named[match[0]], text) for text in results]


def _replace(rule: _Rule, named: dict[str, str], match: re.Match[str]) -> str:
    group = next((name for name in ("value", "bare") if name in match.re.groupindex), 0)
    start, end = match.span(group)
    value = match[group].rstrip(".") if group == "bare" else match[group]
    if not value or _PLACEHOLDER.fullmatch(value) or not rule.holds(value):
        return match[0]
    digest = hashlib.blake2b(value.encode(errors="replace"), digest_size=2).hexdigest()
    placeholder = f"[{rule.kind}_{digest}]"
    if rule.remember and len(value) >= _MIN_REMEMBERED_LENGTH and _is_no_word(value):
        named[value] = placeholder
    end = start + len(value)
    return match.string[match.start() : start] + placeholder + match.string[end : match.end()]
