"""Semantic Kernel, where it departs from the GenAI conventions."""

from otel_attribution.ingest.dialects import genai
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind

_SCOPES = ("semantic_kernel.", "Microsoft.SemanticKernel")
# The names have changed between releases, and differ between Python and .NET.
_MODEL_CALLS = (
    "text_completions",
    "text.completions",
    "chat.streaming_completions",
    "text.streaming_completions",
)


def read(span: Span) -> SpanFields | None:
    get = span.attributes.get
    if span.name == "AutoFunctionInvocationLoop":
        return SpanFields(None)
    if get(genai.OPERATION) in _MODEL_CALLS:
        fields: SpanFields | None = genai.read_as(span, StepKind.LLM)
    elif span.scope.name.startswith(_SCOPES):
        fields = genai.read(span)
    else:
        return None
    if fields and fields.kind is StepKind.LLM and fields.input_tokens is None:
        fields.input_tokens = get("gen_ai.response.prompt_tokens")
        fields.output_tokens = get("gen_ai.response.completion_tokens", fields.output_tokens)
    return fields
