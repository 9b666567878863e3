"""Everything that is measured of a run, before any of it is weighed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from otel_attribution.schemas.pacing import pause
from otel_attribution.schemas.steps import Run
from otel_attribution.scoring.encoders import Floats, NameEncoder, token_table
from otel_attribution.scoring.features import MEASURES, Features, featurize, join
from otel_attribution.scoring.habits import Habits, habit_residuals, new_turns
from otel_attribution.scoring.memory import Memory, Recollection, Sketch, sketch
from otel_attribution.scoring.reading import Reading, read_run
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.scoring.signals.finding import Finding
from otel_attribution.scoring.vae import Vae

# How well the bundle knows a run: its app and its task, only its app, or neither.
Acquaintance = Literal["known_task", "new_task", "new_app"]
# Whether runs were recorded with content capture on. A few stray runs make no mix.
Content = Literal["on", "off", "mixed"]
_STRAY_SHARE = 0.1

RESIDUALS = ("vae", "names", "content", "action", "stop", "new_turn", *MEASURES)
RECALLED = ("unusual_call", "unusual_argument", "missing_call")
# A channel is one number a step, higher when the step is odder.
CHANNELS = (*RESIDUALS, *RECALLED, *SIGNALS)
COLUMNS = {name: column for column, name in enumerate(CHANNELS)}


@dataclass
class Prepared:
    """What can be worked out from a run alone."""

    reading: Reading
    findings: list[tuple[str, Finding]]  # With the name of the signal.
    features: Features
    task: Floats

    @cached_property
    def sketch(self) -> Sketch:
        return sketch(self.reading, self.task)


@dataclass(slots=True)
class Observation:
    prepared: Prepared
    acquaintance: Acquaintance
    channels: Floats  # Steps by CHANNELS; NaN where there is no data.
    excess: dict[str, Floats]  # By measure: the logarithm of what was used over what was expected.
    facts: dict[str, float]  # How the run compares with remembered ones.


def prepare(run: Run, embed_name: NameEncoder) -> Prepared:
    reading = read_run(run)
    task = token_table().embed_words(reading.task)
    pause()
    findings = [(name, found) for name, signal in SIGNALS.items() for found in signal(reading)]
    pause()
    return Prepared(reading, findings, featurize(reading, task, embed_name), task)


def content_of(runs: Sequence[Prepared]) -> Content:
    with_text = sum(
        bool(run.reading.task) or any(text.words or text.arguments for text in run.reading.texts)
        for run in runs
    )
    if with_text <= _STRAY_SHARE * len(runs):
        return "off"
    return "on" if with_text >= (1 - _STRAY_SHARE) * len(runs) else "mixed"


@dataclass(frozen=True, slots=True)
class Observer:
    """What was learned from successful runs. `habits` is empty until it has met an app."""

    vae: Vae
    memory: Memory
    habits: Habits
    content: Content = "mixed"

    def observe(self, runs: Sequence[Prepared]) -> list[Observation]:
        if not runs:
            return []
        residuals = self.vae.residuals(join([run.features for run in runs]))
        observations, start = [], 0
        for run in runs:
            rows = slice(start, start := start + len(run.reading.steps))
            observations.append(self._observe(run, {k: v[rows] for k, v in residuals.items()}))
        return observations

    def _observe(self, run: Prepared, terms: dict[str, Floats]) -> Observation:
        pause()
        acquaintance: Acquaintance = "new_app"
        facts: dict[str, float] = {}
        if self._knows_app(run):
            acquaintance = "new_task"
            terms["new_turn"] = new_turns(self.habits, run.features)
            if self.vae.spec.general:
                terms |= habit_residuals(self.habits, run.features)
            if recollection := self.memory.recall(run.sketch):
                facts = recollection.facts
                terms |= _recalled(run, recollection, terms.get("action"))
                acquaintance = "known_task" if recollection.familiar else "new_task"
        else:
            _discount_novelty(terms)
        channels = np.zeros((len(run.reading.steps), len(CHANNELS)), np.float32)
        for name in (*RESIDUALS, *RECALLED):
            channels[:, COLUMNS[name]] = terms.get(name, np.nan)
        for name, finding in run.findings:
            cell = finding.step, COLUMNS[name]
            channels[cell] = max(channels[cell], finding.value)
        excess = {measure: terms[f"{measure}_excess"] for measure in MEASURES}
        return Observation(run, acquaintance, channels, excess, facts)

    def _knows_app(self, run: Prepared) -> bool:
        # With content capture switched, every step would be news. A prefix may have no text yet.
        if run.reading.run.ended and self.content not in ("mixed", content_of([run])):
            return False
        # One known action besides the top step's is enough: a run gone astray is still the app's.
        actions = run.features.actions
        return any(action in self.habits for action in actions[min(1, len(actions) - 1) :])


def _discount_novelty(terms: dict[str, Floats]) -> None:
    """In a strange app every step is odd, so only what stands out from its own run counts."""
    terms.pop("action", None)
    terms.pop("stop", None)
    for name, values in terms.items():
        if len(known := np.sort(values[~np.isnan(values)])):
            terms[name] = values - known[len(known) // 2]


def _recalled(
    run: Prepared, recollection: Recollection, action: Floats | None
) -> dict[str, Floats]:
    unusual_call, unusual_argument, missing_call = np.full(
        (3, len(run.reading.steps)), np.nan, np.float32
    )
    # With n alike runs, something that none of them did scores log(n + 1).
    rarity = -np.log(recollection.shares + recollection.doubt)
    for index, bit in run.sketch.call_bits.items():
        unusual_call[index] = rarity[bit]
    for index, bits in run.sketch.argument_bits.items():
        if bits:
            unusual_argument[index] = rarity[bits].max()
    if run.reading.run.ended:
        # The call was due where the run took its most surprising turn.
        place = -1 if action is None else int(np.nan_to_num(action).argmax())
        missing_call[place] = recollection.facts["memory_calls_most_missed"]
    return dict(zip(RECALLED, (unusual_call, unusual_argument, missing_call), strict=True))
