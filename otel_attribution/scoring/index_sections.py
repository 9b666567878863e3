"""The section of a run index that a tool's arguments are hashed into.

Stored indexes hold these hashes, so the verbs are part of the bundle format and never change.
"""

from functools import lru_cache

from otel_attribution.scoring.text.encoders import spell_out

_READ_VERBS = frozenset(
    """calculate check fetch find get list load look lookup query read retrieve search show think
    view""".split()
)
_WRITE_VERBS = frozenset(
    """add append apply approve assign book buy cancel change charge close commit create delete
    deploy drop edit exchange insert invite issue merge modify move pay place post publish purchase
    push put refund remove rename replace reschedule reserve reset return save schedule send set
    share submit update upload write""".split()
)


@lru_cache(4096)
def argument_section(tool: str) -> str:
    verbs = (word for word in spell_out(tool).split() if word in _READ_VERBS | _WRITE_VERBS)
    return "writes" if next(verbs, None) in _WRITE_VERBS else "reads"
