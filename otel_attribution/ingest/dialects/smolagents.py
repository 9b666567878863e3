"""smolagents under OpenInference."""

from otel_attribution.ingest.dialects import openinference
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.values import as_object
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind


def read(span: Span) -> SpanFields | None:
    has_own_scope = openinference.is_from(span, "smolagents", "smolagents.max_steps")
    if not has_own_scope and (span.scope.name or not _is_tool_or_step(span)):
        return None
    fields = openinference.read(span)
    if fields.kind is StepKind.AGENT:
        fields.name = fields.name or span.name.removesuffix(".run")
    elif fields.kind is StepKind.TOOL:
        call = as_object(fields.arguments)
        if "kwargs" in call and not call.get("args"):
            fields.arguments = call["kwargs"]
    elif fields.kind is None:
        fields.name = span.name.rstrip("0123456789")  # "Step 3"
    return fields


def _is_tool_or_step(span: Span) -> bool:
    inputs = span.attributes.get("input.value")
    return isinstance(inputs, str) and inputs.startswith(('{"args": ', '{"memory_step": '))
