"""Runs to replay, and models that play them."""

import json
from collections import Counter

from otel_attribution.analysis import Analyzer
from otel_attribution.ingest.values import as_object
from otel_attribution.llm.chat import Completion
from otel_attribution.training.augment.batch import ReplayBatch
from otel_attribution.training.augment.sources import find_sources
from tests.support.spans import agent, llm, tool, trace_of

ANSWER = "I refunded 43.50 euros to your Visa, receipt RF-881."


def refund_run(task="Please refund order A-17.", **top_fields):
    top = agent("desk", task=task, **top_fields)
    spans = [top, llm(top, task, calls={"billing": {"request": "Refund A-17."}}, tokens=(90, 9))]
    spans.append(billing := agent("billing", top, task="Refund A-17."))
    for name, arguments, result in [
        ("get_order", {"order_id": "A-17"}, {"amount": 43.5, "card": "Visa"}),
        ("issue_refund", {"order_id": "A-17", "amount": 43.5}, {"receipt": "RF-881"}),
    ]:
        spans.append(llm(billing, calls={name: arguments}, tokens=(100, 10)))
        spans.append(tool(billing, name, arguments, result))
    return [*spans, llm(billing, reply="Sent: RF-881."), llm(top, reply=ANSWER)]


def run_of(task, answer, *calls):
    """One agent's run. A call is a tool's name, its arguments and its result."""
    spans = [top := agent("help", task=task)]
    for name, arguments, result in calls:
        spans += [llm(top, calls={name: arguments}), tool(top, name, arguments, result)]
    return [*spans, llm(top, reply=answer)]


def move(agent, say=None, final=False, **calls):
    calls = [{"tool": name, "arguments": arguments} for name, arguments in calls.items()]
    return json.dumps({"agent": agent, "say": say, "calls": calls, "final": final})


HAND_OVER = move("desk", billing={"request": "Please refund A-17"})
LOOK_UP = move("billing", get_order={"order_id": "A-17"})
REFUND = move("billing", issue_refund={"order_id": "A-17", "amount": "43.50"})
REPORT = move("billing", "Refunded, as RF-881.", final=True)


def refund_moves(answer="Your Visa gets 43.5 euros back (RF-881)."):
    return [HAND_OVER, LOOK_UP, REFUND, REPORT, move("desk", answer, final=True)]


def own_moves(run):
    """The moves that repeat a run."""
    calls = [step for step in run.steps if step.kind == "llm"]
    return [
        move(
            step.agent,
            step.output,
            step is calls[-1],
            **{call.name: as_object(call.arguments) for call in step.tool_calls},
        )
        for step in calls
    ]


class Player:
    """Gives these replies in turn, then repeats the last."""

    def __init__(self, replies):
        self.replies = list(replies)
        self.prompts = []

    def __call__(self, messages):
        self.prompts.append("\n".join(message["content"] for message in messages))
        return Completion(self.replies.pop(0) if len(self.replies) > 1 else self.replies[0])


def sources_of(trace, labels=None):
    skipped = Counter()
    return list(find_sources([trace], labels or {}, Analyzer(), skipped)), list(skipped)


def replay(spans, player, labels=None, replays=1):
    """The spans of the replays that were kept, and the batch, which counts the rest."""
    sources, skipped = sources_of(trace_of(spans), labels)
    assert not skipped
    batch = ReplayBatch(player, Analyzer(), workers=1)
    return [spans for spans in batch.run(sources, replays) if spans], batch
