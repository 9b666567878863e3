"""Haystack's own tracing: pipelines and their components, and agents."""

from otel_attribution.ingest.dialects.messages import joined, read_reply
from otel_attribution.ingest.dialects.raw_values import read_values
from otel_attribution.ingest.dialects.span_fields import UNNAMED_AGENT, SpanFields
from otel_attribution.ingest.dialects.tool_definitions import described_tool
from otel_attribution.ingest.values import as_list, as_object, first, unquoted
from otel_attribution.schemas.span import Attributes, Span
from otel_attribution.schemas.steps import StepKind

_COMPONENT_INPUT = "haystack.component.input"
_COMPONENT_OUTPUT = "haystack.component.output"


def read(span: Span) -> SpanFields | None:
    name, attributes = span.name, span.attributes
    if not name.startswith("haystack.") or not _is_native(span):
        return None
    get = attributes.get
    if "haystack.component.type" in attributes:
        return _read_component(attributes)
    if name.endswith("pipeline.run"):
        return _read_pipeline(attributes)
    if name == "haystack.agent.run":
        fields, name = SpanFields(StepKind.AGENT, UNNAMED_AGENT), "haystack.agent"
    elif name == "haystack.agent.step.llm":
        fields = SpanFields(StepKind.LLM, wrapper=True)
    elif name == "haystack.agent.step.tool":
        fields = SpanFields(StepKind.TOOL, get("haystack.tool.name"))
        fields.tools = described_tool(fields.name, get("haystack.tool.description"))
        fields.failed = get("haystack.tool.error") in (True, "true", "True")
    else:
        return SpanFields(None)
    read_values(fields, get(name + ".input"), unquoted(get(name + ".output")))
    return fields


def _is_native(span: Span) -> bool:
    """Other tracers, such as Langfuse's, keep Haystack's span names and use their own keys."""
    return not span.attributes or any(key.startswith("haystack.") for key in span.attributes)


def _read_pipeline(attributes: Attributes) -> SpanFields:
    name = as_object(attributes.get("haystack.pipeline.metadata")).get("name")
    fields = SpanFields(StepKind.WORKFLOW, name or "pipeline", wrapper=True)
    by_component = as_object(attributes.get("haystack.pipeline.input_data")).values()
    questions = (first(as_object(inputs), "query", "question") for inputs in by_component)
    fields.set_task_and_answer(next(filter(None, questions), None), None)
    return fields


def _read_component(attributes: Attributes) -> SpanFields:
    kind, name = (
        str(attributes["haystack.component.type"]),
        attributes.get("haystack.component.name"),
    )
    inputs, outputs = attributes.get(_COMPONENT_INPUT), attributes.get(_COMPONENT_OUTPUT)
    if kind == "ToolInvoker":
        return _read_invoker(attributes)
    if kind == "Agent":  # Only this span has the agent's name.
        return SpanFields(StepKind.AGENT, name, wrapper=True)
    if kind.endswith("Generator") and "Image" not in kind:
        fields = SpanFields(StepKind.LLM, wrapper=True)
    elif kind.endswith(("Retriever", "Ranker", "WebSearch")):
        fields, inputs = SpanFields(StepKind.RETRIEVAL, name), as_object(inputs).get("query")
    else:
        return SpanFields(None, name, evaluator=kind.endswith("Evaluator"))
    read_values(fields, inputs, outputs)
    return fields


def _read_invoker(attributes: Attributes) -> SpanFields:
    """Before version 3, one span runs all the calls of a reply."""
    fields = SpanFields(StepKind.TOOL, attributes.get("haystack.component.name"))
    request = read_reply(as_list(as_object(attributes.get(_COMPONENT_INPUT)).get("messages"))[-1:])
    if request and request.calls:
        fields.name = "+".join(sorted({call.name for call in request.calls}))
        arguments = [call.arguments for call in request.calls]
        fields.arguments = arguments[0] if len(arguments) == 1 else arguments
    messages = as_list(as_object(attributes.get(_COMPONENT_OUTPUT)).get("tool_messages"))
    if response := read_reply(messages):
        fields.output = joined(response.results)
        fields.failed = any(source.failed for source in response.sources)
    return fields
