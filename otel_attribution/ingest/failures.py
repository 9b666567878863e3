"""Whether one span failed: by its status, or by an error that it returned as a result."""

import re
from collections.abc import Mapping
from typing import Any

from otel_attribution.ingest.values import as_object, as_text, first
from otel_attribution.schemas.span import Span, Status
from otel_attribution.schemas.steps import ErrorKind

# Exceptions that frameworks raise to wait for a person, and to steer.
_PAUSES = frozenset(
    {"GraphInterrupt", "NodeInterrupt", "Interrupt", "InterruptException", "ApprovalRequired"}
    | {"CallDeferred", "HumanFeedbackPending", "WaitingForEvent"}
)
_CONTROL_FLOW = frozenset({"ParentCommand", "GeneratorExit", "StopIteration", "StopAsyncIteration"})
_LEADING_NAME = re.compile(r"[\w.]*")

_OPENS_AS_ERROR = re.compile(
    r"""[\s"'\[<*]*(?:
        (?:(?:tool|api|http|request|execution|internal|unexpected|unhandled|validation|server
            |connection|network|runtime|fatal)\s)?
        (?:error|exception|[\w.]+(?-i:Error|Exception)|fatal|fail(?:ed|ure)(?=:\s[a-z]))
        (?:\s?(?:code:?\s)?\d{3}\b|\s?[:\]>!]|\s-\s|\((?!s\))|\.?\s*\Z)
        (?!\s*(?:none|null|false|0(?:\.\d+)?)\b)
      | error\s(?:while|when|during|occurred|(?!handling|reporting|logging|tracking)\w+ing)\b
      | an?\s(?:\w+\s)?(?:error|exception)\s(?:has\s)?occurred
      | (?:failed|unable)\sto\s
      | (?:http(?:/[\d.]+)?\s)[45]\d\d\b
      | [45]\d\d:?\s(?:bad\s(?:request|gateway)|unauthorized|forbidden|not\sfound|too\smany
            |(?:client|server|internal\sserver)\serror|service\sunavailable|gateway\stimeout)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_FAILED_PROGRAM = re.compile(
    r"\n(?:traceback \(most recent call last\)"
    r"|\W?(?:(?:process|command) )?(?:exit(?:ed with)?|return)[ _]?(?:code|status)[:= ]+-?[1-9])"
)
_HEAD = 240  # Error text further in is more likely a quotation.
_FAILING_KEY = re.compile(r'"(?:errors?|is_?[eE]rror|success|ok|status\w*|exit_?code|returncode)"')
_NO_ERROR = ("", "none", "null", "false", "ok", "0")


def raised_error(span: Span, failed: bool) -> tuple[ErrorKind | None, str | None]:
    """The kind and "Type: message" of the error that ended a span. `failed` is the dialect's."""
    error_type = span.attributes.get("error.type")
    if span.status is not Status.ERROR and not failed and (span.status or not error_type):
        return None, None
    raised = next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
    name = as_text(raised.get("exception.type") or error_type) or ""
    text = as_text(raised.get("exception.message")) or span.status_message
    leading = _LEADING_NAME.match(name or text)
    short = leading[0].rpartition(".")[2] if leading else ""
    if short in _CONTROL_FLOW:
        return None, None
    name = name.rpartition(".")[2]
    message = f"{name}: {text}" if name and text and not text.startswith(name) else text or name
    return ErrorKind.PAUSE if short in _PAUSES else ErrorKind.RAISED, message or None


def is_error_text(result: str) -> bool:
    """Whether a tool's result plainly reports a failure. In doubt it does not."""
    if result.startswith("{"):
        return _FAILING_KEY.search(result) is not None and _is_error_object(as_object(result))
    head = result[:_HEAD]
    return bool(_OPENS_AS_ERROR.match(head) or _FAILED_PROGRAM.search("\n" + head.lower()))


def _is_error_object(body: Mapping[str, Any]) -> bool:
    error = first(body, "error", "errors", "isError", "is_error")
    if isinstance(error, str):
        error = error.lower() not in _NO_ERROR
    if error is True or (isinstance(error, dict | list) and error):
        return True
    if first(body, "success", "ok") is False:
        return True
    code = first(body, "exit_code", "exitcode", "returncode")
    if isinstance(code, int) and code != 0:
        return True
    status = first(body, "status_code", "statusCode", "status")
    if isinstance(status, int):
        return 400 <= status < 600
    # A record, such as a payment, may have failed without its look-up failing.
    is_record = any(key == "id" or key.endswith(("_id", "Id")) for key in body)
    failing = ("error",) if is_record else ("error", "failed", "failure")
    return isinstance(status, str) and status.lower() in failing
