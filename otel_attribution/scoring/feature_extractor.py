"""Everything that is measured of a run, before any of it is weighed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import log
from typing import Literal

import numpy as np

from otel_attribution._internal.batching import batched
from otel_attribution._internal.caching import cached_property
from otel_attribution._internal.errors import SignalError
from otel_attribution._internal.gil import pause
from otel_attribution.schemas.rules import NO_RULES
from otel_attribution.schemas.steps import Run
from otel_attribution.scoring import residuals, run_shape
from otel_attribution.scoring.feature_table import RESIDUAL_COLUMNS, FeatureTable, feature_table
from otel_attribution.scoring.features import Signal, StepEvidence
from otel_attribution.scoring.known_names import KnownNames, NameMatch, RunNames
from otel_attribution.scoring.muting import is_muted, mute_residuals
from otel_attribution.scoring.parsed_run import ParsedRun, classify_replies_of, parse_run
from otel_attribution.scoring.redacted_run import comparable
from otel_attribution.scoring.run_index import SAME_TASK, NeighborStats, RunIndex, Sketch, sketch
from otel_attribution.scoring.text.encoders import Floats, NameEncoder, token_table
from otel_attribution.scoring.text_model import TEXT_SCORE, Terms, TextModel, hash_terms
from otel_attribution.scoring.transition_counts import TransitionCounts, transition_residuals
from otel_attribution.scoring.vae import EXCESS, Vae
from otel_attribution.scoring.vae_inputs import VaeInputs, featurize, join

# How well the bundle knows a run: its app and its task, only its app, or neither.
Familiarity = Literal["known_task", "new_task", "new_app"]
# Whether runs were recorded with content capture on.
Content = Literal["on", "off", "mixed"]
_NEGLIGIBLE_SHARE = 0.1
_BATCH_RUNS = 64


@dataclass
class PreparedRun:
    """What can be worked out from a run alone."""

    parsed: ParsedRun
    table: FeatureTable
    evidence: list[tuple[Signal, StepEvidence]]
    # The run as it is compared with others: redacted, and under old names, where that applies.
    # The fields below come from it, while the evidence and the reports keep to the real text.
    compared: ParsedRun
    vae_inputs: VaeInputs
    task: Floats
    signal_errors: Sequence[str] = ()

    @cached_property
    def sketch(self) -> Sketch:
        return sketch(self.compared, self.task)

    @cached_property
    def names(self) -> RunNames:
        return RunNames(self.compared.run)

    @cached_property
    def terms(self) -> Terms:
        return hash_terms(self.compared)

    @cached_property
    def shape(self) -> dict[str, float]:
        return run_shape.shape(self.compared)

    @cached_property
    def details(self) -> dict[str, float]:
        return run_shape.details(self.compared)

    def with_old_names(self, names: NameMatch, embed_name: NameEncoder) -> "PreparedRun":
        compared = parse_run(names.with_old_names(self.compared.run))
        [inputs] = featurize([compared], [self.task], embed_name)
        return replace(self, compared=compared, vae_inputs=inputs)


@dataclass(slots=True)
class RunFeatures:
    prepared: PreparedRun
    table: FeatureTable
    values: Floats  # Steps by the table's columns; NaN where there is no data.
    excess: Floats  # Steps by costs: the logarithm of what was used over what was expected.
    run_features: dict[str, float]  # For the detector: those that need more than the run itself.
    familiarity: Familiarity = "new_app"
    names: NameMatch = field(default_factory=NameMatch)
    text_model: TextModel | None = None

    def column(self, name: str) -> Floats:
        """A view, so writing to it sets the feature."""
        return self.excess if name == EXCESS else self.values[:, self.table.columns[name]]


def prepare(
    runs: Iterable[Run],
    embed_name: NameEncoder,
    table: FeatureTable | None = None,
    redacts: bool = False,
) -> list[PreparedRun]:
    table = table or feature_table()
    prepared: list[PreparedRun] = []
    for batch in batched(runs, _BATCH_RUNS):
        prepared += _prepare_batch(batch, embed_name, table, redacts)
    return prepared


def _prepare_batch(
    runs: list[Run], embed_name: NameEncoder, table: FeatureTable, redacts: bool
) -> list[PreparedRun]:
    """Stage by stage, which keeps each stage's code and tables in the CPU's cache."""
    parsed_runs = list(map(parse_run, runs))
    classify_replies_of(parsed_runs)
    evidence: list[list[tuple[Signal, StepEvidence]]] = [[] for _ in parsed_runs]
    errors: list[list[str]] = [[] for _ in parsed_runs]
    for signal in table.signals:
        pause()
        for parsed, found, failed in zip(parsed_runs, evidence, errors, strict=True):
            try:
                for piece in signal.detect(parsed):
                    if parsed.run.rules is NO_RULES or not is_muted(parsed.run, signal, piece):
                        found.append((signal, piece))
            except SignalError as error:
                failed.append(str(error))
    compared = list(map(_redacted, parsed_runs)) if redacts else parsed_runs
    tasks = [token_table().embed_words(parsed.task) for parsed in compared]
    inputs = featurize(compared, tasks, embed_name)
    parts = zip(parsed_runs, evidence, compared, inputs, tasks, errors, strict=True)
    return [PreparedRun(parsed, table, *rest) for parsed, *rest in parts]


def _redacted(parsed: ParsedRun) -> ParsedRun:
    run = comparable(parsed.run)
    return parsed if run is parsed.run else parse_run(run)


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
    """What was learned from healthy runs. The counts are empty until it is fitted to an app."""

    vae: Vae
    run_index: RunIndex
    transition_counts: TransitionCounts
    content: Content = "mixed"
    known_names: KnownNames = field(default_factory=KnownNames)
    redacts: bool = False  # It was fitted on a recording, so it must read redacted text.
    text_model: TextModel | None = None
    same_task: float = SAME_TASK
    allows_asked_tools: bool = True  # A new tool that the task asks for counts as a change.

    def prepare(self, runs: Iterable[Run]) -> list[PreparedRun]:
        return prepare(runs, self.vae.embed_name, redacts=self.redacts)

    def extract(self, runs: Sequence[PreparedRun]) -> list[RunFeatures]:
        """The runs share one table, and go through the VAE together."""
        if not runs:
            return []
        matches = [self.known_names.match(run.names, self.allows_asked_tools) for run in runs]
        runs = [
            run.with_old_names(names, self.vae.embed_name) if names.agents or names.tools else run
            for run, names in zip(runs, matches, strict=True)
        ]
        table, by_name = runs[0].table, self.vae.residuals(join([run.vae_inputs for run in runs]))
        excess = by_name.pop(EXCESS)
        values = np.zeros((len(excess), len(table.columns)), np.float32)
        values[:, RESIDUAL_COLUMNS] = np.nan
        for name, column in by_name.items():
            values[:, table.columns[name]] = column
        batch, start, spec = [], 0, self.vae.spec
        for run, names in zip(runs, matches, strict=True):
            pause()
            rows = slice(start, start := start + len(run.parsed.steps))
            batch.append(features := RunFeatures(run, table, values[rows], excess[rows], {}))
            for signal, piece in run.evidence:
                cell = rows.start + piece.step, table.columns[signal.name]
                values[cell] = max(values.item(cell), piece.value)
            if self._knows_app(run):
                features.familiarity = "new_task"
                features.names = names
                counted = transition_residuals(self.transition_counts, run.vae_inputs, spec.general)
                for name, residual in counted.items():
                    features.column(name)[:] = residual
            else:
                _compare_with_own_steps(features)
        # Stage by stage again: the run index is large.
        known = [features for features in batch if features.familiarity != "new_app"]
        neighbors = list(map(self.run_index.neighbor_stats, [k.prepared.sketch for k in known]))
        for features, stats in zip(known, neighbors, strict=True):
            if stats:
                if stats.likeness >= self.same_task:
                    features.familiarity = "known_task"
                _compare_with_neighbors(features, stats, spec.predictive or spec.general)
            _mark_new_names(features)
            if self.text_model:
                run, features.text_model = features.prepared, self.text_model
                features.run_features |= run.details | {
                    TEXT_SCORE: self.text_model.score(run.terms)
                }
        for features in batch:
            mute_residuals(features.prepared.parsed.run, features.values, table.columns)
        return batch

    def _knows_app(self, run: PreparedRun) -> bool:
        # With content capture switched, every step would differ. A prefix may have no text yet.
        if run.parsed.run.ended and self.content not in ("mixed", content_of([run])):
            return False
        # One known action besides the top step's is enough: a faulty run is still the app's.
        actions = run.vae_inputs.actions
        return any(each in self.transition_counts for each in actions[min(1, len(actions) - 1) :])


def _compare_with_neighbors(features: RunFeatures, stats: NeighborStats, has_action: bool) -> None:
    run, share = features.prepared, stats.shares.item
    features.run_features = stats.features
    calls = features.column(residuals.UNUSUAL_CALL.name)
    arguments = features.column(residuals.UNUSUAL_ARGUMENT.name)
    # With n similar runs, something that none of them did scores log(n + 1).
    for index, bit in run.sketch.call_bits.items():
        calls[index] = -log(share(bit) + stats.unseen_share)
    for index, bits in run.sketch.argument_bits.items():
        if bits:
            arguments[index] = -log(min(map(share, bits)) + stats.unseen_share)
    if run.parsed.run.ended:
        # The call was due where the run took its most surprising action.
        due = np.fmax(features.column(residuals.ACTION.name), 0).argmax() if has_action else -1
        features.column(residuals.MISSING_CALL.name)[due] = stats.features[
            "memory_calls_most_missed"
        ]


def _mark_new_names(features: RunFeatures) -> None:
    for index, foreignness in features.names.first_calls.items():
        features.column(residuals.NEW_TOOL.name)[index] = foreignness
    if not features.names.is_certain:
        for residual in residuals.PATH_RESIDUALS:
            features.column(residual.name)[:] = np.nan


def _compare_with_own_steps(features: RunFeatures) -> None:
    """In a new app every step is anomalous, so only the distance from the run's median counts."""
    features.column(residuals.ACTION.name)[:] = features.column(residuals.STOP.name)[:] = np.nan
    for columns in (features.values[:, RESIDUAL_COLUMNS], features.excess):
        middles = (columns == columns).sum(axis=0) // 2  # NaN differs from itself, and sorts last.
        columns -= np.sort(columns, axis=0)[middles, np.arange(len(middles))]
