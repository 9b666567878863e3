"""Whether a tool's result is an error, empty, pending or ordinary.

Code decides what has a structure, such as JSON, a status line or an exit code. A classifier reads
prose.
"""

import ast
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any

from otel_attribution.classifiers.network import predict


class ResultKind(StrEnum):
    ERROR = "error"
    EMPTY = "empty"
    PENDING = "pending"
    ORDINARY = "ordinary"


@dataclass(frozen=True, slots=True)
class Result:
    kind: ResultKind
    probability: float = 1.0
    # "Order not found" is empty, and from a write it is a failure, which a bare `{}` is not.
    in_words: bool = False
    refusal_probability: float = 0.0  # Of prose, if it came from a tool that writes.


THRESHOLDS = {ResultKind.ERROR: 0.85, ResultKind.EMPTY: 0.7, ResultKind.PENDING: 0.6}

# From a read this is the state of something else, such as a payment. From a write it is an error.
BARE_FAILURE = "failed"

_ERROR, _EMPTY = Result(ResultKind.ERROR), Result(ResultKind.EMPTY)
_PENDING, _ORDINARY = Result(ResultKind.PENDING), Result(ResultKind.ORDINARY)

_NOTHING = ("", "null", "None", "[(None,)]", "[[null]]", "[[]]")  # SQL sums no rows to a null.
_UNFILLED: tuple[object, ...] = (None, "", [], {}, [[]])
_HEAD = 240  # Error text further in is more likely quoted than suffered.
_LONGEST_NOTICE = 600  # Longer prose is a document, unless it opens as an error does.
_MOST_NOTICE_LINES = 4
_LONGEST_JSON = 20_000
_LONGEST_REPR = 2_000
_DEEPEST = 4
_UNPARSED = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)

_OPENS_AS_ERROR = re.compile(
    r"""[\s"'\[<*]*(?:
        (?:\w+\s)?(?<!standard\s)(?:error|exception|[\w.]+(?-i:Error|Exception)|fatal)
        (?:\s?(?:code:?\s)?\d{3}\b(?=\s?[:,-]|\Z)|\s?[:\]>!]|\((?!s\)))
        (?!\s*(?![45]\d\d(?![\d.%]))(?:none|null|false|[\d.]+%?)\s*(?:[,\n]|\Z))
      | (?:错误|錯誤|エラー|오류|ошибка|fehler|erreur|errore|erro|fout|błąd|hata|خطأ|त्रुटि)
        \s?[:\uff1a](?!\s*(?![45]\d\d(?![\d.%]))[\d.]+%?\s*(?:[,\n]|\Z))
      | [\w.]+(?-i:Error)\(\d+,\s["']
      | failed\sto\s | (?:errno|winerror)\s-?\d+\]
      | error\s(?:while|when|during|occurred|(?!handling|reporting|logging|tracking)\w+ing)\b
      | (?:http(?:/[\d.]+)?\s|status(?:[ _]code)?:\s)[45]\d\d\s*(?:[a-z:-]|\Z)
      | (?:<?!doctype[^>]*>\s*<)?(?:html[^>]*>\s*(?:<head>\s*)?<(?:title|h1)>|response\s\[)
        (?:error\s)?[45]\d\d\b
      | [45]\d\d:?\s(?:bad\s(?:request|gateway)|unauthorized|forbidden|not\sfound|too\smany
            |(?:client|server|internal\sserver)\serror|service\sunavailable|gateway\stimeout)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# These two read lower-case text.
_EXIT_CODE = re.compile(
    r"\n\W?(?:(?:process|command) )?(?:exit(?:ed with)?|return)[ _]?(?:code|status)[:=> ]+(-?\d+)"
)
_TRACEBACK = re.compile(r"\n(?:-+\n\w+ +)?traceback \(most recent call last\)|\^\n\w+error:")
_LOG_OR_FIGURE = re.compile(r"\[?\d{2,4}[-/:]\d\d[-/:]\d\d|[\w ]{1,30}[:=] ?[\d.]+%?\Z")
_NOTEBOOK_PROMPT = re.compile(r"Out ?\[\d+\]:\s+")
_PARSER_WARNS = re.compile(r"[\d.][a-fA-F]*(?:and|else|for|i[fns]|or|not)\b")  # As on `1if`.
_FAILING_KEY = re.compile(
    r"""["'](?:is_?[eE]rr|err|exception|traceback|ok["']|succe|exit|return_?[cC]ode|text["']"""
    r"""|(?:status|code)\w*["']: ?["']?(?:[45]\d\d|err|fail|ERR|FAIL))"""
)
_OBJECT_REPR = re.compile(r"[A-Z][\w.]*\(\w+=")
# As pydantic prints a model: its fields with no name or brackets around them.
_PRINTED_FIELDS = re.compile(r"\w+=\S.* \w+=")
_NEXT_FIELD = re.compile(r" (?=\w+=)")
_PRINTED_ERROR_FLAGS = (" isError=True", " is_error=True")

# Keys and values, in lower case and without underscores.
_ERROR_KEYS = frozenset(
    """error errors err errormessage errormsg errmsg errorcode errcode errordescription exception
    iserror haserror traceback fault erreur fehler erro errore fout
    ошибка 错误 エラー 오류""".split()
)
_NO_ERROR = frozenset({"", "none", "null", "false", "ok", "0", "success", "n/a", "no error"})
_SUCCESS_KEYS = frozenset("ok success succeeded successful issuccess".split())
_EXIT_KEYS = frozenset("exitcode returncode exitstatus".split())
_STATUS_KEYS = frozenset("status state statuscode httpstatus code jobstatus phase".split())
_FAILED = frozenset("failed failure fail denied forbidden unauthorized timeout".split())
_RUNNING = frozenset("queued running inprogress starting building provisioning".split())
_WAITING = frozenset("pending processing waiting started".split())  # An order may be so too.
_JOB_KEYS = frozenset("jobid runid taskid operationid progress percent eta retryafter".split())
_MESSAGE_KEYS = frozenset("message msg detail reason".split())
_PAYLOAD_KEYS = frozenset("result results data output content text response body value".split())
_COUNT_KEYS = frozenset("count total totalcount totalresults totalsize numresults".split())
_ENVELOPE_KEYS = (
    _ERROR_KEYS
    | _SUCCESS_KEYS
    | _STATUS_KEYS
    | _COUNT_KEYS
    | _MESSAGE_KEYS
    | frozenset(
        """type object query q page pages pagesize perpage limit offset next previous cursor
        nextcursor nextpagetoken hasmore took meta metadata requestid traceid correlationid
        timestamp jsonrpc annotations headers warnings tookms elapsed elapsedms durationms latency
        latencyms responsetime searchtime querytime executiontime""".split()
    )
)


def classify_result(text: str) -> Result:
    """In doubt a result is ordinary."""
    return _of_short_text(text) if len(text) <= _LONGEST_NOTICE else _of_text(text, 0)


@lru_cache(512)  # A result is read when its span ends, and again when its run is scored.
def _of_short_text(text: str) -> Result:
    return _of_text(text, 0)


def _of_text(text: str, depth: int) -> Result:
    text = text.removeprefix("\ufeff").strip()
    if prompt := _NOTEBOOK_PROMPT.match(text):
        text = text[prompt.end() :]
    if text in _NOTHING or text.startswith("Empty DataFrame"):
        return _EMPTY
    is_data = len(text) > _LONGEST_NOTICE and text.startswith(("{", "[{"))
    if is_data and not _FAILING_KEY.search(text):  # Most results are, and parsing them is slow.
        return _ORDINARY
    if text[0] in "{[(\"'" or _OBJECT_REPR.match(text):
        try:
            return _of_value(_parse(text), depth + 1)
        except _UNPARSED:
            if text.startswith(("{", "[{", "[(", "[[", '["', "['")):
                return _ERROR if _opens_with_error_key(text) else _ORDINARY
    elif _PRINTED_FIELDS.match(text, 0, _HEAD):
        with suppress(*_UNPARSED):
            return _of_value(_parse(f"Model({_NEXT_FIELD.sub(', ', text)})"), depth + 1)
    return _of_plain_text(text)


def _parse(text: str) -> Any:
    if len(text) > _LONGEST_JSON:
        raise ValueError("too long to parse inline")
    try:
        return json.loads(text)
    except ValueError:
        # Rows are never an error, and Python's parser is slow.
        if len(text) > _LONGEST_REPR or text.startswith("[(") or _PARSER_WARNS.search(text):
            raise
    # An unknown escape would make the parser print a warning in the host app.
    return _literal(ast.parse(re.sub(r"\\[^\\'\"n]|(\\.)", r"\1", text), mode="eval").body)


def _literal(node: ast.expr) -> Any:
    """As `ast.literal_eval`, but an object's repr is read as a dict of its fields."""
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items):
            return [_literal(item) for item in items]
        case ast.Dict(keys, values):
            return {str(k and _literal(k)): _literal(v) for k, v in zip(keys, values, strict=True)}
        case ast.Call(keywords=fields) if fields:
            return {str(field.arg): _literal(field.value) for field in fields}
    return ast.unparse(node)


def _opens_with_error_key(text: str) -> bool:
    """For an object that is cut off, or too long to parse."""
    return bool(re.match(r"""\{\s*["']error["']:\s*(?:\{\s*["']|["'][^"']{8})""", text))


def _of_plain_text(text: str) -> Result:
    head = text[:_HEAD]
    lines = "\n" + head.lower()
    if code := _EXIT_CODE.search(lines):
        return _of_exit_code(int(code[1]), silent=not _has_output(text))
    if _OPENS_AS_ERROR.match(head) or _TRACEBACK.search(lines):
        return _ERROR
    if text.endswith(_PRINTED_ERROR_FLAGS) and head.partition("=")[0].isidentifier():
        return _ERROR
    is_document = len(text) > _LONGEST_NOTICE or text.count("\n") >= _MOST_NOTICE_LINES
    if text.lower() == BARE_FAILURE:
        return _ORDINARY
    if is_document or _LOG_OR_FIGURE.match(text) or not any(map(str.isalpha, head)):
        return _ORDINARY
    scores = predict("results", head)
    kind = max(THRESHOLDS, key=scores.__getitem__)
    probability = scores[kind]
    if probability < THRESHOLDS[kind]:
        kind, probability = ResultKind.ORDINARY, 1 - probability
    return Result(kind, probability, in_words=True, refusal_probability=scores["refused"])


def _has_output(text: str) -> bool:
    rest = _EXIT_CODE.sub("", "\n" + text[:_HEAD].lower())
    return bool(re.sub(r"</?\w+>|(?:stdout|stderr|output):", "", rest).strip())


def _of_exit_code(code: int, *, silent: bool) -> Result:
    if code == 1 and silent:  # As grep, diff and test say "no".
        return _EMPTY
    return _ERROR if code else _ORDINARY


def _of_value(value: Any, depth: int) -> Result:
    if value is None or value in ([], {}):
        return _EMPTY
    if depth > _DEEPEST:
        return _ORDINARY
    if isinstance(value, str):
        return _of_text(value, depth)
    if isinstance(value, dict):
        return _of_object({_plain(key): item for key, item in value.items()}, depth)
    # A list holds hits or rows, whatever they say, unless it is one block of content.
    if isinstance(value, list) and len(value) == 1 and isinstance(block := value[0], dict):
        if block.get("type") == "text":
            return _of_value(block.get("text"), depth)
        keys = set(map(_plain, block))
        if keys & _ERROR_KEYS and keys <= _ERROR_KEYS | _MESSAGE_KEYS | {"fields"}:
            return _of_value(block, depth)
    return _ORDINARY


def _plain(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "").replace(" ", "")


def _of_object(body: dict[str, Any], depth: int) -> Result:
    flags = [body[key] for key in _SUCCESS_KEYS & body.keys()]
    if body.get("iserror") is True or any(flag in (False, "false") for flag in flags):
        return _ERROR
    for key in sorted(_EXIT_KEYS & body.keys()):
        if isinstance(body[key], int):
            silent = not any(isinstance(item, str) and item.strip() for item in body.values())
            return _of_exit_code(body[key], silent=silent and "stdout" in body)
    own = body.keys() - _ENVELOPE_KEYS - _PAYLOAD_KEYS
    # A record, such as a payment, may have failed without its look-up failing.
    is_record = "jsonrpc" not in body and (len(own) > 2 or any(key.endswith("id") for key in own))
    opens_with_error = next(iter(body)) in _ERROR_KEYS
    if (opens_with_error or not is_record) and _has_error(body):
        return _ERROR
    if status := _of_status(body, own, is_record=is_record):
        return status
    if "columns" in body and body.get("rows") == []:
        return _EMPTY
    if is_record:
        if len(own) == 2 and any(body[key] == [] for key in own):  # An id and its empty list.
            return _EMPTY
        has_only_id = len(own) == 1 and not _STATUS_KEYS & body.keys()
        return _ERROR if has_only_id and _has_error(body) else _ORDINARY
    inner = _of_payload(body, depth)
    # What a call returns beside its own word of success may quote any error.
    succeeded = any(flag is True for flag in flags)
    return _ORDINARY if succeeded and inner.kind is ResultKind.ERROR else inner


def _has_error(body: dict[str, Any]) -> bool:
    if body.get("data") and isinstance(body.get("errors"), list):  # GraphQL's partial success.
        return False
    for key in _ERROR_KEYS & body.keys():
        value = body[key]
        if isinstance(value, str):
            if value.strip().lower() not in _NO_ERROR:
                return True
        # A number under "errors" is a count, and a fraction under "error" a measurement.
        elif (
            value and not isinstance(value, float) and not (key == "errors" and type(value) is int)
        ):
            return True
    return False


def _of_status(body: dict[str, Any], own: set[str], *, is_record: bool) -> Result | None:
    """`own` are the keys that are no part of an envelope."""
    is_job = len(own) < 2 or not _JOB_KEYS.isdisjoint(own)
    for key in sorted(_STATUS_KEYS & body.keys()):
        value = body[key]
        word = _plain(str(value)) if isinstance(value, str | int) else ""
        is_http_error = re.fullmatch(r"[45]\d\d", word) is not None
        if is_http_error and (not is_record or (key != "code" and "id" not in body)):
            return _ERROR
        if (word == "error" and "id" not in body) or (word in _FAILED and not own):
            return _ERROR
        if word in _RUNNING or (word in _WAITING and is_job):
            return _PENDING
    unfinished = any(body.get(key) is False for key in ("done", "ready", "finished"))
    return _PENDING if unfinished and is_job else None


def _of_payload(body: dict[str, Any], depth: int) -> Result:
    """What an envelope holds: its one payload, or else its message or count."""
    payload = {key: item for key, item in body.items() if key not in _ENVELOPE_KEYS}
    if filled := {key: item for key, item in payload.items() if item not in _UNFILLED}:
        if len(filled) > 1:
            return _ORDINARY
        [(key, item)] = filled.items()
        if key in _PAYLOAD_KEYS:
            return _of_value(item, depth + 1)
        # Under any other name only emptiness is read, as in {"hits": {"hits": []}}.
        is_empty = isinstance(item, dict) and _of_value(item, depth + 1) == _EMPTY
        return _EMPTY if is_empty or (key == "found" and item is False) else _ORDINARY
    for key in sorted(_MESSAGE_KEYS & body.keys()):
        if body[key] and (said := _of_value(body[key], depth + 1)).kind is not ResultKind.ORDINARY:
            return said
    return _EMPTY if payload else _ORDINARY
