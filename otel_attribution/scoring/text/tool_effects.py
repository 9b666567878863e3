"""What a tool's name says about its effects."""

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


def is_write(tool: str) -> bool:
    """Whether a tool's name says that it changes something."""
    return _verb(tool) in _WRITE_VERBS


def is_read(tool: str) -> bool:
    """Whether it says that it changes nothing. Many names, such as `bash`, say neither."""
    return _verb(tool) in _READ_VERBS


@lru_cache(4096)
def _verb(tool: str) -> str | None:
    return next((w for w in spell_out(tool).split() if w in _READ_VERBS or w in _WRITE_VERBS), None)
