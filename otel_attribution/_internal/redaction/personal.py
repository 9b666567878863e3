"""Personal data known by its form: addresses, and phone, card and account numbers."""

import ipaddress
import re
from collections.abc import Callable, Iterator

from otel_attribution._internal.redaction.findings import Finding

_STREET = "Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Court|Place|Terrace|Way"
_END = r"(?![A-Za-z0]|[.-]0)"
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
# Read with every digit as 0, so that the pattern begins with a literal, which `re` finds quickly.
# Each group begins after a number's first digit. A bare run of digits is more often an id than a
# phone number.
_NUMBER = re.compile(
    rb"0(?:(?<![A-Za-z0#_]0)(?<!0\.0)(?:"
    + (
        rf"(?<=\+0)(?P<PHONE_1>(?:[ .()-]{{0,2}}0){{8,14}}){_END}"
        rf"|(?<=\(0)(?P<PHONE_area>00\) ?000[.-]0000){_END}"
        rf"|(?P<CARD>000(?:(?:[ -]?0000){{3}}|[ -]?0{{6}}[ -]?0{{4,5}})){_END}"
        rf"|(?P<SSN>00-00-0000){_END}"
        rf"|(?P<PHONE>(?:[ .-](?:\(000\) ?|000[.-])|00[.-])000[.-]0000){_END}"
        rf"|(?P<IP>0{{0,2}}+(?:\.0{{1,3}}+){{3}}){_END}"
        rf"|(?P<ADDRESS>0{{0,4}}+ (?:[A-Z][a-z]{{1,20}}+ ){{1,3}}(?:{_STREET})\b))"
        r"|(?<=\b[A-Z]{2}0)(?P<IBAN>0(?: ?[A-Z0]{4}){2,7}(?: ?[A-Z0]{1,3})?\b))"
    ).encode()
)
_LEAD = {"PHONE_1": 1, "PHONE_area": 1, "IBAN": 2}  # Characters before the first digit.
_DOMAIN = r"(?:[\w-]{1,63}+\.){1,8}[A-Za-z]{2,24}"
_AT_DOMAIN = {sign: re.compile(sign + _DOMAIN) for sign in ("@", "%40")}
_MAILBOX_BACKWARDS = re.compile(r"[\w.%+-]{0,63}\w")
_IPV6_REST = re.compile(
    r":(?<=(?<![\w:])[0-9a-fA-F]{4}:)[0-9a-fA-F]{0,4}+(?::[0-9a-fA-F]{0,4}+){1,6}(?![\w:])"
)


def _is_card(value: str) -> bool:
    digits = [int(each) for each in reversed(value) if each.isdigit()]
    luhn = sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])
    return luhn % 10 == 0 and value[0] in ("23456" if len(digits) == 16 else "3")


def _is_iban(value: str) -> bool:
    packed = value.replace(" ", "")
    return int("".join(str(int(each, 36)) for each in packed[4:] + packed[:4])) % 97 == 1


def _is_host_address(value: str) -> bool:
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)


_CHECKS: dict[str, Callable[[str], bool]] = {
    "CARD": _is_card,
    "IBAN": _is_iban,
    "IP": _is_host_address,
}


def find(text: str, ascii_text: bytes) -> Iterator[Finding]:
    for number in _NUMBER.finditer(ascii_text.translate(_ZEROS)):
        group = number.lastgroup or ""
        kind, start = group.partition("_")[0], number.start() - _LEAD.get(group, 0)
        if _CHECKS.get(kind, bool)(text[start : number.end()]):
            yield Finding(start, number.end(), kind)
    for sign, pattern in _AT_DOMAIN.items():
        for domain in pattern.finditer(text) if sign[0] in text else ():
            at = domain.start()
            if mailbox := _MAILBOX_BACKWARDS.match(text[max(at - 64, 0) : at][::-1]):
                yield Finding(at - mailbox.end(), domain.end(), "EMAIL")
    for rest in _IPV6_REST.finditer(text):
        if _is_host_address(text[rest.start() - 4 : rest.end()]):
            yield Finding(rest.start() - 4, rest.end(), "IP")
