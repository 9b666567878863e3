"""Everything that is measured of a run, before any of it is weighed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import log
from typing import Literal

import numpy as np

from otel_attribution._internal.caching import cached_property
from otel_attribution._internal.gil import pause
from otel_attribution.schemas.steps import Run
from otel_attribution.scoring.features import StepEvidence
from otel_attribution.scoring.parsed_run import ParsedRun, parse_run
from otel_attribution.scoring.run_index import NeighborStats, RunIndex, Sketch, sketch
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.scoring.text.encoders import Floats, NameEncoder, token_table
from otel_attribution.scoring.transition_counts import TransitionCounts, transition_residuals
from otel_attribution.scoring.vae import EXCESS, Vae
from otel_attribution.scoring.vae_inputs import MEASURES, VaeInputs, featurize, join

# How well the bundle knows a run: its app and its task, only its app, or neither.
Familiarity = Literal["known_task", "new_task", "new_app"]
# Whether runs were recorded with content capture on. A few stray runs make no mix.
Content = Literal["on", "off", "mixed"]
_NEGLIGIBLE_SHARE = 0.1

RESIDUALS = ("vae", "names", "content", "action", "stop", "new_turn", *MEASURES)
RECALLED = ("unusual_call", "unusual_argument", "missing_call")
# A channel is one number a step, higher when the step is odder.
CHANNELS = (*RESIDUALS, *RECALLED, *SIGNALS)
COLUMNS = {name: column for column, name in enumerate(CHANNELS)}


@dataclass
class PreparedRun:
    """What can be worked out from a run alone."""

    parsed: ParsedRun
    evidence: list[tuple[str, StepEvidence]]  # With the name of the signal.
    vae_inputs: VaeInputs
    task: Floats

    @cached_property
    def sketch(self) -> Sketch:
        return sketch(self.parsed, self.task)


@dataclass(slots=True)
class RunFeatures:
    prepared: PreparedRun
    familiarity: Familiarity
    values: Floats  # Steps by CHANNELS; NaN where there is no data.
    excess: dict[str, Floats]  # By measure: the logarithm of what was used over what was expected.
    facts: dict[str, float]  # How the run compares with remembered ones.


def prepare(runs: Iterable[Run], embed_name: NameEncoder) -> list[PreparedRun]:
    """Stage by stage, which keeps each stage's code and tables in the CPU's cache."""
    parsed_runs = list(map(parse_run, runs))
    evidence: list[list[tuple[str, StepEvidence]]] = [[] for _ in parsed_runs]
    for name, signal in SIGNALS.items():
        pause()
        for parsed, found in zip(parsed_runs, evidence, strict=True):
            for piece in signal(parsed):
                found.append((name, piece))
    tasks = [token_table().embed_words(parsed.task) for parsed in parsed_runs]
    vae_inputs = map(partial(featurize, embed_name=embed_name), parsed_runs, tasks)
    return list(map(PreparedRun, parsed_runs, evidence, vae_inputs, tasks))


def content_of(runs: Sequence[PreparedRun]) -> Content:
    with_text = sum(
        bool(run.parsed.task) or any(text.words or text.arguments for text in run.parsed.texts)
        for run in runs
    )
    if with_text <= _NEGLIGIBLE_SHARE * len(runs):
        return "off"
    return "on" if with_text >= (1 - _NEGLIGIBLE_SHARE) * len(runs) else "mixed"


@dataclass(frozen=True, slots=True)
class FeatureExtractor:
    """What was learned from successful runs. The counts are empty until it has met an app."""

    vae: Vae
    run_index: RunIndex
    transition_counts: TransitionCounts
    content: Content = "mixed"

    def extract(self, runs: Sequence[PreparedRun]) -> list[RunFeatures]:
        if not runs:
            return []
        residuals = self.vae.residuals(join([run.vae_inputs for run in runs]))
        values = np.zeros((len(residuals["vae"]), len(CHANNELS)), np.float32)
        values[:, : len(RESIDUALS) + len(RECALLED)] = np.nan
        excess = np.empty((len(values), len(MEASURES)), np.float32)
        _enter(residuals, values, excess)
        sketches = [run.sketch if self._knows_app(run) else None for run in runs]
        neighbor_stats = [
            self.run_index.neighbor_stats(each) if each else None for each in sketches
        ]
        batch, start = [], 0
        for run, known, recalled in zip(runs, sketches, neighbor_stats, strict=True):
            rows = slice(start, start := start + len(run.parsed.steps))
            features = self._extract(run, bool(known), recalled, values[rows], excess[rows])
            batch.append(features)
        return batch

    def _extract(
        self,
        run: PreparedRun,
        knows_app: bool,
        neighbors: NeighborStats | None,
        values: Floats,
        excess: Floats,
    ) -> RunFeatures:
        """Fills in the run's own rows, which so far hold the VAE's terms."""
        pause()
        familiarity: Familiarity = "new_app"
        facts: dict[str, float] = {}
        if knows_app:
            familiarity = "new_task"
            _enter(
                transition_residuals(self.transition_counts, run.vae_inputs, self.vae.spec.general),
                values,
                excess,
            )
            if neighbors:
                facts = neighbors.features
                self._enter_recalled(run, neighbors, values)
                familiarity = "known_task" if neighbors.familiar else "new_task"
        else:
            # In a strange app every step is odd, so only what stands out from its own run counts.
            values[:, COLUMNS["action"]] = values[:, COLUMNS["stop"]] = np.nan
            _center(values[:, : len(RESIDUALS)])
            _center(excess)
        for name, piece in run.evidence:
            cell = piece.step, COLUMNS[name]
            values[cell] = max(values.item(cell), piece.value)
        by_measure = {measure: excess[:, column] for column, measure in enumerate(MEASURES)}
        return RunFeatures(run, familiarity, values, by_measure, facts)

    def _enter_recalled(self, run: PreparedRun, neighbors: NeighborStats, values: Floats) -> None:
        # With n alike runs, something that none of them did scores log(n + 1).
        share, unseen_share = neighbors.shares.item, neighbors.unseen_share
        for index, bit in run.sketch.call_bits.items():
            values[index, COLUMNS["unusual_call"]] = -log(share(bit) + unseen_share)
        for index, bits in run.sketch.argument_bits.items():
            if bits:
                values[index, COLUMNS["unusual_argument"]] = -log(
                    min(map(share, bits)) + unseen_share
                )
        if run.parsed.run.ended:
            has_action = self.vae.spec.predictive or self.vae.spec.general
            # The call was due where the run took its most surprising turn.
            place = np.fmax(values[:, COLUMNS["action"]], 0).argmax() if has_action else -1
            missed = neighbors.features["memory_calls_most_missed"]
            values[place, COLUMNS["missing_call"]] = missed

    def _knows_app(self, run: PreparedRun) -> bool:
        # With content capture switched, every step would be news. A prefix may have no text yet.
        if run.parsed.run.ended and self.content not in ("mixed", content_of([run])):
            return False
        # One known action besides the top step's is enough: a run gone astray is still the app's.
        actions = run.vae_inputs.actions
        return any(
            action in self.transition_counts for action in actions[min(1, len(actions) - 1) :]
        )


def _enter(residuals: dict[str, Floats], values: Floats, excess: Floats) -> None:
    for name, column in residuals.items():
        if name == EXCESS:
            excess[:] = column
        else:
            values[:, COLUMNS[name]] = column


def _center(columns: Floats) -> None:
    """Take from each column the median of its known values."""
    middles = (columns == columns).sum(axis=0) // 2  # NaN is not equal to itself, and sorts last.
    columns -= np.sort(columns, axis=0)[middles, np.arange(len(middles))]
