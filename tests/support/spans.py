"""Small builders of spans in the GenAI dialect.

    top = agent("support", task="Where is my order?")
    spans = [top, llm(top, calls={"lookup": {"id": 1}}), tool(top, "lookup", {"id": 1}, "shipped")]
    run = only_run(spans)

Each span starts after the one made before it, and stretches its ancestors to hold it. Keywords
that a builder does not name, such as `end_ns=None` or `events=[...]`, set fields of the `Span`.
"""

import json
from dataclasses import dataclass
from itertools import count

from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.schemas.attributes import OUTCOME_EVENT
from otel_attribution.schemas.span import Event, Span, Status

EPOCH_NS = 1_750_000_000 * 10**9
TICK_NS = 10**7

_serial = count(1)


@dataclass
class _LinkedSpan(Span):
    above: Span | None = None


def span(name, parent=None, attributes=None, error=None, **fields):
    """Any span. With no parent it begins a new trace. `error` is "Type: message"."""
    serial = next(_serial)
    start = EPOCH_NS + serial * TICK_NS
    defaults = {
        "trace_id": parent.trace_id if parent else f"{serial:032x}",
        "span_id": f"{serial:016x}",
        "parent_id": parent.span_id if parent else None,
        "start_ns": start,
        "end_ns": start + TICK_NS // 2,
    }
    known = {key: value for key, value in (attributes or {}).items() if value is not None}
    made = _LinkedSpan(name=name, attributes=known, above=parent, **(defaults | fields))
    if error:
        kind, _, text = error.partition(": ")
        raised = Event("exception", start, {"exception.type": kind, "exception.message": text})
        made.status, made.status_message = Status.ERROR, error
        made.events = [*made.events, raised]
    while parent is not None and made.end_ns is not None:
        if parent.end_ns is not None:
            parent.end_ns = max(parent.end_ns, made.end_ns)
        parent = getattr(parent, "above", None)
    return made


def agent(name, parent=None, task=None, answer=None, attributes=None, **fields):
    own = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": name,
        "gen_ai.input.messages": task and json.dumps([message("user", task)]),
        "gen_ai.output.messages": answer and json.dumps([message("assistant", answer)]),
    }
    return span(f"invoke_agent {name}", parent, own | (attributes or {}), **fields)


def llm(parent=None, prompt=None, reply=None, calls=None, tokens=None, attributes=None, **fields):
    """`prompt` is text or a list of messages, `calls` {tool: arguments}, `tokens` (in, out)."""
    heard = [message("user", prompt)] if isinstance(prompt, str) else prompt
    said = [message("assistant", reply, calls)] if reply or calls else None
    own = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "test-model",
        "gen_ai.input.messages": heard and json.dumps(heard),
        "gen_ai.output.messages": said and json.dumps(said),
        "gen_ai.usage.input_tokens": tokens and tokens[0],
        "gen_ai.usage.output_tokens": tokens and tokens[1],
    }
    return span("chat test-model", parent, own | (attributes or {}), **fields)


def tool(parent, name, arguments=None, result=None, attributes=None, **fields):
    own = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": _text(arguments),
        "gen_ai.tool.call.result": _text(result),
    }
    return span(f"execute_tool {name}", parent, own | (attributes or {}), **fields)


def message(role, text=None, calls=None):
    parts = [{"type": "text", "content": text}] if text else []
    for name, arguments in (calls or {}).items():
        parts.append({"type": "tool_call", "name": name, "arguments": arguments})
    return {"role": role, "parts": parts}


def outcome(success, **attributes):
    """The event that `record_outcome` adds."""
    return Event(OUTCOME_EVENT, 0, {"success": success, **attributes})


def feedback(about, success, parent_id="f" * 16, **attributes):
    """The span that `record_feedback` writes into the trace of the span `about`."""
    values = {"success": success, **attributes}
    named = {f"attribution.feedback.{key}": value for key, value in values.items()}
    return span("attribution.feedback", None, named, trace_id=about.trace_id, parent_id=parent_id)


def trace_of(spans):
    return build_trace([parse_span(one) for one in spans])


def only_run(spans):
    (run,) = trace_of(spans).runs
    return run


def _text(value):
    return value if value is None or isinstance(value, str) else json.dumps(value)


def outline(run):
    """One line a step, indented by depth: its kind, agent, operator and any error."""
    depths, lines = {-1: -1}, []
    for index, step in enumerate(run.steps):
        depths[index] = depths[step.parent] + 1
        marks = [step.error] * bool(step.error) + ["recovered"] * step.recovered
        lines.append(
            "  " * depths[index] + " ".join([step.kind, step.agent, step.operator, *marks])
        )
    return lines
