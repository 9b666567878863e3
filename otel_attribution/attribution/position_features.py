"""Where each step stands in its run. No position is evidence, yet some fail far more often."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from math import log1p

from otel_attribution.schemas.steps import StepKind
from otel_attribution.scoring.parsed_run import ParsedRun, is_call
from otel_attribution.scoring.signals.errors import outages
from otel_attribution.scoring.text.tool_effects import is_write
from otel_attribution.scoring.text.words import values_in

# A step, a feature's name and its value there. A feature that is not given is 0.
FeatureValues = Iterator[tuple[int, str, float]]
# Their weights in the ranker before any data.
POSITION_PRIOR = {"container": -2.0, "position": -0.5, "outage": 7.0}

_DENIALS = frozenset("not no never unable cannot unfortunately".split())
_APPROVALS = frozenset(
    "correct verified confirmed agree indeed accurate great thank thanks".split()
)
_QUOTED_WORDS = 12


def position_features(parsed: ParsedRun) -> FeatureValues:
    team = len({parsed.steps[index].agent for index in parsed.chats}) > 1
    for part in (
        _position,
        _teamwork if team else _dialogue,
        _writes_and_code,
        _wording,
        _influence,
    ):
        yield from part(parsed)


def _position(parsed: ParsedRun) -> FeatureValues:
    steps = parsed.steps
    for index, step in enumerate(steps):
        yield index, "position", index / len(steps)
        if step.kind is not StepKind.LLM:
            if not parsed.leaves[index]:
                yield index, "container", 1
            elif is_call(step):
                yield index, "call", 1
        elif index and is_call(steps[index - 1]):
            yield index, "after_call", 1
    if parsed.chats:
        yield parsed.chats[0], "first_turn", 1
    # The agent may apologise or improvise afterwards, but the repair belongs here.
    if (outage := next(outages(parsed), None)) is not None:
        yield outage, "outage", 1
    if parsed.answer is not None:
        yield parsed.answer, "answer", 1


def _teamwork(parsed: ParsedRun) -> FeatureValues:
    """Among several agents, early work errs most, and doing it more than handing it out."""
    steps = parsed.steps
    lead, turns = steps[parsed.chats[0]], Counter[str]()
    totals = Counter(steps[index].agent for index in parsed.chats)
    delegates = {
        i for i in parsed.chats if steps[i].agent != lead.agent and steps[i].parent != lead.parent
    }
    first_worker = steps[min(delegates, default=parsed.chats[0])].agent
    for index in parsed.chats:
        step = steps[index]
        yield index, "delegate", index in delegates
        yield index, "first_worker", step.agent == first_worker
        yield index, "team_position", index / len(steps)
        yield index, "own_turn", log1p(turns[step.agent])
        yield index, "agent_share", totals[step.agent] / len(parsed.chats)
        turns[step.agent] += 1


def _dialogue(parsed: ParsedRun) -> FeatureValues:
    """A lone agent can hardly err before it has facts, and often does on hearing the user again."""
    steps = parsed.steps
    first_call = min(parsed.calls, default=len(steps))
    for index in parsed.chats:
        yield index, "solo_position", index / len(steps)
        if index < first_call:
            yield index, "before_facts", 1
        elif parsed.texts[index].heard.strip():
            yield index, "hears_user", 1


def _writes_and_code(parsed: ParsedRun) -> FeatureValues:
    """A write, or code, is where a wrong belief becomes a wrong outcome."""
    steps = parsed.steps
    writers = [
        caller
        for step, caller in zip(steps, parsed.callers, strict=True)
        if caller is not None and is_write(step.operator)
    ]
    coders = [index for index in parsed.chats if "```" in (steps[index].output or "")]
    for name, indices in (("write", writers), ("code", coders)):
        yield from ((index, name, 1) for index in indices)
        if indices:
            yield indices[0], f"first_{name}", 1
    for index in parsed.chats:
        if steps[index].tool_calls:
            yield index, "arguments", log1p(len(parsed.texts[index].arguments))


def _wording(parsed: ParsedRun) -> FeatureValues:
    """Restating and asking seldom err; what the next step makes of a reply says something."""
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
        if index + 1 < len(texts):
            yield index, "denied", not _DENIALS.isdisjoint(said(index + 1))
            yield index, "approved", log1p(len(_APPROVALS & said(index + 1)))


def _influence(parsed: ParsedRun) -> FeatureValues:
    """What a step brings into the run, and whether it travels into the answer."""
    for index in parsed.chats[1:]:
        yield index, "fresh_words", log1p(len(parsed.provenance.fresh[index])) / 2
    if parsed.answer is not None:
        values = values_in(parsed.texts[parsed.answer].said)
        origins = Counter(
            parsed.provenance.origins[each] for each in values if each in parsed.provenance.origins
        )
        total = origins.total()
        yield from ((index, "reaches_answer", count / total) for index, count in origins.items())
