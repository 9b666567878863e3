"""The marks that Tempo's default limits leave on a downloaded trace."""

from collections.abc import Iterator, Sequence

from otel_attribution.schemas.span import Span

STRINGS_CUT = (
    "content is cut at 2,048 bytes, as Tempo does by default; raise its "
    "distributor.max_attribute_bytes (docs/guides/backends.md), or any other limit of that length"
)
TRACE_CUT = (
    "spans are missing from a trace of about 5 MB, which is all that Tempo keeps by default; "
    "raise its max_bytes_per_trace (docs/guides/backends.md)"
)
_STRING_BYTES = 2048
# Of the strings alone. The rest of a span counts too, and Tempo refuses a whole batch.
_TRACE_BYTES = range(3_000_000, 5_000_001)


def tempo_warnings(spans: Sequence[Span], is_complete: bool, has_cut_json: bool) -> Iterator[str]:
    strings = [value for span in spans for value in span.attributes.values() if type(value) is str]
    sizes = [_size(text) for text in strings]
    # One string may have that length by chance.
    if max(sizes, default=0) == _STRING_BYTES and sizes.count(_STRING_BYTES) + has_cut_json > 1:
        yield STRINGS_CUT
    if not is_complete and sum(sizes) in _TRACE_BYTES:
        yield TRACE_CUT


def _size(text: str) -> int:
    """As Tempo stored it. Each byte left of a character that it cut comes back as U+FFFD."""
    whole = text.rstrip("\ufffd")
    return len(whole.encode(errors="replace")) + len(text) - len(whole)
