"""Runs to judge, and what a judge might say of them."""

import json
import re
from functools import cache

from otel_attribution.analysis import Analyzer
from otel_attribution.error_graph.inference import load_graph
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.judge.config import edges_in
from otel_attribution.llm.chat import Completion, Usage
from tests.support.spans import agent, llm, outcome, trace_of

MODEL = "openai/scripted"
# The heaviest bundled edge: a verdict with its source calls for a second stage.
EDGE = edges_in(load_graph(), load_taxonomy())[0]
LEADS_NOWHERE = next(
    name
    for name in load_taxonomy().categories
    if all(edge.source != name for edge in load_graph().edges)
)


def error(step, category=LEADS_NOWHERE, **fields):
    said = {"evidence": "it chose the wrong order", "confidence": 0.8, "caused_by": None}
    return {"step": f"S{step}", "category": category} | said | fields


def verdict_json(*errors, **fields):
    """The first error is the decisive one."""
    cause = errors[0]["step"] if errors else None
    reply = {"reasoning": "Hm.", "errors": errors, "root_cause": cause, "failed": bool(errors)}
    return json.dumps(reply | fields)


def prompt(body):
    return body["messages"][1]["content"]


def is_second_stage(body):
    return "A first reading found" in prompt(body)


def both_stages(body):
    """Blames S1, and then finds at S2 what the graph says may follow."""
    if is_second_stage(body):
        return json.dumps({"errors": [error(2, EDGE.target, caused_by="S1")]})
    return verdict_json(error(1, EDGE.source))


def shown_steps(text):
    return [int(number) for number in re.findall(r"^<S(\d+)>$", text, re.MULTILINE)]


def chatter(steps, words=300, task="Plan the trip."):
    """A failed run in which two agents take turns."""
    top = agent("team", task=task, events=[outcome(False)])
    replies = (
        llm(
            top,
            reply=f"Turn {turn}. " + " ".join(f"idea{turn}x{word}" for word in range(words)),
            attributes={"gen_ai.agent.name": ("planner", "booker")[turn % 2]},
        )
        for turn in range(1, steps)
    )
    return [top, *replies]


@cache
def _analyzer():
    return Analyzer()


def analysis_of(spans):
    return _analyzer().analyze([trace_of(spans)])[0]


class Canned:
    """A `ChatModel` that answers from a list, or from a function of the request's body."""

    def __init__(self, script):
        self.bodies = []
        self._script = script

    def __call__(self, messages, timeout_seconds=None):
        self.bodies.append({"messages": messages})
        script = self._script
        reply = script(self.bodies[-1]) if callable(script) else script[len(self.bodies) - 1]
        if isinstance(reply, Exception):
            raise reply
        return Completion(reply, Usage(100, 10))


def answer_batch(requests, replies, script):
    """Plays the provider. Returns the requests' bodies."""
    asked = [json.loads(line) for line in requests.read_text().splitlines()]
    with replies.open("w") as stream:
        for request in reversed(asked):  # A provider keeps no order.
            body = {
                "choices": [{"message": {"content": script(request["body"])}}],
                "usage": {"prompt_tokens": 100, "completion_tokens": 10},
            }
            line = {"custom_id": request["custom_id"], "error": None}
            print(json.dumps(line | {"response": {"status_code": 200, "body": body}}), file=stream)
    return [request["body"] for request in asked]
