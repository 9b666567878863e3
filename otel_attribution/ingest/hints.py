"""What to change when spans lack something, in terms of the sender's framework and language."""

from collections.abc import Collection

_PAGE = "docs/reference/frameworks.md"
_PYTHON = ("", "python")  # Files often do not say.

NO_MODEL_CALLS = (
    "no model call is recorded, so tokens and replies cannot be scored; instrument the model's "
    "client too"
)
NO_MESSAGES = "no model call has its messages, so only structure, tokens and timing are scored"
_CONTENT_SWITCHES = {
    "vercel": "leave recordInputs and recordOutputs on in the AI SDK's telemetry settings",
    "haystack": "set HAYSTACK_CONTENT_TRACING_ENABLED=true",
    "claude_code": "Claude Code keeps them out of its spans; for tasks and tools, set "
    "OTEL_LOG_USER_PROMPTS, OTEL_LOG_TOOL_DETAILS and OTEL_LOG_TOOL_CONTENT to 1",
    "spring_ai": "Spring AI only logs them, so add gen_ai.input.messages and "
    "gen_ai.output.messages in an ObservationFilter; for tools, set "
    "spring.ai.tools.observations.include-content=true",
    "semantic_kernel": "Semantic Kernel only logs them; for agents and tools, set "
    "SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true",
    "langfuse": "record each generation's input and output",
    "mlflow": "record each model span's inputs and outputs",
}


def content_hint(dialects: Collection[str], language: str) -> str:
    for dialect, switch in _CONTENT_SWITCHES.items():
        if dialect in dialects:
            return switch
    if language not in _PYTHON:
        return f"turn on your instrumentor's capture of message content ({_PAGE})"
    return (
        "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY and "
        "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental, or your instrumentor's own "
        f"switch ({_PAGE})"
    )


def no_messages(dialects: Collection[str], language: str) -> str:
    return f"{NO_MESSAGES}; {content_hint(dialects, language)}"


def no_model_calls(language: str) -> str:
    example = ", for example with opentelemetry-instrumentation-openai-v2"
    return NO_MODEL_CALLS + (example if language in _PYTHON else "")


def usage_hint(language: str) -> str:
    if language in _PYTHON:
        return 'for streamed calls, ask for usage with stream_options={"include_usage": True}'
    return "for streamed calls, ask for usage with the request's stream_options.include_usage"


def dialect_hint(language: str) -> str:
    """How to have spans of an unknown kind read."""
    if language in _PYTHON:
        return f"use supported instrumentation ({_PAGE}), or describe them with register_dialect"
    return (
        f"use supported instrumentation ({_PAGE}), or give them gen_ai.* keys in a span processor "
        "or in the Collector's transform processor"
    )


def unread_spans(scope: str | None, language: str) -> str:
    source = f'of the scope "{scope}"' if scope else "with no scope"
    return (
        f"spans {source} look like model or tool calls, but no dialect reads them, so failures in "
        f"them go unseen; {dialect_hint(language)}"
    )
