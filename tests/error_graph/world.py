"""A small agent whose causes are known, and a judge that goes only by what its prompts show.

A bad date makes the agent invent a fare: that edge is causal. A rush makes it first curt and then
wander off: no label records the rush, so that edge is confounded.
"""

import json
import re
from pathlib import Path

from otel_attribution.error_graph import prompts
from otel_attribution.llm.chat import Completion
from tests.support.spans import agent, llm, tool
from tests.support.trace_files import otlp_line, write

CAUSAL = ("Formatting Errors", "Language-only")
CONFOUNDED = ("Instruction Non-compliance", "Goal Deviation")
MARKS = dict(zip(CAUSAL + CONFOUNDED, ("BAD-DATE", "MADE-UP", "CURT", "OFF-TOPIC"), strict=True))
EMAIL = "traveller@example.com"


def ending(task, said):
    return "Booked." + " MADE-UP" * ("BAD-DATE" in said) + " OFF-TOPIC" * ("rush" in task)


def replay(task, steps, call_tool):
    """The same agent, as `--replay` calls it."""
    seats = call_tool("seats", {"train": 7})
    said = " ".join(step["output"] for step in steps)
    return [{"kind": "tool", "operator": "seats", "output": seats}, ending(task, said)]


def record(number):
    """A run's spans, and its label."""
    bad_date, rush = number % 2, number // 2 % 2
    task = f"Book trip {number} for {EMAIL}" + ", in a rush" * rush
    plan = "I will look." + " BAD-DATE" * bad_date + " CURT" * rush
    top = agent("desk", task=task, answer=ending(task, plan))
    first = llm(top, task, plan)
    call = tool(top, "seats", {"train": 7}, "12 free")
    last = llm(top, reply=ending(task, plan))
    errors = [
        {"category": name, "span_id": span.span_id}
        for span, text in ((first, plan), (last, ending(task, plan)))
        for name, mark in MARKS.items()
        if mark in text
    ]
    return [top, first, call, last], {"trace_id": top.trace_id, "errors": errors}


def write_runs(count=12):
    """`runs.jsonl` and `labels.jsonl`, in the current folder."""
    runs, labels = zip(*map(record, range(count)), strict=True)
    write(Path("runs.jsonl"), "".join(map(otlp_line, runs)))
    write_lines("labels.jsonl", labels)
    return runs, labels


def write_lines(name, entries):
    return write(Path(name), "".join(json.dumps(entry) + "\n" for entry in entries))


def block(tag, prompt):
    found = re.search(f"<{tag}>\n(.*?)\n</{tag}>", prompt, re.DOTALL)
    return found[1] if found else ""


def stage(messages):
    stages = {"locate": prompts.LOCATE, "patch": prompts.PATCH, "simulate": prompts.SIMULATE}
    stages |= {"compare": prompts.COMPARE, **prompts.CONFIRM}
    return next(name for name, text in stages.items() if messages[0]["content"].startswith(text))


def answer(messages):
    prompt, asked = messages[1]["content"], stage(messages)
    mark = MARKS.get(block("error", prompt).partition(",")[0])
    if asked == "locate":
        steps = block("run", prompt).split("[step ")
        names = re.findall(r"^([^:]+):", block("categories", prompt), re.MULTILINE)
        places = {n: next(i for i, s in enumerate(steps) if MARKS[n] in s) for n in names}
        return {"first_steps": places}
    if asked == "patch":
        return {"patched": block("original_output", prompt).replace(mark, "")}
    if asked == "simulate":
        said = ending(block("task", prompt), block("run", prompt))
        return {"steps": [{"tool": "seats", "arguments": {"train": 7}}, {"say": said}]}
    if asked == "compare":
        return {"label": "unchanged" if mark in block("replayed_ending", prompt) else "disappeared"}
    return {"resolved": mark not in block("patched_output", prompt)}


def script(request):
    return json.dumps(answer(request.body["messages"]))


class Judge:
    """The same judge without a server. A keyword names a stage, and gives a function that replies
    in its place."""

    def __init__(self, **stages):
        self.asked = []
        self._stages = stages

    def __call__(self, messages):
        self.asked.append((stage(messages), messages[1]["content"]))
        reply = self._stages.get(stage(messages), answer)(messages)
        return Completion(reply if isinstance(reply, str) else json.dumps(reply))

    def prompts(self, name):
        return [prompt for asked, prompt in self.asked if asked == name]
