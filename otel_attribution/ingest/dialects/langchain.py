"""LangChain and LangGraph under OpenInference, and what OpenLLMetry's record of them shares."""

import re
from collections.abc import Mapping
from typing import Any

from otel_attribution.ingest.dialects import openinference
from otel_attribution.ingest.dialects.messages import content_text
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.values import as_object, first
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind

# The nodes of the prebuilt agents, and of their middleware.
_STOCK_NODE = re.compile(
    r"model|agent|tools|__\w+__|(pre|post)_model_hook|.*\.(before|after)_(agent|model)"
)
# Tracers call any chain with "agent" in its name an agent: `RunnableAssign<agent_scratchpad>`.
_PLUMBING = re.compile(r"Runnable[A-Z]\w*(<.*>)?|\w+(OutputParser|PromptTemplate)|ChannelWrite<.*>")
GRAPH_KEYS = ("lc_agent_name", "langgraph_node", "ls_integration")


def read(span: Span) -> SpanFields | None:
    is_known = openinference.is_from(span, "langchain") or _has_metadata(span)
    if not (is_known or _PLUMBING.fullmatch(span.name)):
        return None
    metadata = as_object(span.attributes.get("metadata"))
    kind = openinference.kind_of(span)
    if kind in (None, StepKind.AGENT):
        kind = chain_kind(span.name, metadata, kind)
    fields = openinference.read_as(span, kind)
    place_in_graph(fields, span.name, metadata)
    if kind is StepKind.TOOL:
        read_tool_message(fields, span.attributes.get("output.value"))
    return fields


def read_run(name: str, metadata: Mapping[str, Any], kind: StepKind | None) -> SpanFields:
    """For a tracer that records LangChain's runs as it does any other function."""
    if kind in (None, StepKind.AGENT):
        kind = chain_kind(name, metadata, kind)
    fields = SpanFields(kind)
    if any(key in metadata for key in GRAPH_KEYS):
        place_in_graph(fields, name, metadata)
    return fields


def _has_metadata(span: Span) -> bool:
    metadata = span.attributes.get("metadata")
    return isinstance(metadata, str) and ('"langgraph_' in metadata or '"lc_' in metadata)


def chain_kind(name: str, metadata: Mapping[str, Any], default: StepKind | None) -> StepKind | None:
    node = metadata.get("langgraph_node")
    if name in (metadata.get("lc_agent_name"), "LangGraph"):
        return StepKind.AGENT
    if default is StepKind.AGENT and _PLUMBING.fullmatch(name):
        return None
    if node == name:
        return None if _STOCK_NODE.fullmatch(name) else StepKind.WORKFLOW
    is_graph = metadata.get("ls_integration") in ("langgraph", "langchain_create_agent")
    return StepKind.AGENT if is_graph and node is None else default


def place_in_graph(fields: SpanFields, name: str, metadata: Mapping[str, Any]) -> None:
    if fields.kind is StepKind.AGENT:
        fields.name = name
        # A routing or formatting function may be named like an agent, but has no steps beneath.
        fields.wrapper = name != metadata.get("lc_agent_name")
    elif fields.kind is StepKind.WORKFLOW:
        fields.name = fields.agent = name
        fields.node = True
    elif fields.kind is not None:
        fields.agent = metadata.get("lc_agent_name")


def read_tool_message(fields: SpanFields, output: Any) -> None:
    """A tool's result is wrapped in a serialised `ToolMessage`."""
    outer = as_object(output)
    message = as_object(first(outer, "data", "kwargs")) or outer
    if message.get("type") == "tool" and "content" in message:
        fields.output = content_text(message["content"])
        fields.failed |= message.get("status") == "error"
