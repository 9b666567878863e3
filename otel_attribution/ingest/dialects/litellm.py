"""litellm's own callback, which by default writes each call over the span that was current."""

import re

from otel_attribution.ingest.dialects import genai
from otel_attribution.ingest.dialects.messages import read_call
from otel_attribution.ingest.dialects.span_fields import SpanFields
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import StepKind

OVERWRITTEN = (
    "litellm wrote its model calls over their parent span, so their messages are lost; "
    "set USE_OTEL_LITELLM_REQUEST_SPAN=true"
)
_COUNT = re.compile(r"""['"](prompt|input|completion|output)_tokens['"]: (\d+)""")
_CALL = "gen_ai.completion.{}.function_call."


def read(span: Span) -> SpanFields | None:
    attributes = span.attributes
    if span.name == "raw_gen_ai_request":
        return _read_raw(span)
    if "litellm.call_id" not in attributes:
        return None
    if not span.name.startswith(("litellm_request", "chat ")) and not span.scope.name.startswith(
        "litellm"
    ):
        return _read_overwritten(span)
    fields = genai.read(span)
    if fields and fields.reply and not fields.reply.calls:
        fields.reply.calls = [
            read_call({"name": name, "arguments": attributes.get(_CALL.format(i) + "arguments")})
            for i, name in enumerate(genai.numbered(attributes, _CALL + "name"))
        ]
    return fields


def _read_overwritten(span: Span) -> SpanFields:
    attributes = span.attributes
    if "gen_ai.tool.name" in attributes:
        fields = genai.read_as(span, StepKind.TOOL)
    else:
        agent = attributes.get("gen_ai.agent.name")
        fields = SpanFields(StepKind.AGENT if agent else None, name=agent)
    fields.warning = OVERWRITTEN
    return fields


def _read_raw(span: Span) -> SpanFields:
    """The provider's response under `llm.PROVIDER.*`, written as Python reprs."""
    response = {key.rpartition(".")[2]: value for key, value in span.attributes.items()}
    counts = dict(_COUNT.findall(str(response.get("usage"))))
    return SpanFields(
        StepKind.LLM if response.keys() & {"choices", "content", "output"} else None,
        model=response.get("model"),
        response_id=response.get("id"),
        input_tokens=counts.get("prompt", counts.get("input")),
        output_tokens=counts.get("completion", counts.get("output")),
    )
