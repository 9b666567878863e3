"""The kind of action that a claim or a tool's name speaks of, the same in every language."""

import re
from enum import StrEnum
from functools import lru_cache

from otel_attribution.classifiers.network import predict

ACTION_THRESHOLD = 0.5
# "A meeting called Kick-off" is not "called off".
_NAMING = re.compile(r" called(?! off\b)")


class Action(StrEnum):
    CANCEL = "cancel"
    DELETE = "delete"
    SEND = "send"
    CREATE = "create"
    UPDATE = "update"
    PAY = "pay"
    TRANSFER = "transfer"


# What else a tool may do to bring about a claimed action: a meeting is cancelled by deleting it,
# a refund follows from a cancellation, and a bag is added by updating the booking.
_ALSO_DONE_BY = {
    Action.CANCEL: {Action.DELETE, Action.UPDATE},
    Action.DELETE: {Action.CANCEL, Action.UPDATE},
    Action.SEND: {Action.CREATE, Action.PAY, Action.TRANSFER},
    Action.CREATE: {Action.UPDATE, Action.SEND, Action.PAY},
    Action.UPDATE: {Action.CREATE, Action.CANCEL, Action.DELETE},
    Action.PAY: set(Action) - {Action.DELETE},
    Action.TRANSFER: {Action.PAY, Action.SEND, Action.UPDATE},
}


@lru_cache(256)  # One claim is compared with several tools.
def actions_in(text: str) -> frozenset[Action]:
    """Empty where the verb is general, such as "process", or unknown."""
    scores = predict("actions", _NAMING.sub("", text))
    return frozenset(Action(name) for name, score in scores.items() if score >= ACTION_THRESHOLD)


def may_perform(tool: frozenset[Action], claimed: frozenset[Action]) -> bool:
    """Whether a writing tool could have done what is claimed. In doubt it could."""
    if not tool or not claimed:
        return True
    return any(action in tool or tool & _ALSO_DONE_BY[action] for action in claimed)
