"""Secrets known by their place: in a URL, a header, a statement or a command's arguments."""

import re
from collections.abc import Callable, Iterator

from otel_attribution._internal.redaction import values
from otel_attribution._internal.redaction.findings import Finding

_QUOTE, _VALUE, _BARE = values.QUOTE, values.ARGUMENT, values.BARE
_ARGUMENTS = r"[^\n|;]{0,200}?"
_HEADER = rf"(?:{_QUOTE})?\]? ?[:=,] ?(?:{_QUOTE})?"
_FIRST_ARGUMENTS = r"\((?:[^,()\n]{1,100}+, ?){1,2}"
_LAST_ARGUMENT = rf"{_FIRST_ARGUMENTS}{values.QUOTED}(?={_QUOTE}\))"
_NEXT_ARGUMENT = rf"(?:{_QUOTE}, ?(?={_QUOTE})|:| / ){_VALUE}"
_USER_AND_PASSWORD = rf"(?::|=| with| as| using| is) ?[\w.@-]{{1,80}}+(?: / |[:/]){_VALUE}"
_AFTER_USER = rf" (?:{_QUOTE})?[\w.@-]{{1,80}}+(?:{_QUOTE})?,? {_VALUE}"
_PIPED = (
    rf"(?:{_QUOTE})?(?:\w{{1,32}}+:)?{_BARE}(?=(?:{_QUOTE})? ?\| ?"
    rf"(?:sudo -S|{_ARGUMENTS}(?:passwd|-stdin|with-token|passphrase|secret|kinit|cryptsetup)))"
)
_ORACLE_LOGIN = r"\w{1,80}+/(?P<bare>[^\s@\"'\\]{1,200}+)"
_Rule = tuple[str, Callable[[str], bool]]


def _is_any(value: str) -> bool:
    return not value.startswith("-")


def _logging_in(verb: str) -> list[_Rule]:
    return [
        (rf"(?i:{verb}){_USER_AND_PASSWORD}", values.looks_typed),
        (rf"(?i:{verb}) (?:with|using) {_VALUE}", values.looks_strong),
        (
            rf"(?i:{verb}) (?:with|using|as) [\w.@-]{{1,80}}+(?:,| and| with) {_VALUE}",
            values.looks_chosen,
        ),
    ]


# By the stem at which each pattern begins: the pattern, and what its value must be like.
_RULES: dict[str, list[_Rule]] = {
    "begin": [
        (
            r"(?<=-----)(?P<block>BEGIN[ A-Z0-9]{0,30}PRIVATE KEY[ A-Z]{0,6}-----"
            r'(?:[^-"]++|-(?!----))*+(?:-----END[ A-Z0-9]{0,50}-----)?)',
            _is_any,
        )
    ],
    "bearer": [(r"(?i:bearer),? (?P<bare>[\w.~+/=|:-]{8,}+)", values.is_no_word)],
    "basic": [(r"Basic (?P<bare>[A-Za-z0-9+/]{8,}+={0,2})", values.is_no_word)],
    "authorization": [
        (
            rf"(?i:authorization){_HEADER}(?:[A-Za-z][\w-]{{1,20}}+ )?(?:\w{{1,12}}={_QUOTE})?"
            r"""(?P<bare>[^\s"'`\\,;]{1,2000}+)""",
            values.looks_typed,
        )
    ],
    "cookie": [(rf"""(?i:cookie){_HEADER}(?P<bare>[\w.-]{{1,80}}+=[^\n"'\\]++)""", _is_any)],
    "identified": [
        (
            rf"(?i:identified (?:with \w{{1,40}} )?by (?:password )?)"
            rf"(?={_QUOTE}|\S{{0,40}}\d){_VALUE}",
            values.is_no_word,
        )
    ],
    "htpasswd": [
        (rf"htpasswd -\w{{0,3}}b\w{{0,3}} (?:\S{{1,200}}+ ){{1,2}}{_VALUE}", values.looks_typed)
    ],
    "echo": [(rf"echo (?:-[ne] )?{_PIPED}", _is_any)],
    "printf": [(rf"printf (?:{_QUOTE}%s\\*+\n?{_QUOTE} )?{_PIPED}", _is_any)],
    "securestring": [(rf"SecureString (?:-String )?{values.QUOTED}", _is_any)],
    "login": [
        *_logging_in("login"),
        (rf"login {_VALUE}", values.looks_generated),
        (rf"(?i:login){_LAST_ARGUMENT}", _is_any),
        (rf"(?<=add)login{_AFTER_USER}", _is_any),
    ],
    **{verb: _logging_in(verb) for verb in ("log in", "logging in", "sign in", "signing in")},
    "add_user": [(rf"add_user{_AFTER_USER}", values.looks_typed)],
    "alias set": [(rf"alias set \S{{1,80}}+ http\S{{1,200}}+{_AFTER_USER}", _is_any)],
    "snmp": [(rf"snmp(?:-server)? community {_VALUE}", _is_any)],
    "freerdp": [(rf"freerdp{_ARGUMENTS} /p:{_VALUE}", _is_any)],
    "net user": [(rf"net user \S{{1,80}}+ {_VALUE}", values.looks_typed)],
    "sqlplus": [(rf"sqlplus (?:-\w++ )?{_ORACLE_LOGIN}", _is_any)],
    "oracle": [(rf"oracle:\w{{3,4}}:{_ORACLE_LOGIN}", _is_any)],
    "code": [
        (r"(?<=[?&])code=(?P<bare>[\w.%/-]{16,2000}+)", values.looks_generated),
        # With no word before it to make it a postal code or an error code.
        (
            r"(?i:(?<=the )|(?<=your )|(?<=my )|(?<=enter ))code(?: is| was)?:? \**+"
            r"(?P<bare>[0-9]{6}|[0-9]{3}[ -][0-9]{3})(?![\w-])",
            _is_any,
        ),
    ],
    "root": [(rf"root{_NEXT_ARGUMENT}", values.looks_chosen)],
    "admin": [(rf"admin{_NEXT_ARGUMENT}", values.looks_chosen)],
    "jwt": [
        (rf"(?i:jwt)\.(?:sign|verify|encode|decode){_FIRST_ARGUMENTS}{values.QUOTED}", _is_any)
    ],
    "auth": [
        (rf"(?i:auth(?:enticate|entication)?)(?: ?= ?)?{_LAST_ARGUMENT}", _is_any),
        (rf"AUTH (?:[a-z]{{1,30}}+ )?{_VALUE}", values.looks_chosen),  # Redis.
    ],
    "credential": [(rf"(?i:credentials?){_LAST_ARGUMENT}", _is_any)],
    "connect": [(rf"(?i:connect(?:ion)?){_LAST_ARGUMENT}", values.looks_typed)],
    "hooks": [
        (
            r"hooks(?:\.[\w.]{1,40}+)?/(?:[\w-]{1,40}+/){1,4}(?P<bare>[\w-]{12,}+)",
            values.is_no_word,
        )
    ],
}
RULES = {
    stem: [(re.compile(pattern), holds) for pattern, holds in rules]
    for stem, rules in _RULES.items()
}
_USER_INFO = re.compile(
    r""":\\*+/\\*+/(?:[^\s:/@"'\\]{0,200}+:(?P<password>[^\s/"'\\]{1,200})|(?P<token>[\w-]{16,200}+))@"""
)
_PGPASS_LINE = re.compile(rf":[56]432:[\w*-]{{1,63}}+:[\w*.@-]{{1,63}}+:{_BARE}")
_BEFORE_HOST = re.compile(r"@(?:(?:tcp|unix)\(|[a-z][\w.-]{0,200}+:[0-9]{2,5}\b)")
_PASSWORD_BACKWARDS = re.compile(r"""([^\s:/"'\\]++):\w""")


def find(text: str, at: int, stem: str) -> Iterator[Finding]:
    for pattern, holds in RULES[stem]:
        if match := pattern.match(text, at):
            start, end = match.span(match.lastgroup or 0)
            value = text[start:end]
            if match.lastgroup == "block":
                yield Finding(start - len("-----"), start + len(value.rstrip("\\")))
            elif holds(value):
                yield from values.secret(match)


def find_in_urls(text: str) -> Iterator[Finding]:
    if "432:" in text:
        for line in _PGPASS_LINE.finditer(text):
            yield from values.secret(line)
    if "@" not in text:
        return
    for host in _BEFORE_HOST.finditer(text):  # An address without a scheme.
        at = host.start()
        match = _PASSWORD_BACKWARDS.match(text[max(at - 200, 0) : at][::-1])
        if match and not values.is_stand_in(match[1][::-1]):
            yield Finding(at - match.end(1), at)
    for match in _USER_INFO.finditer(text):
        yield from values.secret(match)
