"""Why a call to a model gave no usable reply."""

import re

from otel_attribution._internal.errors import AttributionError

OVERFLOW = re.compile(r"context[ _](?:length|window|size)|prompt is too long", re.IGNORECASE)


class ModelError(AttributionError):
    """`detail` may quote the prompt, so a running app logs only `summary`."""

    def __init__(self, summary: str, detail: str = "", hint: str = "") -> None:
        super().__init__(summary + (detail and f" ({detail})") + (hint and f"; {hint}"))
        self.summary = summary


class ModelUnusable(ModelError):
    """The key, the model's name or the quota is at fault, so further calls would fail too."""


class BudgetSpent(ModelError):
    """The call was not made, because it could pass the spending cap."""


class ContextOverflow(ModelError):
    """The prompt is longer than the model takes."""


class InvalidReply(ModelError):
    """The model did not reply with what was asked for."""


class Unanswered(ModelError):
    """The request is noted, and its reply will come in a later round."""


# Further calls would fail in the same way.
FATAL = (ModelUnusable, BudgetSpent)
# The provider is up, and the fault is in this one prompt or reply.
ANSWERED = (ContextOverflow, InvalidReply)
