"""Find the value that a name stands for, in code, configuration, markup and sentences."""

import re
from collections.abc import Iterator
from functools import partial

from otel_attribution._internal.redaction import tables, values
from otel_attribution._internal.redaction.findings import SECRET, Finding
from otel_attribution._internal.redaction.names import Level, find_all, level_at

_GAP = r"(?:[ \t]|\\++\t){0,80}+"
_BREAK = r"(?:\s|\\++\s){0,80}+"
_QUOTE = r"""(?:\\{0,15}+["'`]|&quot;)"""
_CLOSE = rf"{_QUOTE}?(?:\[\d*+\]|[\]*]){{0,2}}+"
_TYPE = r"(?:\??: ?[&\w][\w.\[\]|<>?&' ]{0,40}?(?= ?= ?[a-z]?\\*[\"'`]| = )| (?i:(?:as )?string))"
_OPERATOR = r"(?::=|=>|<-|[?+|]{0,2}=(?!=)|:-(?=\S)|:(?!:)|\uff1a|%3[Dd])"
_YAML_PREFIX = (
    rf"(?:!!?[a-z]++ |&\w++ |[|>][+-]?\\*+\r?\\*+\n{_BREAK}|\\*+\n{_BREAK}- "
    rf"|\[{_BREAK}(?={_QUOTE})|\[\[)"
)
_LOOKUP = r"[\w.]{0,30}(?i:env|get|input|read|open|field|prompt)"
_WRAPPER = rf"(?:new )?(?!{_LOOKUP})[\w.:]{{1,30}}+\("
_BARE = r"""(?P<bare>[^\s"'`\\]{1,256}+)"""
_VALUE = rf"(?:{values.QUOTED}|(?:&quot;)?{_BARE})"

# What may stand between a name and its value, and whether that surely is an assignment.
_FORMS = [
    (re.compile(pattern), is_sure)
    for pattern, is_sure in (
        # password = x, "password": x, password: str = x, **Password:** x
        (rf"{_CLOSE}{_TYPE}?{_GAP}{_OPERATOR}(?:\*\* )?{_GAP}{_YAML_PREFIX}?{_VALUE}", True),
        # password = bytes("x")
        (rf"{_CLOSE}{_GAP}{_OPERATOR}{_GAP}{_WRAPPER}{values.QUOTED}", False),
        # <password>x</password>
        (
            rf"{_QUOTE}?(?: [^<>\n]{{0,100}}+)?>{_BREAK}(?:<!\[CDATA\[)?"
            r"(?P<text>[^<>\s\\]{1,2000}?)(?:\]\]>)?[\s\\]{0,40}+<\\?/",
            True,
        ),
        # name: DB_PASSWORD, value: x
        (
            rf"{_QUOTE}?[ ,{{]{{0,3}}+{_BREAK}"
            rf"(?:[\w-]{{1,20}}+ ?[:=] ?[^\s]{{1,40}}+{_BREAK}){{0,2}}?"
            rf"{_QUOTE}?(?i:[a-z:]{{0,10}}value|default){_QUOTE}?{_GAP}[:=]{_GAP}{_VALUE}",
            False,
        ),
        (rf"(?:</\w{{1,20}})?>{_BREAK}<(?:[Vv]alue|string)>(?P<text>[^<\n]{{1,2000}}+)<", True),
        (rf":?</t[dh]>{_BREAK}<td>(?P<text>[^<\n]{{1,2000}}+)<", False),
        # set("password", "x"), setPassword("x"), password == "x", env.PASSWORD || "x"
        (
            rf"(?:{_QUOTE},|\(|{_CLOSE}\)? ?(?:[=!]==?|\|\||\?\?|or |\.equals\()){_BREAK}"
            rf"{values.QUOTED}",
            False,
        ),
        # The value on the next line.
        (rf"{_CLOSE}:{_BREAK}{_VALUE}(?<!:)", False),
        # The answer to a prompt, perhaps after its speaker.
        (rf"\?{_BREAK}(?:[A-Za-z]{{1,12}}+: )?{_VALUE}", False),
        # --password x, PASSWORD 'x', | password | x |
        (rf"(?= |\\*+\t){_GAP}(?:\|{_GAP})?{_VALUE}", False),
    )
]
_CAN_FOLLOW = re.compile(r"[^.;]|\.equals")
_REST_OF_VALUE = re.compile(r"""[^\s"'`\\]*+""")
_NEXT_ITEM = re.compile(r"[&;,][\w.%-]{1,40}+[=:]|&quot;|&amp;|</|<br|[\uff0c。]")
_KEY_QUOTE = re.compile(r'(\\*+")\s*+:\s*+')
_NUMBER = re.compile(r"-?[0-9][0-9.]*+(?=[,}\]\s\\]|$)")
_SHORT_CODE = re.compile(r"[0-9]{3,10}|[0-9]{3,5}(?:[ -][0-9]{3,5}){1,3}").fullmatch
_CODE_GROUPS = re.compile(r"[0-9]{3,4}(?: [0-9]{3,4}){1,3}(?![\w-])")
_RECOVERY_CODE = re.compile(r"(?=.*[0-9])[^\W_]{4,6}(?:-[^\W_]{4,6})++").fullmatch
_SENTENCE = re.compile(r"(?:[^\n.!?。\"]|[.!?](?=[^\s\\\"])|(?<=[ \\])\"|\"(?= )){0,160}+")
_SENTENCE_WORD = re.compile(r"""[!#-&(-\[\]-_a-~]++""")
_LINKS = re.compile(r"(?i)\b(?:is|to|was|be|now|ist|lautet|es|est|é|è):? \\*[\"'`“\u2018«]$")
_CODE_LINK = re.compile(r"""(?:\b(?:is|was|to|be|ist|lautet|es|est)|:) [\\"'*]*+$""")
_CAN_PRECEDE = re.compile(r" as | is | \(| [-#\u2014] | <- |[Nn]ame\b|[Kk]ey\b")
_BEFORE_NAME = (
    re.compile(r"""(?<![^\s"'`])([^\s"'`\\]++)\\*["'`]? (?:as|is) (?:[\w-]++ ){1,4}$"""),
    # Other fields of the same object may lie between, and the name may end a path.
    re.compile(
        r"""(?i)value[\\"']*+ ?[:=][ \\"']*+([^\s"'\\]++)[\s\\,"']++"""
        r"""(?:\w++[\\"']*+ ?[:=][ \\"']*+[^\s"'\\{}]++[\s\\,"']++){0,3}?"""
        r"""[a-z]{0,10}(?:name|key)[\\"']*+ ?[:=][ \\"']*+[\w/.:-]*+$"""
    ),
)
_BEFORE_REMARK = re.compile(
    r"""(?<![^\s"'`])([^\s"'`\\]++)\\*["'`]? (?:\(|[-#\u2014] |<- )(?:[a-z']++ ){0,3}$"""
)
_REMARK_END = re.compile(r"""[)\\\n"]|\.?$""")
# "Old password: x, new one: y"
_NEXT_VALUE = re.compile(
    r"[^\n]{0,30}?\n?(?i:\b(?:new(?: one)?|confirm(?:ation)?|repeat|again|it to)"
    rf"(?: is| will be| should be)?){_QUOTE}?[:= ]{{1,3}}+{_VALUE}"
)
_WORD_START = re.compile(r"""(?<![!#-&)+-~])|[^ -~]""")
_SET_APART = re.compile(
    r"""(?:["'`>\n]|[:,] )[ \t]{0,20}+([^\s"'`\\<>()\[\]{},;=/]{8,}+)"""
    r"""(?=[\]}]?(?:["'`<\\\r\n]|\Z))"""
)
_WORDS_TO_END = r"(?P<words>[^\W_]{1,30}+(?: [^\W_]{1,30}+){%d,23}+)"
_END = r"""(?=[.,!]?(?:[\\\r\n"]|\Z)|[.,!] )"""
_PASS_PHRASES = (
    re.compile(rf"\*{{0,2}}{_GAP}[:=]\*{{0,2}}{_GAP}{_WORDS_TO_END % 2}{_END}"),
    re.compile(rf": (?P<words>[A-Z][a-z]{{5,30}}+){_END}"),
    re.compile(rf" is:? {_WORDS_TO_END % 0}{_END}"),
    re.compile(rf"[ (]{_QUOTE}{_WORDS_TO_END % 0}(?={_QUOTE}(?:[);]| -|$))"),
)
_NEXT_IN_LIST = re.compile(
    rf"{_QUOTE}?(?:[\s\\,]|and ){{1,40}}+(?:[0-9]{{1,2}}[.)] |[-*] )?{_QUOTE}?"
    r"(?P<item>[\w+/-]{6,200}+=*+)(?![:@(]|\.\w|\\*+[\"']:)"
)
_PLACEHOLDER_SOON = re.compile(r"\[(?:SECRET|PERSONAL)_")
_IN_PATH = re.compile(r"/(?P<item>[\w-]{20,}+)")
_MAX_LIST_ITEMS = 20
_NEARBY_CHARACTERS = 70
_MAX_SENTENCE_WORDS = 9
_MAX_CODE_WORDS = 6


def find(text: str, start: int, end: int) -> Iterator[Finding]:
    """The values of the name between `start` and `end`."""
    if level := level_at(text, start, end):
        found = list(find_after(text, start, end, level))
        yield from found
        if text[end - 1] in "sS" and level is not Level.PERSONAL:
            yield from _list_items(text, found[-1].end if found else end, level, bool(found))
        elif found and level in (Level.PASSWORD, Level.CODE):
            yield from _next_value(text, found[-1].end, level)
        if level in (Level.PASSWORD, Level.LIKELY, Level.CODE):
            yield from tables.find(text, start, end, partial(_is_private_cell, level))


def without_values(text: str) -> Iterator[Level]:
    """The level of each name in a short text that the text gives no value for."""
    for start, end, level in find_all(text):
        is_given = _PLACEHOLDER_SOON.search(text, start, end + 160)
        if not is_given and not any(find_after(text, start, end, level)):
            yield level


def _is_private_cell(level: Level, value: str) -> bool:
    return is_private(value, level, False, True)


def _next_value(text: str, at: int, level: Level) -> Iterator[Finding]:
    if match := _NEXT_VALUE.match(text, at):
        start, end = _value_span(match)
        if is_private(text[start:end], level, False, True):
            yield _finding(text, at, start, end, level)


def find_after(text: str, start: int, end: int, level: Level) -> Iterator[Finding]:
    if text.startswith("[SECRET_", max(start - 1, 0)):
        return
    if not _CAN_FOLLOW.match(text, end):
        yield from _before(text, start, end, level)
        return
    name = text[start:end].lower()  # "The secret is patience", and "the API key is useful".
    takes_words = level is Level.PASSWORD and name != "secret" and not name.endswith("key")
    if takes_words and (phrase := _pass_phrase(text, end)):
        yield from values.secret(phrase)
        return
    is_option = level is Level.PASSWORD and text.startswith("--", start)
    for pattern, is_sure in _FORMS:
        if match := pattern.match(text, end):
            first, last = _value_span(match)
            value, is_literal = text[first:last], match.lastgroup != "bare"
            if values.is_stand_in(match[match.lastgroup or 0]) and value != "{":
                return
            is_secret = is_private(value, level, is_sure, is_literal or text[first - 1] == "=")
            if is_option and not is_secret and (is_literal or value.islower()):
                is_secret = values.is_pass_phrase(value)
            if is_secret and (is_literal or not _is_expression(value)):
                yield _finding(text, end, first, last, level)
                return
            if is_literal and is_sure:
                return
    is_word = _WORD_START.match(text, start)
    found = []
    if is_word and (level is not Level.PERSONAL or text.startswith(" is ", end)):
        found = list(_in_sentence(text, end, level))
    yield from found or _nearby(text, end, level)
    yield from _before(text, start, end, level)


def _pass_phrase(text: str, at: int) -> re.Match[str] | None:
    """Plain words, which are a secret only if nothing else follows them."""
    for pattern in _PASS_PHRASES:
        if (match := pattern.match(text, at)) and values.is_pass_phrase(match["words"]):
            return None if _is_expression(match["words"]) else match
    return None


def _list_items(text: str, at: int, level: Level, has_begun: bool) -> Iterator[Finding]:
    """The values of a name in the plural, such as "backup codes"."""
    if not has_begun:
        if not text.startswith(":", at):
            return
        at += 1
    for _ in range(_MAX_LIST_ITEMS):
        match = _NEXT_IN_LIST.match(text, at)
        if not match or not is_private(match["item"], level, level is Level.CODE, True):
            return
        yield from values.secret(match)
        at = match.end()


def _value_span(match: re.Match[str]) -> tuple[int, int]:
    start, end = match.span(match.lastgroup or 0)
    if match.lastgroup != "bare":
        return start, end
    text = match.string
    number = _NUMBER.match(text, start, end + 1)
    if number and (number.end() == end or not text[number.end() + 1 : number.end() + 2].isalnum()):
        return start, start + len(number[0].rstrip("."))
    if next_item := _NEXT_ITEM.search(text, start, end):
        end = next_item.start()
    value = trimmed(text[start:end])
    if value.startswith("{") and value.endswith("}") and values.looks_strong(value[1:-1]):
        return start + 1, start + len(value) - 1  # ODBC's quotes.
    return start, start + len(value)


def trimmed(value: str) -> str:
    """Without the punctuation that belongs to the text around it."""
    value = value.rstrip(".,;:")
    while value.endswith(tuple(")]}>")) and "([{<"[")]}>".index(value[-1])] not in value:
        value = value[:-1].rstrip(".,;:/")
    return value


def is_private(value: str, level: Level, is_assigned: bool, is_literal: bool) -> bool:
    if values.is_stand_in(value):
        return False
    if level is Level.PERSONAL:
        return is_assigned and sum(map(str.isdigit, value)) >= 4
    if level is Level.CODE:
        is_code = _SHORT_CODE(value) or _RECOVERY_CODE(value)
        return bool(is_code) or (is_assigned and values.looks_typed(value))
    if level is Level.POSSIBLE:
        return values.looks_generated(value)
    if not is_assigned:
        return values.looks_typed(value) or (level is Level.PASSWORD and _is_long_number(value))
    if level is Level.PASSWORD and (is_literal or (value.isalpha() and value.islower())):
        return len(value) > 2
    return values.is_no_word(value) and (level is Level.PASSWORD or " " not in value)


def _is_long_number(value: str) -> bool:
    return value.isdigit() and len(value) > 4


def _is_expression(value: str) -> bool:
    """`password=password` and `token = read(path)` pass a secret on, and hold none."""
    if values.is_code(value) or value.startswith(("http://", "https://")):
        return True
    return value.isalpha() and any(
        word in value.lower() for word in ("pass", "secret", "key", "pw")
    )


def _finding(text: str, name_end: int, start: int, end: int, level: Level) -> Finding:
    value = text[start:end]
    if len(value) > 250 and (rest := _REST_OF_VALUE.match(text, end)):
        end = rest.end()
    if level is Level.CODE and (groups := _CODE_GROUPS.match(text, start)):
        end = groups.end()
    key = _KEY_QUOTE.fullmatch(text, name_end, start) if _NUMBER.fullmatch(value) else None
    kind = "PERSONAL" if level is Level.PERSONAL else SECRET
    return Finding(start, end, kind, values.is_no_word(value), key[1] if key else "")


def _in_sentence(text: str, start: int, level: Level) -> Iterator[Finding]:
    """In any language, a word soon after "password" that looks like one is one."""
    sentence = _SENTENCE.match(text, start)
    if not sentence or text[start : start + 1] in "=(_[])\"'\\":
        return
    words = _SENTENCE_WORD.finditer(text, start, sentence.end())
    for count, word in zip(range(_MAX_SENTENCE_WORDS), words, strict=False):
        first = word.start() + len(word[0]) - len(word[0].lstrip("(:*"))
        value = trimmed(text[first : word.end()].rstrip("*?"))
        if "[SECRET_" in word[0] or "[PERSONAL_" in word[0]:
            if not text.startswith(" to ", word.end()) and not text.startswith("' to ", word.end()):
                return
            continue
        is_linked = level is Level.PASSWORD and _LINKS.search(text, max(first - 16, 0), first)
        if is_linked and (closed := text.find(text[first - 1], first, sentence.end() + 1)) > 0:
            value = text[first:closed].rstrip("\\")
        # "Token" and "key" have other senses, so more is asked of their values.
        asked = Level.POSSIBLE if level is Level.LIKELY and count > 1 else level
        if level is Level.CODE and count > 1 and not _CODE_LINK.search(text, start, first):
            continue
        if level is Level.CODE and count > _MAX_CODE_WORDS:
            return
        if is_private(value, asked, bool(is_linked) or level is Level.PERSONAL, True):
            yield _finding(text, start, first, first + len(value), level)
            if not text.startswith((" to ", "' to "), word.end()):  # From the old one to the new.
                return


def _nearby(text: str, start: int, level: Level) -> Iterator[Finding]:
    """Whatever the syntax, a value soon after the name that could hardly be anything else."""
    if level not in (Level.PASSWORD, Level.LIKELY):
        return
    if text.startswith("/", start):  # A link that resets a password.
        match = _IN_PATH.match(text, start)
        if match and level is Level.PASSWORD and values.looks_generated(match["item"]):
            yield from values.secret(match)
        return
    holds = values.looks_chosen if level is Level.PASSWORD else values.looks_strong
    for match in _SET_APART.finditer(text, start, start + 4 * _NEARBY_CHARACTERS):
        if match.start() > start + _NEARBY_CHARACTERS or "[SECRET_" in text[start : match.end()]:
            return
        is_field = _is_expression(match[1][:-1])  # Such as `password2`.
        if holds(match[1]) and not is_field and not values.is_stand_in(match[1]):
            yield Finding(*match.span(1), spreads=True)
            return


def _before(text: str, start: int, end: int, level: Level) -> Iterator[Finding]:
    """As in "type x as your password", "x (my password)", and {"value": x, "name": "PASSWORD"}."""
    near = text[max(start - 60, 0) : start]
    if level is Level.PERSONAL or not _CAN_PRECEDE.search(near):
        return
    for pattern in _BEFORE_NAME:
        match = pattern.search(text, max(start - 240, 0), start)
        if match and is_private(match[1], level, False, False):
            yield Finding(*match.span(1), spreads=True)
    if level in (Level.PASSWORD, Level.CODE) and _REMARK_END.match(text, end):
        match = _BEFORE_REMARK.search(text, max(start - 100, 0), start)
        if match and is_private(match[1], level, False, False):
            yield Finding(*match.span(1), spreads=True)
