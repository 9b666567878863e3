"""Secrets known by their place: in a URL, a header, a command's arguments or a call's."""

import re
from collections.abc import Callable, Iterator

from otel_attribution._internal.redaction import values
from otel_attribution._internal.redaction.findings import Finding

_QUOTE = r"""\\{0,15}+["']"""
_VALUE = rf"""(?:{values.QUOTED}|(?P<bare>[^\s"'`\\]{{1,2000}}+))"""
_ARGUMENTS = r"[^\n|;]{0,200}?"
_HEADER = rf"(?:{_QUOTE})?\]? ?[:=,] ?(?:{_QUOTE})?"
_FIRST_ARGUMENTS = r"\((?:[^,()\n]{1,100}+, ?){1,2}"
_LAST_ARGUMENT = rf"{_FIRST_ARGUMENTS}{values.QUOTED}(?={_QUOTE}\))"
_NEXT_ARGUMENT = rf"(?:{_QUOTE}, ?(?={_QUOTE})|:| / ){_VALUE}"
_USER_AND_PASSWORD = rf"(?::| with| as| using| is) [\w.@-]{{1,80}}+(?: / |:){_VALUE}"


def _is_any(value: str) -> bool:
    return not value.startswith("-")


def _option(command: str, option: str) -> tuple[str, Callable[[str], bool]]:
    return rf"\b{command}{_ARGUMENTS} {option}{_VALUE}", _is_any


# By the stem at which each pattern begins: the pattern, and what its value must be like.
_RULES: dict[str, list[tuple[str, Callable[[str], bool]]]] = {
    "begin": [
        (
            r"(?<=-----)(?P<block>BEGIN[ A-Z0-9]{0,30}PRIVATE KEY[ A-Z]{0,6}-----"
            r'(?:[^-"]++|-(?!----))*+(?:-----END[ A-Z0-9]{0,50}-----)?)',
            _is_any,
        )
    ],
    "bearer": [(r"(?i:bearer) (?P<bare>[\w.~+/=|:-]{8,}+)", values.is_no_word)],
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
    "curl": [
        (
            rf"""curl{_ARGUMENTS} (?:-[a-zA-Z]?[uU] ?|--(?:proxy-)?user[ =])"""
            rf"""(?:{_QUOTE})?[^\s:]{{0,100}}+:(?P<bare>[^\s"'`\\]{{1,2000}}+)""",
            _is_any,
        )
    ],
    "mysql": [_option("mysql", "-p")],
    "mariadb": [_option("mariadb", "-p")],
    "mongo": [_option("mongo", "-p ")],
    "sshpass": [_option("sshpass", "-p ?")],
    "redis": [_option("redis-cli", "-a ")],
    "sqlcmd": [_option("sqlcmd", "-P ?")],
    "ldap": [_option("ldap[a-z]{3,6} ?", "-w ")],
    "zip": [(rf"zip(?: -\w{{1,4}}){{0,3}} -P {_VALUE}", _is_any)],
    "smbclient": [_option("smbclient", r"-U ?[^\s%]{1,80}+%")],
    "htpasswd": [
        (rf"htpasswd -\w{{0,3}}b\w{{0,3}} (?:\S{{1,200}}+ ){{1,2}}{_VALUE}", values.looks_typed)
    ],
    "echo": [
        (
            rf"""echo (?:-n )?(?:{_QUOTE})?(?:\w{{1,32}}+:)?(?P<bare>[^\s"'`\\]{{1,200}}+)"""
            rf"""(?=(?:{_QUOTE})? ?\| ?"""
            rf"(?:sudo -S|{_ARGUMENTS}(?:passwd|password-stdin|with-token)))",
            _is_any,
        )
    ],
    "securestring": [(rf"SecureString (?:-String )?{values.QUOTED}", _is_any)],
    "login": [
        (rf"(?i:login){_USER_AND_PASSWORD}", values.looks_typed),
        (rf"login {_VALUE}", values.looks_generated),
        (rf"(?i:login){_LAST_ARGUMENT}", _is_any),
        (rf"login(?= -| \S{{1,80}} -){_ARGUMENTS} -p {_VALUE}", _is_any),
    ],
    "log in": [(rf"(?i:log in){_USER_AND_PASSWORD}", values.looks_typed)],
    "sign in": [(rf"(?i:sign in){_USER_AND_PASSWORD}", values.looks_typed)],
    "net user": [(rf"net user \S{{1,80}}+ {_VALUE}", values.looks_typed)],
    "sqlplus": [(r"sqlplus (?:-\w++ )?\w{1,80}+/(?P<bare>[^\s@\"'\\]{1,200}+)", _is_any)],
    "code": [(r"(?<=[?&])code=(?P<bare>[\w.%/-]{16,2000}+)", values.looks_generated)],
    "root": [(rf"root{_NEXT_ARGUMENT}", values.looks_strong)],
    "admin": [(rf"admin{_NEXT_ARGUMENT}", values.looks_strong)],
    "jwt": [
        (rf"(?i:jwt)\.(?:sign|verify|encode|decode){_FIRST_ARGUMENTS}{values.QUOTED}", _is_any)
    ],
    "auth": [(rf"(?i:auth(?:enticate|entication)?)(?: ?= ?)?{_LAST_ARGUMENT}", _is_any)],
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
    r"""://(?:[^\s:/@"'\\]{0,200}+:(?P<password>[^\s/"'\\]{1,200})|(?P<token>[\w-]{16,200}+))@"""
)
_PASSWORD_OPTION = re.compile(rf" -(?:[pP] ?|[au] [\w.@-]{{1,80}}+:){_VALUE}")
_BEFORE_HOST = re.compile(r"@(?:(?:tcp|unix)\(|[a-z][\w.-]{0,200}+:[0-9]{2,5}\b)")
_PASSWORD_BACKWARDS = re.compile(r"""([^\s:/"'\\]++):\w""")


def find(text: str, at: int, stem: str) -> Iterator[Finding]:
    for pattern, holds in RULES[stem]:
        if match := pattern.match(text, at):
            start, end = match.span(match.lastgroup or 0)
            value = text[start:end]
            if match.lastgroup == "block":
                yield Finding(start - len("-----"), start + len(value.rstrip("\\")))
            elif not values.is_stand_in(value) and holds(value):
                yield Finding(start, end, spreads=values.is_no_word(value))


def find_in_options(text: str) -> Iterator[Finding]:
    """In any command. `-p` is as often a port or a path, so the value must look like a password."""
    for match in _PASSWORD_OPTION.finditer(text):
        value = match[group := match.lastgroup or 0]
        if values.looks_strong(value) and "/" not in value and not values.is_stand_in(value):
            yield Finding(*match.span(group), spreads=True)


def find_in_urls(text: str) -> Iterator[Finding]:
    if "@" not in text:
        return
    for host in _BEFORE_HOST.finditer(text):  # An address without a scheme.
        at = host.start()
        match = _PASSWORD_BACKWARDS.match(text[max(at - 200, 0) : at][::-1])
        if match and not values.is_stand_in(match[1][::-1]):
            yield Finding(at - match.end(1), at)
    for match in _USER_INFO.finditer(text):
        group = match.lastgroup or 0
        if not values.is_stand_in(value := match[group]):
            yield Finding(*match.span(group), spreads=values.is_no_word(value))
