"""Recognise a model or tool call that no dialect reads, so that its run is not taken for whole."""

import re
from functools import lru_cache

from otel_attribution.schemas.span import Span

# Only keys that describe one call. Ids of sessions and agents are often copied to every span.
_CALL_KEY = re.compile(
    r"(?:completion|output)[._]?tokens?(?:[._]?count)?$|tokens?[._](?:count[._])?(?:completion|out)"
    r"|(?:^|[._:])(?:function_)?tool(?:[._]?call)?[._:]?(?:name|args|arguments|input|output|result)$"
    r"|(?:^|[._:])llm[._:](?:model|prompt|messages|request|response|input|output)",
    re.IGNORECASE,
)
_KIND_KEY = re.compile(r"(?:span|run|observation)[._:]?(?:kind|type)$|:subtype$", re.IGNORECASE)
_CALL_KINDS = frozenset(
    {"llm", "model", "chat", "generation", "model_generation", "llm_generation"}
    | {"tool", "tool_call", "agent", "agent_run"}
)
_MAX_KEYS = 128


def looks_like_call(span: Span) -> bool:
    attributes = span.attributes
    if not attributes:
        return False
    has_call_key, kind_keys = _classify(tuple(attributes)[:_MAX_KEYS])
    return has_call_key or any(
        str(attributes[key]).strip('"').lower() in _CALL_KINDS for key in kind_keys
    )


@lru_cache(maxsize=256)  # Most spans are HTTP and database calls, with the same few keys.
def _classify(keys: tuple[str, ...]) -> tuple[bool, tuple[str, ...]]:
    return any(map(_CALL_KEY.search, keys)), tuple(filter(_KIND_KEY.search, keys))
