"""Each step's part in its run. No part is evidence, yet some go wrong far more often."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from math import log1p

from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.schemas.steps import Step, StepKind
from otel_attribution.scoring.parsed_run import ParsedRun, is_call
from otel_attribution.scoring.signals.errors import outages
from otel_attribution.scoring.signals.requests import CODE
from otel_attribution.scoring.text.words import values_in

# A step, a feature's name and its value there. A feature that is not given is 0.
FeatureValues = Iterator[tuple[int, str, float]]
# The agent may apologise or improvise after an outage, but the repair belongs at the outage.
OUTAGE = "outage"
# Their weights in the ranker before any data.
POSITION_PRIOR = {"container": -2.0, "call": -1.0, "position": -0.5, OUTAGE: 7.0}

_QUOTED_WORDS = 12


def position_features(parsed: ParsedRun) -> FeatureValues:
    work = _discussion if _is_discussion(parsed) else _requests
    for part in (_position, work, _wording, _influence):
        yield from part(parsed)


def _is_discussion(parsed: ParsedRun) -> bool:
    """Agents that call tools themselves work as a lone agent does, however they are nested."""
    steps = parsed.steps
    speakers = {steps[index].agent for index in parsed.chats}
    has_tools = any(steps[index].tool_calls for index in parsed.chats)
    has_tools |= any(steps[index].agent in speakers for index in parsed.calls)
    return len(speakers) > 1 and not has_tools


def _position(parsed: ParsedRun) -> FeatureValues:
    steps = parsed.steps
    for index, step in enumerate(steps):
        yield index, "position", index / len(steps)
        if step.kind is not StepKind.LLM:
            yield index, "call" if parsed.leaves[index] else "container", 1
        elif index and is_call(steps[index - 1]):
            yield index, "after_call", 1
    if parsed.chats:
        yield parsed.chats[0], "first_turn", 1
    if (outage := next(outages(parsed), None)) is not None:
        yield outage, OUTAGE, 1


def _discussion(parsed: ParsedRun) -> FeatureValues:
    """Among agents that talk, early work errs most, and doing it more than handing it out."""
    steps = parsed.steps
    lead, turns = steps[parsed.chats[0]], Counter[str]()
    delegates = (
        i for i in parsed.chats if steps[i].agent != lead.agent and steps[i].parent != lead.parent
    )
    first_worker = steps[next(delegates, parsed.chats[0])].agent
    for index in parsed.chats:
        step = steps[index]
        yield index, "first_worker", step.agent == first_worker
        yield index, "team_position", index / len(steps)
        yield index, "own_turn", log1p(turns[step.agent])
        turns[step.agent] += 1
    if coders := [index for index in parsed.chats if CODE.search(steps[index].output or "")]:
        yield coders[0], "first_code", 1


def _requests(parsed: ParsedRun) -> FeatureValues:
    """An agent seldom errs in looking things up, and often where it first acts on what it found."""
    steps, tools = parsed.steps, requested_tools(parsed)
    sizes = {index: _request_size(steps[index]) for index in parsed.chats}
    largest = max(sizes.values(), default=0) or 1
    counts = Counter(steps[index].tool_calls for index in parsed.chats)
    has_written, previous, made = False, None, set()
    for index in parsed.chats:
        calls = steps[index].tool_calls
        kinds = {parsed.effect(tool).kind for tool in tools[index]}
        yield index, "solo_position", index / len(steps)
        yield index, "request_size", sizes[index] / largest
        yield index, "arguments", log1p(len(parsed.texts[index].arguments))
        yield index, "read", kinds == {ToolKind.READ}
        yield index, "after_write", has_written
        if ToolKind.WRITE in kinds:
            yield index, "write", 1
            if not has_written and previous is not None and not tools[previous]:
                yield previous, "proposal", 1
            has_written = True
        if calls and counts[calls] > 1:
            yield index, "same_request" if calls in made else "repeated_later", 1
        made.add(calls)
        previous = index


def requested_tools(parsed: ParsedRun) -> dict[int, list[str]]:
    """For each model call, what it asked for or, where that is not recorded, what then ran."""
    steps = parsed.steps
    tools = {index: [call.name for call in steps[index].tool_calls] for index in parsed.chats}
    for index in parsed.calls:
        if (caller := parsed.callers[index]) is not None and not steps[caller].tool_calls:
            tools[caller].append(steps[index].operator)
    return tools


def _request_size(step: Step) -> int:
    """An agent that acts by writing code has its request in its text."""
    if step.tool_calls or not step.output:
        return sum(len(call.arguments) for call in step.tool_calls)
    code = CODE.search(step.output)
    return len(step.output) - code.start() if code else 0


def _wording(parsed: ParsedRun) -> FeatureValues:
    """Restating and asking seldom err."""
    texts = parsed.texts
    # Every word of a step's output, be it a reply or a result.
    said = lru_cache(2)(lambda i: set(texts[i].result.decode().split()) or texts[i].said)
    opening = " ".join(parsed.task[:_QUOTED_WORDS])
    for index in parsed.chats:
        text, output = texts[index], parsed.steps[index].output
        if not output:
            continue
        yield index, "length", log1p(len(text.words)) / 2
        yield index, "question", "?" in output
        yield index, "list_items", log1p(output.count("\n- ") + output.count("\n1."))
        yield index, "quotes_task", bool(opening) and opening in " ".join(text.words)
        before = said(index - 1) if index else set()
        yield index, "echoes", 2 * len(text.said & before) / (len(before) + 1)


def _influence(parsed: ParsedRun) -> FeatureValues:
    """What a step brings into the run, and whether it travels into the answer."""
    provenance = parsed.provenance
    for index in parsed.chats:
        yield index, "new_value", bool(values_in(provenance.fresh[index]))
    if parsed.answer is not None:
        values = values_in(parsed.texts[parsed.answer].said)
        origins = Counter(provenance.origins[each] for each in values if each in provenance.origins)
        total = origins.total()
        yield from ((index, "reaches_answer", count / total) for index, count in origins.items())
