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
    reading = openinference.read(span)
    if reading is None:
        return None
    if reading.kind is StepKind.AGENT:
        reading.name = reading.name or span.name.partition(".")[0]
        reading.prompt = None  # The input is the agent's settings.
    elif reading.kind is StepKind.TOOL:
        if named := _TOOL_NAME.match(str(attributes.get("tool.description"))):
            reading.name = named[1]
        reading.delegate = as_object(reading.arguments).get("coworker")
    elif reading.kind is None and ".kickoff" in span.name:
        reading = SpanFields(StepKind.WORKFLOW, span.name.rpartition(".")[0], wrapper=True)
        tasks = as_list(attributes.get("crew_tasks")) or [None]
        reading.take_state(as_object(tasks[0]).get("description"), attributes.get("output.value"))
    return reading
