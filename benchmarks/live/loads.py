"""Seeded runs to play on a tracer. Their words are random, so no cache is helped by chance."""

import json
import random
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain, islice

from otel_attribution.ingest.files.traces import read_traces
from otel_attribution.schemas.span import Status

TOOLS = ("search_orders", "read_policy", "check_stock", "get_customer", "quote_shipping")
RANDOM = random.Random(0)
WORDS = [
    "".join(RANDOM.choices("etaoinshrdlucmfw", k=RANDOM.randint(2, 9))) for _ in range(20_000)
] + [str(RANDOM.randrange(10**5)) for _ in range(400)]


@dataclass
class Plan:
    """A span to play on a tracer."""

    name: str
    attributes: dict
    children: list = field(default_factory=list)
    events: tuple = ()
    error: str | None = None

    @property
    def spans(self):
        return 1 + sum(child.spans for child in self.children)


def text(characters):
    return " ".join(RANDOM.choices(WORDS, k=characters // 6))[:characters]


def message(role, content, *parts):
    return {"role": role, "parts": [{"type": "text", "content": content}, *parts]}


def as_json(*messages):
    return json.dumps(messages, ensure_ascii=False)


def talk(operation, prompt, reply):
    return {
        "gen_ai.operation.name": operation,
        "gen_ai.agent.name": "support",
        "gen_ai.input.messages": as_json(*prompt),
        "gen_ai.output.messages": as_json(reply),
    }


def agent_run(task, answer, steps):
    return Plan("invoke_agent support", talk("invoke_agent", [task], answer), steps)


def model_call(prompt, reply):
    usage = {
        "gen_ai.request.model": "model",
        "gen_ai.usage.input_tokens": RANDOM.randint(700, 900),
        "gen_ai.usage.output_tokens": RANDOM.randint(180, 260),
    }
    return Plan("chat", talk("chat", prompt, reply) | usage)


def new_call():
    return {"type": "tool_call", "name": RANDOM.choice(TOOLS), "arguments": {"query": text(100)}}


def tool_call(call, result):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call["name"],
        "gen_ai.tool.call.arguments": json.dumps(call["arguments"]),
        "gen_ai.tool.call.result": result,
    }
    return Plan(f"execute_tool {call['name']}", attributes)


def fresh_trace(spans=20):
    """An agent that alternates model and tool calls, with 4 KB of new text in every span."""
    steps = []
    while len(steps) < spans - 1:
        call = new_call()
        reply = message("assistant", text(800), *[call][: len(steps) != spans - 2])
        steps += [model_call([message("user", text(3000))], reply), tool_call(call, text(3900))]
    task, answer = message("user", text(3000)), message("assistant", text(800))
    return agent_run(task, answer, steps[: spans - 1])


def turn(history, task, tool_calls, result_characters):
    """One run, in which every model call records all of `history`. It adds to that."""
    history.append(task)
    steps = []
    for _ in range(tool_calls):
        call, result = new_call(), text(result_characters)
        reply = message("assistant", text(200), call)
        steps += [model_call(history, reply), tool_call(call, result)]
        response = {"type": "tool_call_response", "response": result}
        history += [reply, {"role": "tool", "parts": [response]}]
    steps.append(model_call(history, answer := message("assistant", text(400))))
    history.append(answer)
    return agent_run(task, answer, steps)


SYSTEM = message("system", text(6000))


def conversation():
    """Eight turns, each a trace with up to two tool calls, that grow to a history of 20 KB."""
    history = [SYSTEM]
    return [turn(history, message("user", text(150)), RANDOM.randint(0, 2), 1200) for _ in range(8)]


def coding_run(tool_calls=33):
    """One long run, whose history grows to 90 KB."""
    return turn([SYSTEM], message("user", text(4000)), tool_calls, 2000)


def long_history():
    """A short turn after 400 KB of history. Its one emoji makes that 1.6 MB in memory."""
    history = [SYSTEM, message("user", "all green \N{PARTY POPPER}")]
    return turn([*history, message("assistant", text(400_000))], message("user", text(150)), 1, 500)


def endless(make_plans):
    return chain.from_iterable(iter(make_plans, None))


LOADS = {
    "4 KB spans": endless(lambda: [fresh_trace()]),
    "chat": endless(conversation),
    "coding": endless(lambda: [coding_run()]),
}


def take(plans, spans):
    """The next whole runs, with at least so many spans if there are enough."""
    taken = []
    while spans > 0 and (plan := next(plans, None)):
        taken.append(plan)
        spans -= plan.spans
    return taken


def recorded(path, most_traces):
    """The first traces of a file or folder."""
    plans = []
    for group in islice(read_traces([path], lambda warning: None), most_traces):
        under = defaultdict(list)
        known = {span.span_id for span in group.spans}
        for span in sorted(group.spans, key=lambda span: span.start_ns):
            error = span.status_message if span.status is Status.ERROR else None
            plan = Plan(span.name, span.attributes, under[span.span_id], span.events, error)
            (under[span.parent_id] if span.parent_id in known else plans).append(plan)
    return plans
