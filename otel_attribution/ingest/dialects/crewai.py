"""CrewAI under OpenInference."""

import re

from otel_attribution.ingest.dialects import openinference
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.ingest.values import as_list, as_object
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind

# The name by which the model calls the tool.
_TOOL_NAME = re.compile(r"Tool Name: (\S+)\n")


def read(span: Span) -> SpanFields | None:
    if not openinference.is_from(span, "crewai", "crew_key", "task_key", "tool.result_as_answer"):
        return None
    attributes = span.attributes
    fields = openinference.read(span)
    if fields.kind is StepKind.AGENT:
        fields.name = fields.name or span.name.partition(".")[0]
        fields.prompt = None  # The input is the agent's settings.
    elif fields.kind is StepKind.TOOL:
        if named := _TOOL_NAME.match(str(attributes.get("tool.description"))):
            fields.name = named[1]
        fields.delegate = as_object(fields.arguments).get("coworker")
    elif fields.kind is None and ".kickoff" in span.name:
        fields = SpanFields(StepKind.WORKFLOW, span.name.rpartition(".")[0], wrapper=True)
        tasks = as_list(attributes.get("crew_tasks")) or [None]
        fields.set_task_and_answer(
            as_object(tasks[0]).get("description"), attributes.get("output.value")
        )
    return fields
