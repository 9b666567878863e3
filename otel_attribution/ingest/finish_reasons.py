"""Why a model stopped, in one vocabulary for all providers."""

from typing import Any

from otel_attribution.ingest.values import as_list, as_name

_SPELLINGS = {
    "stop": "end_turn stop_sequence completed complete finished eos eos_token",
    "tool_calls": "tool_call tool_use function_call",
    "length": "max_tokens max_output_tokens model_length model_context_window_exceeded token_limit",
    "content_filter": "content_filtered guardrail_intervened refusal safety recitation blocklist "
    "prohibited_content spii image_safety image_prohibited_content image_recitation error_toxic",
    "error": "failed malformed_function_call unexpected_tool_call malformed_tool_use "
    "malformed_model_output",
}
_REASONS = {word: reason for reason, words in _SPELLINGS.items() for word in words.split()}


def normalize_finish_reason(value: Any) -> str | None:
    """A key of `_SPELLINGS`, or else the provider's own word in lower case.

    A list has one reason for each candidate, and the first candidate is the reply.
    """
    name = as_name(next(iter(as_list(value)), value))
    if name is None or name in ("[]", "None"):
        return None
    # Some emitters write an enum's repr: "FinishReason.STOP".
    word = name.lower().partition(",")[0].rpartition(".")[2].replace("-", "_")
    return _REASONS.get(word, word) or None
