"""Whole runs from a few moves, and the hard evidence in them."""

import json

from otel_attribution.scoring.parsed_run import parse_run
from otel_attribution.scoring.signals import SIGNALS
from tests.support.spans import agent, llm, only_run, tool

TASK = "Where is order A-1042?"


class Raises(str):
    """A result that the tool raises, as "Type: message"."""


def run_of(*moves, task=TASK, **top_fields):
    """Each move is a reply, (tool, arguments, result), or a function of the top span."""
    top = agent("support", task=task, **top_fields)
    spans = [top]
    for move in moves:
        if isinstance(move, str):
            spans.append(reply(move)(top))
        elif callable(move):
            spans.append(move(top))
        else:
            name, arguments, result = move
            outcome = {"error": str(result)} if isinstance(result, Raises) else {"result": result}
            spans += [llm(top, calls={name: arguments}), tool(top, name, arguments, **outcome)]
    return only_run(spans)


def reply(text, prompt=None, finish=None, tools=(), **fields):
    """A move. Unlike `llm`, it records an empty reply. A tool is a name or a definition."""
    said = [{"role": "assistant", "parts": [{"type": "text", "content": text}]}]
    definitions = [{"name": each} if isinstance(each, str) else each for each in tools]
    attributes = {
        "gen_ai.output.messages": None if text is None else json.dumps(said),
        "gen_ai.response.finish_reasons": finish and [finish],
        "gen_ai.tool.definitions": json.dumps(definitions) if tools else None,
    }
    return lambda top: llm(top, prompt, attributes=attributes, **fields)


def evidence(signal, run):
    return list(SIGNALS[signal].detect(parse_run(run)))


def alarms(run):
    """The signals that flag the run without calibration, each with its first step."""
    parsed, found = parse_run(run), {}
    for signal in SIGNALS.values():
        for piece in signal.detect(parsed) if signal.hard_weight else ():
            if piece.value == 1:
                found.setdefault(signal.name, piece.step)
    return found
