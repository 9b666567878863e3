"""AutoGen's runtime, which starts a trace for each message unless a span is already current."""

from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.schemas.span import Span

SPLIT = (
    "this is one part of an AutoGen team's run, which is split over many traces; "
    "run the team inside a span of your own with gen_ai.operation.name=invoke_workflow"
)


def read(span: Span) -> SpanFields | None:
    if span.name.startswith("autogen ") and "messaging.operation" in span.attributes:
        return SpanFields(None, warning=SPLIT if span.parent_id is None else None)
    return None
