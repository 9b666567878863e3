"""Exceptions that are no failure: a pause for a person, a cancellation, a guardrail's refusal."""

import re

from otel_attribution.schemas.steps import ErrorKind

_SUBJECT = (
    "(?:Graph|Node|Tool|Task|Operation|Run|Request|Response|Job|Flow|Workflow|Agent|User|APIUser"
    "|Client|Stream|Generation|Execution|Call|Turn|Human|Async)*"
)
# Whole type names. An app's own `OrderCancelledError` or `AccountSuspended` is a failure.
_TYPES = {
    ErrorKind.PAUSE: rf"""
        (?:Graph|Node)Interrupt(?:ed)? | GraphBubbleUp | CallDeferred | WaitingForEvent
      | {_SUBJECT}(?:Interrupt|Interruption|Suspend(?:ed)?|Suspension|Paused?)
      | \w*(?:Approval|Confirmation|(?:Human|User)(?:Input|Feedback|Review))
            (?:Required|Needed|Pending|Requested)
      | \w*(?:Requires?|Needs?|Pending|Awaiting|WaitingFor)(?:Human|User)?(?:Approval|Confirmation)
      | HumanInTheLoop\w* | InputRequired""",
    ErrorKind.CANCELLED: rf"""
        {_SUBJECT}(?:Cancell?ed|Cancell?ation|Abort(?:ed)?|Interrupted)
      | KeyboardInterrupt | (?:Client|WebSocket)Disconnect(?:ed)?""",
    ErrorKind.BLOCKED: r"InputGuardrail(?:Tripwire)?(?:Triggered)? | InputCheck",
}
_IS_TYPE = {
    kind: re.compile(rf"(?:{names})(?:Error|Exception|Signal|Failure)?", re.VERBOSE).fullmatch
    for kind, names in _TYPES.items()
}
# For errors without a telling type, as in Go. These read lower-case text.
_SAYS = {
    ErrorKind.PAUSE: re.compile(
        r"interrupt (?:happened|and rerun|signal)|requires confirmation, please approve"
        r"|^(?:\w+: )?(?:paused|suspended|interrupted|waiting|awaiting) (?:for )?(?:\w+ )?"
        r"(?:approval|confirmation|input)"
    ).search,
    ErrorKind.CANCELLED: re.compile(
        r"context cancell?ed|code = cancell?ed|(?:cancell?ed|aborted|stopped) by (?:the )?user"
        r"|^(?:\w+: )?(?:(?:the |this )?(?:operation|request|run|task) was )?"
        r"(?:cancell?ed|aborted)\.?$|user aborted|client (?:disconnected|closed request)"
    ).search,
    ErrorKind.BLOCKED: re.compile(r"^(?:\w+: )?(?:input )?guardrail tripwire triggered").search,
}
_TIMEOUT = re.compile(r"timed?[ _-]?out|deadline|etimedout")
# JavaScript puts an error's type after its message, at the head of the stack.
_TYPE_IN_STACK = re.compile(r"^(\w+)(?::|$)", re.MULTILINE)
_LONGEST_TYPE = 80


def interruption(type_name: str, message: str) -> ErrorKind | None:
    """None for a real error. A cancellation that names a timeout is one."""
    names = [type_name]
    if message.startswith(("[", "{")):
        names += _TYPE_IN_STACK.findall(message)
    lowered = message[:300].lower()
    for kind, is_type in _IS_TYPE.items():
        if any(is_type(name[:_LONGEST_TYPE]) for name in names) or _SAYS[kind](lowered):
            return None if kind is ErrorKind.CANCELLED and is_timeout(message) else kind
    return None


def asks_for_approval(result: str) -> bool:
    """Some frameworks pause by giving the model an error as the tool's result."""
    return _SAYS[ErrorKind.PAUSE](result[:300].lower()) is not None


def is_timeout(message: str | None) -> bool:
    return _TIMEOUT.search((message or "")[:300].lower()) is not None
