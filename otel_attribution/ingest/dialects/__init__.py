"""How instrumentors describe a step. A dialect's `read` gives None for another's span."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from otel_attribution.ingest.dialects import (
    adk,
    any_agent,
    autogen,
    claude_code,
    crewai,
    genai,
    haystack,
    langchain,
    langfuse,
    litellm,
    mlflow,
    monocle,
    openai_agents,
    openinference,
    openllmetry,
    pydantic_ai,
    semantic_kernel,
    smolagents,
    spring_ai,
    vercel,
)
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.schemas.span import Span

Translator = Callable[[str, Mapping[str, Any]], Mapping[str, Any] | None]

# The first match wins, so a framework comes before the conventions that it extends.
DIALECTS: dict[str, Callable[[Span], SpanFields | None]] = {
    "vercel": vercel.read,
    "mlflow": mlflow.read,
    "claude_code": claude_code.read,
    "monocle": monocle.read,
    "langchain": langchain.read,
    "openai_agents": openai_agents.read,
    "smolagents": smolagents.read,
    "crewai": crewai.read,
    "litellm": litellm.read,
    "openinference": openinference.read,
    "openllmetry": openllmetry.read,
    "pydantic_ai": pydantic_ai.read,
    "adk": adk.read,
    "autogen": autogen.read,
    "haystack": haystack.read,
    "spring_ai": spring_ai.read,
    "semantic_kernel": semantic_kernel.read,
    "any_agent": any_agent.read,
    "genai": genai.read,
    "langfuse": langfuse.read,  # Its exports add its keys to spans of every other dialect.
}
# These are asked only about spans in OpenInference.
_OPENINFERENCE = ("langchain", "openai_agents", "smolagents", "crewai", "openinference")
_WITHOUT_OPENINFERENCE = {k: v for k, v in DIALECTS.items() if k not in _OPENINFERENCE}

_translators: list[Translator] = []


def register_dialect(translate: Translator) -> Callable[[], None]:
    """Teach this process to read your own spans. Returns a function that undoes it.

    `translate(name, attributes)` is called for each span, off the app's threads and before the
    built-in dialects. It returns the span's fields under OpenTelemetry's `gen_ai.*` keys, or None
    for a span that it does not know. The exported span is not changed.
    """
    if not callable(translate):
        raise TypeError("register_dialect takes a function of a span's name and attributes")
    _translators.append(translate)

    def unregister() -> None:
        if translate in _translators:
            _translators.remove(translate)

    return unregister


def read_registered(span: Span) -> tuple[str, SpanFields | None]:
    """As `read`, for the dialects that the user registered."""
    for translate in tuple(_translators):
        if (translated := translate(span.name, MappingProxyType(span.attributes))) is not None:
            return "custom", genai.read(replace(span, attributes={**span.attributes, **translated}))
    return "", None


def read(span: Span) -> tuple[str, SpanFields | None]:
    """The name of the span's dialect, and its fields; None if it is not about an agent."""
    dialects = DIALECTS if openinference.matches(span) else _WITHOUT_OPENINFERENCE
    for name, read_dialect in dialects.items():
        if (fields := read_dialect(span)) is not None:
            if name != "langfuse" and langfuse.TYPE in span.attributes:
                langfuse.add_content(span, fields)
            return name, fields
    return "", None
