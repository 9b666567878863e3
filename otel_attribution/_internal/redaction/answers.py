"""Secrets that only the text before them names: the answer to a question, or a call's result."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from otel_attribution._internal.redaction import named_values, names, values
from otel_attribution._internal.redaction.findings import SECRET
from otel_attribution._internal.redaction.names import Level


class Exchange(NamedTuple):
    question: str  # A message, or a tool's name and arguments.
    answer: str
    is_call: bool = False


# In characters. A question ends its message, and only the opening of a long answer is read.
_QUESTION_LIMIT = 300
_ANSWER_LIMIT = 400
_OPENING_LIMIT = 100
_SHORT_ANSWER_WORDS = 6

_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?。])\s+|(?<=\?)")
_REQUEST = re.compile(
    r"(?i)[?\uff1f]|:\s*$|\b(?:enter|type|provide|give|tell|send|share|paste|confirm|need|choose)\b"
)
_PRONOUN = re.compile(r"(?i)\b(?:it|one)\b(?![ -]time)")
_ANY_CODE = re.compile(r"(?i)\b(?:a|the|that|your) code\b")
_READS = re.compile(r"(?i)(?<![a-z])(?:get|read|fetch|show|lookup|echo|printenv|cat|select|ask)")
_WORD = re.compile(r"""[^\s"'`\\]++""")
_OPENS = re.compile(r"""(?:^|\n|["'`])[ \t]*+\Z""")
_CLOSES = re.compile(r"""[ \t\r]*+(?:\n|\Z)|\\*+["'`](?! ?:)""")
_KEY = re.compile(r"""(\w++)\\*+["'] ?:[\s\[\\"']*+\Z""")
_PLAIN_KEY = re.compile(
    r"(?i).*value|result|data|output|stdout|content|text|answer|response|reply|code|key"
)
_LINK = re.compile(r"(?i)\b(?:is|was|it['\u2019]?s|be|try|use|value|sure|ok|okay|yes)\W{1,4}\Z")
_MARKUP_OR_PATH = re.compile(r"</|^<[\w=]*+>|^[.~]{0,2}/[a-z_./-]{3}|^\.\.?/|\w\($")
_CLASS_NAME = re.compile(r"[A-Za-z]*(?:Pass|Secret|Key|Token)[A-Za-z]*+")
_ONE_VALUE = re.compile(r"""(?![\[{(]*+["'`{(])\S++(?<!\.)""")  # Neither JSON nor a sentence.
_DIGIT_GROUPS = re.compile(r"[0-9]{1,4}(?:[ -][0-9]{1,4}){1,7}")
_REPLY_WORD = re.compile(
    r"(?i)thanks|cancel|forgot|nevermind|unsure|continue|please|success(?:ful)?|failure|complete"
    r"|unavailable|timeout|forbidden"
)


def find(exchange: Exchange) -> Iterator[tuple[str, str]]:
    """Each secret in the answer, with its kind."""
    question, answer, is_call = exchange
    is_long = len(answer) > _ANSWER_LIMIT
    if is_call and (is_long or len(question) > _QUESTION_LIMIT):
        return  # A script or a search, which only mentions the name.
    asked = question[-_QUESTION_LIMIT:]
    answer = answer[:_OPENING_LIMIT].rpartition(" ")[0] if is_long else answer
    if not any(names.find_all(asked)) and (is_call or " code" not in asked):
        return
    if "[SECRET_" in answer:  # It was redacted before.
        return
    if is_call:
        is_request = bool(_READS.search(asked))
    else:
        asked, is_request = _request(asked)
    levels = set(named_values.without_values(asked))
    if not is_call and not levels and _ANY_CODE.search(asked):
        yield from ((word, SECRET) for word, _ in _words(answer, True) if _is_six_digits(word))
    whole = "" if is_long else answer.strip()
    for level in sorted(levels, key=lambda level: level.value):
        kind = "PERSONAL" if level is Level.PERSONAL else SECRET
        if is_request and _is_whole_secret(whole, level):
            yield whole, kind
        elif is_request or level is not Level.PERSONAL:
            words = _words(answer, is_call or is_long or not is_request)
            yield from ((word, kind) for word, is_apart in words if _fits(word, level, is_apart))


def _request(message: str) -> tuple[str, bool]:
    """The sentences that ask for something, else the last; and whether any does."""
    sentences = _SENTENCE_END.split(message.strip())
    asking = []
    for index, sentence in enumerate(sentences):
        if _REQUEST.search(sentence):
            refers_back = index and _PRONOUN.search(sentence)
            asking += sentences[index - 1 : index + 1] if refers_back else [sentence]
    return " ".join(asking or sentences[-1:]), bool(asking)


def _words(answer: str, only_apart: bool) -> Iterator[tuple[str, bool]]:
    """Its words, and whether each is set apart: by a line or quotes, or as in "it is x"."""
    text = answer.replace("\\n", "\n")
    is_short = not only_apart and len(text.split()) <= _SHORT_ANSWER_WORDS
    for match in _WORD.finditer(text):
        word = named_values.trimmed(match[0].strip("*").lstrip(":"))
        if len(word) < 3 or _MARKUP_OR_PATH.search(word) or _CLASS_NAME.fullmatch(word):
            continue
        before = text[max(match.start() - 40, 0) : match.start()]
        if (key := _KEY.search(before)) and not _PLAIN_KEY.fullmatch(key[1]):
            continue  # Its own name says what it is.
        is_alone = key or (_OPENS.search(before) and _CLOSES.match(text, match.end()))
        is_apart = bool(is_alone or is_short or _LINK.search(before))
        if is_apart or not only_apart:
            yield word, is_apart


def _is_whole_secret(answer: str, level: Level) -> bool:
    """Plain words, digits with spaces and what looks like code count only as a whole answer."""
    if level in (Level.CODE, Level.PERSONAL):
        return bool(_DIGIT_GROUPS.fullmatch(answer)) and len(answer) > 5
    if level is not Level.PASSWORD or answer.count(" ") in (1, 2):
        return False
    if _ONE_VALUE.fullmatch(answer) and values.is_no_word(answer):
        return not (values.is_stand_in(answer) or _MARKUP_OR_PATH.search(answer))
    return values.is_pass_phrase(answer) and not _REPLY_WORD.search(answer)


def _fits(word: str, level: Level, is_apart: bool) -> bool:
    if level is Level.PERSONAL:
        return is_apart and sum(map(str.isdigit, word)) > 5 and not any(map(str.isalpha, word))
    if level is Level.CODE and word.isdigit() and len(word) == 3:
        return is_apart and word not in ("200", "400", "401", "403", "404", "500")
    if is_apart:
        return named_values.is_private(word, level, False, True)
    if level is Level.PASSWORD:
        return values.looks_chosen(word)
    return _is_six_digits(word) if level is Level.CODE else values.looks_generated(word)


def _is_six_digits(word: str) -> bool:
    return len(word) == 6 and word.isdigit()
