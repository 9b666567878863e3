"""A step's text in bounded space: clipped to a limit, or as a digest."""

from hashlib import blake2b

from otel_attribution._internal.unicode import repair_surrogates

ELISION = " […] "


def clip(text: str, limit: int) -> str:
    """At most `limit` characters: the head and the tail."""
    if len(text) > limit:
        room = limit - len(ELISION)
        tail = room // 2
        text = text[: room - tail] + ELISION + text[-tail:] if tail > 0 else text[:limit]
    return repair_surrogates(text)


def digest(text: str) -> int:
    """A non-negative 63-bit hash that ignores spacing and is the same in every process."""
    data = text.encode(errors="replace").translate(None, b" \t\r\n")
    return int.from_bytes(blake2b(data, digest_size=8).digest()) >> 1
