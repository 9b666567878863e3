"""The Langfuse SDKs' observations."""

from collections.abc import Mapping
from typing import Any

from otel_attribution.ingest.dialects import langchain
from otel_attribution.ingest.dialects.raw_values import read_values
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.dialects.usage import token_counts, total
from otel_attribution.ingest.values import as_object, first, unquoted
from otel_attribution.schemas.span import Attributes, Span
from otel_attribution.schemas.steps import StepKind

TYPE = "langfuse.observation.type"
INPUT = "langfuse.observation.input"
OUTPUT = "langfuse.observation.output"
MODEL = "langfuse.observation.model.name"
USAGE = "langfuse.observation.usage_details"
METADATA = "langfuse.observation.metadata"
_KINDS = {
    "agent": StepKind.AGENT,
    "generation": StepKind.LLM,
    "tool": StepKind.TOOL,
    "retriever": StepKind.RETRIEVAL,
    "guardrail": StepKind.GUARDRAIL,
}


def read(span: Span) -> SpanFields | None:
    attributes = span.attributes
    if TYPE not in attributes:
        return None
    written = str(attributes[TYPE]).lower()
    metadata = _graph_metadata(attributes)
    fields = langchain.read_run(span.name, metadata, _KINDS.get(written))
    if fields.kind is StepKind.LLM and "embed" in f"{span.name} {attributes.get(MODEL)}".lower():
        fields.kind = None  # Older SDKs record embeddings as generations.
    fields.wrapper |= fields.kind is StepKind.LLM  # An integration may record it again beneath.
    fields.evaluator = written == "evaluator"
    add_content(span, fields)
    return fields


def add_content(span: Span, fields: SpanFields) -> None:
    """Also for a span in another dialect: Langfuse's exports move its content to these keys."""
    attributes = span.attributes
    if attributes.get("langfuse.observation.level") == "ERROR":
        fields.failed = True
        fields.error_message = attributes.get("langfuse.observation.status_message")
    if fields.kind is StepKind.LLM:
        fields.model = fields.model or attributes.get(MODEL)
        if fields.input_tokens is None and fields.output_tokens is None:
            fields.input_tokens, fields.output_tokens = _tokens(as_object(attributes.get(USAGE)))
        if fields.prompt and not (fields.prompt.text or fields.prompt.results):
            fields.prompt = None if INPUT in attributes else fields.prompt
    if fields.kind is not None or span.parent_id is None or span.parent_is_remote:
        inputs = unquoted(first(attributes, INPUT, "langfuse.trace.input"))
        outputs = unquoted(first(attributes, OUTPUT, "langfuse.trace.output"))
        read_values(fields, inputs, outputs)
        if fields.kind is StepKind.TOOL:
            langchain.read_tool_message(fields, outputs)


def _tokens(usage: Mapping[str, Any]) -> tuple[Any, Any]:
    if "input" not in usage and "output" not in usage:
        return token_counts(usage)
    # Langfuse's own kinds of usage do not overlap: `input` leaves out `input_cached_tokens`.
    counts = {key: count for key, count in usage.items() if "cost" not in key.lower()}
    return (
        total(*[count for key, count in counts.items() if "input" in key]),
        total(*[count for key, count in counts.items() if "output" in key]),
    )


def _graph_metadata(attributes: Attributes) -> Mapping[str, Any]:
    """The SDKs write one key for each entry, and exports one object."""
    flat = {key: attributes.get(f"{METADATA}.{key}") for key in langchain.GRAPH_KEYS}
    known = {key: unquoted(value) for key, value in flat.items() if value is not None}
    return known or as_object(attributes.get(METADATA))
