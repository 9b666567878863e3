"""MLflow Tracing, which writes every attribute as JSON."""

from otel_attribution.ingest.dialects import langchain
from otel_attribution.ingest.dialects.raw_values import read_values
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.dialects.tool_definitions import read_tools
from otel_attribution.ingest.dialects.usage import token_counts
from otel_attribution.ingest.values import as_object, unquoted
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind

_KINDS = {
    **dict.fromkeys(("LLM", "CHAT_MODEL"), StepKind.LLM),
    **dict.fromkeys(("RETRIEVER", "RERANKER"), StepKind.RETRIEVAL),
    "AGENT": StepKind.AGENT,
    "TOOL": StepKind.TOOL,
    "GUARDRAIL": StepKind.GUARDRAIL,
    "WORKFLOW": StepKind.WORKFLOW,
}


def read(span: Span) -> SpanFields | None:
    get = span.attributes.get
    if (written := get("mlflow.spanType")) is None:
        return None
    written = str(unquoted(written)).upper()
    fields = langchain.read_run(span.name, as_object(get("metadata")), _KINDS.get(written))
    fields.evaluator = written == "EVALUATOR"
    # Autologging for a framework and for its client records one call twice.
    fields.wrapper |= fields.kind is StepKind.LLM or written == "WORKFLOW"
    if fields.kind is StepKind.LLM:
        fields.model = unquoted(get("mlflow.llm.model"))
        fields.tools = read_tools(get("mlflow.chat.tools"))
        usage = as_object(get("mlflow.chat.tokenUsage"))
        fields.input_tokens, fields.output_tokens = token_counts(usage)
    if fields.kind is not None or span.parent_id is None or span.parent_is_remote:
        outputs = unquoted(get("mlflow.spanOutputs"))
        read_values(fields, unquoted(get("mlflow.spanInputs")), outputs)
        if fields.kind is StepKind.TOOL:
            langchain.read_tool_message(fields, outputs)
    return fields
