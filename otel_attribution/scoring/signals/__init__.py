"""Evidence that needs one run alone. A new signal is one `@signal` function in a module below."""

from otel_attribution.scoring.features import Signal
from otel_attribution.scoring.signals import (
    arguments,
    claims,
    endings,
    errors,
    grounding,
    language,
    repetition,
    requests,
)

# Of equally rare evidence on a step, the later here is shown first: it is the more specific.
SIGNALS: dict[str, Signal] = {
    member.name: member
    for module in (errors, requests, repetition, grounding, language, arguments, endings, claims)
    for member in vars(module).values()
    if isinstance(member, Signal)
}
