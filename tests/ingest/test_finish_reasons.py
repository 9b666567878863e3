import pytest

from otel_attribution.ingest.finish_reasons import normalize_finish_reason


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        (["end_turn"], "stop"),
        ("FinishReason.STOP", "stop"),
        ('["TOOL_CALLS"]', "tool_calls"),
        ("tool-calls", "tool_calls"),
        ("model_context_window_exceeded", "length"),
        ("content-filter", "content_filter"),
        ("refusal", "content_filter"),
        ("RECITATION", "content_filter"),
        ("MALFORMED_FUNCTION_CALL", "error"),
        ("error", "error"),
        (["stop", "length"], "stop"),
        ("pause_turn", "pause_turn"),
        ("[]", None),
        (7, None),
    ],
)
def test_providers_words_become_one_vocabulary(written, reason):
    assert normalize_finish_reason(written) == reason
