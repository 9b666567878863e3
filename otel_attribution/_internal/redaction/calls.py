"""Secrets passed by position to a function that logs in, signs or encrypts."""

import re
from collections.abc import Iterator

from otel_attribution._internal.redaction import values
from otel_attribution._internal.redaction.findings import Finding

_LOGS_IN = frozenset({"auth", "connect", "credential", "login", "bind"})
_TAKES_KEY = frozenset({"aes", "cipher", "crypt", "fernet", "hmac", "secret"})
STEMS = _LOGS_IN | _TAKES_KEY

_CALL = re.compile(
    r"(?!(?i:author(?!i[sz])))\w{1,30}+(?:\.\w{1,20}+)?\((?P<arguments>[^()\n]{1,300}+)"
)
_STRING = re.compile(values.QUOTED + values.QUOTE)


def find(text: str, at: int, stem: str) -> Iterator[Finding]:
    if not (call := _CALL.match(text, at)):
        return
    start, end = call.span("arguments")
    for string in _STRING.finditer(text, start, end):
        # A login's first argument is the host or the user, and one with a name is judged by it.
        if (stem in _LOGS_IN and string.start() == start) or text[string.start() - 1] == "=":
            continue
        if values.looks_chosen(string["quoted"]):
            yield from values.secret(string)
