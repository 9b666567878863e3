"""Token counts, from a provider's usage object or from attributes."""

from collections.abc import Mapping
from typing import Any

from otel_attribution.ingest.values import as_count, first

_INPUT = ("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "prompt_token_count")
_OUTPUT = (
    *("output_tokens", "completion_tokens", "outputTokens", "completionTokens"),
    "candidates_token_count",
)
_CACHE_READ = ("cache_read_input_tokens", "cacheReadInputTokens")
_CACHE_WRITE = ("cache_creation_input_tokens", "cacheWriteInputTokens")


def token_counts(usage: Mapping[str, Any]) -> tuple[Any, Any]:
    """Tokens in and out."""
    cached = first(usage, *_CACHE_READ), first(usage, *_CACHE_WRITE)
    return with_cached(first(usage, *_INPUT), *cached), first(usage, *_OUTPUT)


def with_cached(input_tokens: Any, read: Any, written: Any = None) -> Any:
    """Some emitters leave cached tokens out of the input. A count below theirs shows that."""
    if read is None and written is None:
        return input_tokens
    count, cached = as_count(input_tokens), total(read, written)
    return count + cached if count is not None and cached and count < cached else input_tokens


def total(*counts: Any) -> int | None:
    known = [count for count in map(as_count, counts) if count is not None]
    return sum(known) if known else None
