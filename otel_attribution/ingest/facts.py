"""All that the tree needs of one span, compact, so that the span itself can be let go."""

import json
import zlib
from dataclasses import dataclass

from otel_attribution.schemas.span import Event, Span, Status
from otel_attribution.schemas.steps import TEXT_LIMIT, ErrorKind, Step, StepKind, ToolCall

_KINDS = {
    **dict.fromkeys(("chat", "generate_content", "LLM"), StepKind.LLM),
    **dict.fromkeys(("execute_tool", "TOOL"), StepKind.TOOL),
    **dict.fromkeys(("invoke_agent", "AGENT"), StepKind.AGENT),
}


@dataclass(slots=True)
class SpanFacts:
    trace_id: str
    span_id: str
    parent_id: str | None
    step: Step
    is_step: bool
    is_agent: bool
    size_bytes: int
    events: list[Event]


def read_span(span: Span, text_limit: int = TEXT_LIMIT) -> SpanFacts:
    get = span.attributes.get
    kind = _KINDS.get(get("gen_ai.operation.name") or get("openinference.span.kind") or "")
    agent = get("gen_ai.agent.name") or get("agent.name") or ""
    operator = "chat" if kind is StepKind.LLM else get("gen_ai.tool.name") or get("tool.name")
    step = Step(
        span.span_id, -1, kind or StepKind.WORKFLOW, agent, operator or agent or span.name,
        span.start_ns, span.end_ns,
    )  # fmt: skip
    said = [p for m in json.loads(get("gen_ai.output.messages") or "[]") for p in m["parts"]]
    heard = [
        p
        for m in json.loads(get("gen_ai.input.messages") or "[]")
        if m["role"] != "system"
        for p in m["parts"]
    ]
    texts = ["\n".join(p.get("content", "") for p in parts) for parts in (heard, said)]
    asked = get("gen_ai.tool.call.arguments") or get("input.value") or texts[0]
    answered = get("gen_ai.tool.call.result") or get("output.value") or texts[1]
    step.input, step.output = asked[:text_limit] or None, answered[:text_limit] or None
    step.call_digest = zlib.crc32(asked.encode(errors="replace")) if asked else None
    step.tool_calls = tuple(
        ToolCall(p["name"], str(p["arguments"])) for p in said if p["type"] == "tool_call"
    )
    if kind is StepKind.LLM:
        step.input_tokens = get("gen_ai.usage.input_tokens") or get("llm.token_count.prompt")
        step.output_tokens = get("gen_ai.usage.output_tokens") or get("llm.token_count.completion")
    if span.status is Status.ERROR:
        step.error, step.error_message = ErrorKind.RAISED, span.status_message
    size = 500 + len(step.input or "") + len(step.output or "")
    return SpanFacts(
        span.trace_id, span.span_id, span.parent_id, step, kind is not None,
        kind is StepKind.AGENT, size, list(span.events),
    )  # fmt: skip
