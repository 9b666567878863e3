"""What the ranker knows about each step: its signals, its residuals and its part in the run."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import log1p

import numpy as np

from otel_attribution.schemas.steps import StepKind
from otel_attribution.scoring.baseline import ALARMS
from otel_attribution.scoring.observation import COLUMNS, Observation
from otel_attribution.scoring.reading import GIVEN, Reading, is_call, is_write
from otel_attribution.scoring.scales import Reals
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.scoring.words import values_in

Columns = dict[str, Sequence[float]]

# Surprise below this, about 1 step in 150, is too common to point anywhere.
NOTABLE = 5.0
_MILD = ("vae", "action", "content", "unusual_call", "unusual_argument")
_ANSWER_WORDS = 40


def step_traits(observation: Observation, surprises: Reals) -> dict[str, Reals]:
    reading = observation.prepared.reading
    columns = {name: column for part in _PARTS for name, column in part(reading).items()}
    traits = dict(zip(columns, np.array(list(columns.values()), np.float64), strict=True))
    traits |= {name: observation.channels[:, COLUMNS[name]] for name in SIGNALS}
    mild = surprises.clip(0, NOTABLE) / NOTABLE
    traits |= {name: mild[:, COLUMNS[name]] for name in _MILD}
    # Concave, so that no one residual outweighs a crash.
    rare = 4 * np.log1p(np.maximum(surprises - NOTABLE, 0) / 4)
    return traits | {f"rare_{name}": rare[:, COLUMNS[name]] for name in ALARMS}


def _place(reading: Reading) -> Columns:
    steps = reading.steps
    chats = [index for index, step in enumerate(steps) if step.kind is StepKind.LLM]
    turn = {index: number for number, index in enumerate(chats)}
    indices = range(len(steps))
    return {
        "container": [i not in turn and not reading.leaves[i] for i in indices],
        "call": [is_call(step) for step in steps],
        "position": [i / len(steps) for i in indices],
        "first_turn": [turn.get(i) == 0 for i in indices],
        "answer": [i == reading.answer for i in indices],
    }


def _teamwork(reading: Reading) -> Columns:
    """Among several agents, the one that does the work errs more than the one that hands it out."""
    steps = reading.steps
    chats = [index for index, step in enumerate(steps) if step.kind is StepKind.LLM]
    lateness, delegate, debut = ([0.0] * len(steps) for _ in range(3))
    if len({steps[index].agent for index in chats}) > 1:
        lead, met = steps[chats[0]], set()
        for number, index in enumerate(chats):
            step = steps[index]
            lateness[index] = log1p(number)
            delegate[index] = step.agent != lead.agent and step.parent != lead.parent
            debut[index] = step.agent not in met
            met.add(step.agent)
    return {"team_lateness": lateness, "delegate": delegate, "debut": debut}


def _commitment(reading: Reading) -> Columns:
    """A write is where a wrong belief becomes a wrong outcome."""
    writes, first = ([0.0] * len(reading.steps) for _ in range(2))
    deciders = [
        caller
        for step, caller in zip(reading.steps, reading.callers, strict=True)
        if caller is not None and is_write(step.operator)
    ]
    for index in deciders:
        writes[index] = 1
    if deciders:
        first[deciders[0]] = 1
    return {
        "asks_write": writes,
        "asks_first_write": first,
        "asks_call": [bool(step.tool_calls) for step in reading.steps],
    }


def _influence(reading: Reading) -> Columns:
    """What a model call brings into the run, and how far it travels."""
    texts = reading.texts
    chat = [step.kind is StepKind.LLM for step in reading.steps]
    users = Counter(source for text in texts for source in text.sources)
    answered: Counter[int] = Counter()
    if reading.answer is not None:
        values = values_in(texts[reading.answer].said)
        answered.update(reading.origins[value] for value in values)
    total = answered.total() - answered[GIVEN] or 1
    return {
        "length": [log1p(len(t.words)) / 2 * c for t, c in zip(texts, chat, strict=True)],
        "fresh_words": [log1p(len(t.fresh)) / 2 * c for t, c in zip(texts, chat, strict=True)],
        "reused": [log1p(users[i]) * c for i, c in enumerate(chat)],
        "reaches_answer": [answered[i] / total for i in range(len(texts))],
    }


_PARTS: tuple[Callable[[Reading], Columns], ...] = (_place, _teamwork, _commitment, _influence)
