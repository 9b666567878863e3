"""The OpenAI Agents SDK under OpenInference."""

from otel_attribution.ingest.dialects import openinference
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind

_HANDOFF = "handoff to "


def read(span: Span) -> SpanFields | None:
    has_stock_name = not span.scope.name and span.name.startswith((_HANDOFF, "Agent workflow"))
    if not (has_stock_name or openinference.is_from(span, "openai_agents")):
        return None
    fields = openinference.read(span)
    if fields.name is not None:
        return fields
    if fields.kind is StepKind.AGENT and span.end_ns is not None:
        # The SDK's trace: it holds the agents between which a run is handed off.
        fields.kind, fields.wrapper = StepKind.WORKFLOW, True
    elif fields.kind is StepKind.TOOL and span.name.startswith(_HANDOFF):
        # The name by which the model calls it. The input is only the agent that hands off.
        target = span.name.removeprefix(_HANDOFF)
        fields.name, fields.arguments = f"transfer_to_{target}".replace(" ", "_").lower(), None
    elif fields.kind is StepKind.TOOL and span.name == "mcp_tools":
        return SpanFields(None)  # The listing of a server's tools.
    return fields
