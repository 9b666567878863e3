"""Spring AI. Its model calls follow the GenAI conventions; in 1.x the rest are `framework`."""

from otel_attribution.ingest.dialects import genai
from otel_attribution.ingest.dialects.messages import content_text
from otel_attribution.ingest.dialects.raw_values import read_documents
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.dialects.tool_definitions import read_tools
from otel_attribution.ingest.values import unquoted
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind

_OFFERED = "spring.ai.model.request.tool.names"
_TOOL = "spring.ai.tool.definition."


def read(span: Span) -> SpanFields | None:
    get = span.attributes.get
    kind = get("spring.ai.kind")
    if kind is None:
        return _read_model_call(span) if _OFFERED in span.attributes else None
    if kind == "chat_client":
        fields = genai.read_as(span, StepKind.AGENT)
        fields.name = fields.name or "chat_client"
    elif kind == "tool_call":
        fields = _read_tool(span)
    elif kind == "vector_store" and get("db.operation.name") == "query":
        fields = SpanFields(StepKind.RETRIEVAL, get("db.collection.name") or get("db.system"))
        fields.arguments = get("db.vector.query.content")
        read_documents(fields, get("db.vector.query.response.documents"))
    else:
        fields = SpanFields(None)  # Advisors, and writes to a vector store.
    return fields


def _read_model_call(span: Span) -> SpanFields:
    fields = genai.read_as(span, StepKind.LLM)
    fields.tools = fields.tools or read_tools(span.attributes[_OFFERED])
    return fields


def _read_tool(span: Span) -> SpanFields:
    get = span.attributes.get
    fields = genai.read_as(span, StepKind.TOOL)
    fields.name = get(_TOOL + "name") or fields.name
    fields.arguments = get("spring.ai.tool.call.arguments", fields.arguments)
    if (result := get("spring.ai.tool.call.result")) is not None:
        fields.output = content_text(unquoted(result))
    described = {"description": get(_TOOL + "description"), "parameters": get(_TOOL + "schema")}
    if any(described.values()):
        fields.tools = read_tools([{"name": fields.name, **described}])
    return fields
