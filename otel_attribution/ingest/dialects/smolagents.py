"""smolagents under OpenInference."""

from otel_attribution.ingest.dialects import openinference
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.values import as_object
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind


def read(span: Span) -> SpanFields | None:
    is_ours = openinference.is_from(span, "smolagents", "smolagents.max_steps")
    if not is_ours and (span.scope.name or not _is_tool_or_step(span)):
        return None
    reading = openinference.read(span)
    if reading is None:
        return None
    if reading.kind is StepKind.AGENT:
        reading.name = reading.name or span.name.removesuffix(".run")
    elif reading.kind is StepKind.TOOL:
        call = as_object(reading.arguments)
        if "kwargs" in call and not call.get("args"):
            reading.arguments = call["kwargs"]
    elif reading.kind is None:
        reading.name = span.name.rstrip("0123456789")  # "Step 3"
    return reading


def _is_tool_or_step(span: Span) -> bool:
    asked = span.attributes.get("input.value")
    return isinstance(asked, str) and asked.startswith(('{"args": ', '{"memory_step": '))
