"""OpenLLMetry (Traceloop): GenAI's keys, with its own for decorators and LangChain."""

from otel_attribution.ingest.dialects import genai, langchain
from otel_attribution.ingest.dialects.messages import content_text
from otel_attribution.ingest.dialects.raw_values import own_value
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.values import as_list, as_object, as_text, first
from otel_attribution.schemas.span import Attributes, Span
from otel_attribution.schemas.steps import StepKind

_KINDS = {"workflow": StepKind.WORKFLOW, "agent": StepKind.AGENT, "tool": StepKind.TOOL}
_METADATA = {key: f"traceloop.association.properties.{key}" for key in langchain.GRAPH_KEYS}


def read(span: Span) -> SpanFields | None:
    attributes = span.attributes
    if "traceloop.span.kind" in attributes:
        return _read_entity(span)
    if "traceloop.workflow.name" not in attributes and "gen_ai.workflow.nodes" not in attributes:
        return None
    fields = genai.read(span)
    if fields and fields.kind is StepKind.AGENT:
        fields.wrapper = True  # A graph's second span; the work is under the other.
    elif fields and _METADATA["ls_integration"] in attributes:
        fields.agent = attributes.get(_METADATA["lc_agent_name"])
    return fields


def _read_entity(span: Span) -> SpanFields:
    attributes = span.attributes
    name = str(attributes.get("traceloop.entity.name") or span.name)
    metadata = {key: attributes[full] for key, full in _METADATA.items() if full in attributes}
    kind = _KINDS.get(str(attributes["traceloop.span.kind"]))
    if kind is None and (known := genai.read(span)) and known.kind:
        if known.kind is StepKind.RETRIEVAL:
            _read_retrieval(attributes, known)
        return known
    if metadata and kind is not StepKind.TOOL:
        kind = langchain.chain_kind(name, metadata, kind and StepKind.AGENT)
    fields = SpanFields(kind, name=name, wrapper=kind is StepKind.WORKFLOW and not metadata)
    if kind is None:
        return fields
    inputs = own_value(first(attributes, "traceloop.entity.input", "gen_ai.tool.call.arguments"))
    outputs = own_value(first(attributes, "traceloop.entity.output", "gen_ai.tool.call.result"))
    if kind is StepKind.TOOL:
        fields.arguments, fields.output = inputs, content_text(outputs)
        langchain.read_tool_message(fields, outputs)
    else:
        fields.set_task_and_answer(inputs, outputs)
    if metadata:
        langchain.place_in_graph(fields, name, metadata)
    return fields


def _read_retrieval(attributes: Attributes, fields: SpanFields) -> None:
    fields.arguments = as_object(attributes.get("traceloop.entity.input")).get("query")
    found = as_object(attributes.get("traceloop.entity.output")).get("documents")
    if found is not None:
        documents = [as_object(document) for document in as_list(found)]
        fields.documents = [first(as_object(d.get("metadata")), "id", "source") for d in documents]
        fields.output = "\n".join(as_text(d.get("page_content")) or "" for d in documents)
