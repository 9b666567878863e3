"""Passwords given to a command as a one-letter option, whose meaning depends on the program."""

import re
from collections.abc import Iterator

from otel_attribution._internal.redaction import values
from otel_attribution._internal.redaction.findings import Finding

_MAX_COMMAND = 200

# By option, with a space if one follows it: the programs for which it is a password.
_PROGRAMS = {
    option: re.compile(rf"\b(?:{programs})\b").search
    for option, programs in {
        "p": r"mysql\w*|mariadb|sshpass|7z[ar]?|(?:un)?rar",
        "p ": r"mongo\w*|login|sshpass|cqlsh|cypher-shell|twine|user(?:add|mod)|[Pp]s[Ee]xec",
        "P": r"sqlcmd|bcp|[iot]sql",
        "P ": r"sqlcmd|bcp|[iot]sql|(?:un)?zip|mosquitto_\w+|ipmitool|ssh-keygen",
        "a ": r"(?:redis|valkey)-(?:cli|benchmark)",
        "w ": r"ldap[a-z]{3,6}|add-\w+-password",
        "s ": r"(?:ldap|slap)passwd",
        "k ": r"openssl",
        "K ": r"openssl",
        "N ": r"ssh-keygen",
        "c ": r"snmp[a-z]{3,8}",
        "A ": r"snmp[a-z]{3,8}",
        "X ": r"snmp[a-z]{3,8}",
    }.items()
}
_LETTERS = "".join(sorted({option[0] for option in _PROGRAMS}))
_OPTION = re.compile(rf" -(?=(?P<option>[{_LETTERS}] ?) *+{values.ARGUMENT})")
_USER_OPTION = re.compile(r" (?:-[uU]|--user(?:name)?[ =]) *+[\w\"'\\]")
_USER_AND_PASSWORD = re.compile(
    rf""" -(?:[a-zA-Z]?[uU] ?|a |-(?:proxy-)?(?:user|auth)[ =]) *+(?:{values.QUOTE})?"""
    rf"""[\w.@\\/-]{{0,100}}+[:%,]{values.BARE}"""
)
_TAKES_BOTH = re.compile(r"\b(?:curl|https?(?= )|smbclient|rpcclient|lftp)\b").search
_BETWEEN_ITEMS = re.compile(r"""\\{0,15}+["'],[\s\\]{0,40}+["']""")
_COMMAND_END = re.compile(r"(?<!\\)\n|[|;]|&&")


def find(text: str) -> Iterator[Finding]:
    if '"-' in text or "'-" in text:  # A list of arguments, which is read as a command line.
        text = _BETWEEN_ITEMS.sub(lambda match: " " * len(match[0]), text)
    if " -" not in text:
        return
    for match in _OPTION.finditer(text):
        option, value = match["option"], match[match.lastgroup or 0]
        command = _command(text, match.start())
        programs = _PROGRAMS.get(option)
        is_password = bool(programs and programs(command)) and not value.startswith("-")
        if not is_password and option[0] in "pP" and "/" not in value:
            # In any other program it is as often a port or a path.
            is_password = values.looks_strong(value) or (
                values.looks_chosen(value) and bool(_USER_OPTION.search(command))
            )
        if is_password:
            yield from values.secret(match)
    for match in _USER_AND_PASSWORD.finditer(text):
        if values.looks_strong(match["bare"]) or _TAKES_BOTH(_command(text, match.start())):
            yield from values.secret(match)


def _command(text: str, option_at: int) -> str:
    return _COMMAND_END.split(text[max(option_at - _MAX_COMMAND, 0) : option_at + 1])[-1]
