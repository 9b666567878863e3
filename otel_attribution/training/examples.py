"""Training runs, with what is known about each."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from random import Random

from otel_attribution._internal.errors import AttributionError
from otel_attribution.attribution.evidence import is_hard
from otel_attribution.otlp.fields import Warn
from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.steps import Run, Trace
from otel_attribution.scoring.feature_extractor import PreparedRun, prepare
from otel_attribution.scoring.text.encoders import NameEncoder

# More steps than this add time and memory, and little else.
MAX_STEPS = 100_000
# A tool that loops in this share of the runs not known to have failed is taken to be polling.
POLLING_SHARE = 0.05
MIN_POLLING_RUNS = 3
# What a run's other labelled errors weigh together, against its root cause.
OTHER_ERRORS_WEIGHT = 0.5


@dataclass(slots=True)
class LabeledRun:
    run: Run
    success: bool | None  # None if nothing is known: most such runs are healthy.
    cause_weights: dict[int, float] = field(default_factory=dict)  # Each labelled step's share.


@dataclass(slots=True)
class Example:
    prepared: PreparedRun
    success: bool | None
    cause_weights: dict[int, float]
    loops: bool = False
    set_aside: bool = False  # Unlabelled, and too odd to pass for healthy.

    @property
    def healthy(self) -> bool:
        return self.success is not False and not self.set_aside

    @property
    def synthetic(self) -> bool:
        return self.prepared.parsed.run.synthetic


def label_runs(
    traces: Iterable[Trace], labels: Mapping[str, Label], seed: int, warn: Warn
) -> list[LabeledRun]:
    """The finished runs in random order, sampled down to MAX_STEPS."""
    rng = Random(seed)
    kept: list[tuple[float, LabeledRun]] = []
    cutoff, steps, matched, lost, total = 1.0, 0, 0, 0, 0
    for trace in traces:
        label = labels.get(trace.trace_id)
        runs = [_labeled(run, label, trace) for run in trace.runs if run.ended]
        matched += label is not None
        lost += bool(label and label.root_cause_span_id and not any(k.cause_weights for k in runs))
        total += len(runs)
        for labeled in runs:
            # Runs with a labelled cause are scarce, so they are the last to go.
            if (lot := rng.random() - bool(labeled.cause_weights)) < cutoff:
                kept.append((lot, labeled))
                steps += len(labeled.run.steps)
        if steps > 2 * MAX_STEPS:
            kept, steps = _lowest_lots(kept)
            cutoff = kept[-1][0]
    kept, _ = _lowest_lots(kept)
    if not kept:
        raise AttributionError(
            "found no finished agent runs; `otel-attribution doctor PATH` says what the spans lack"
        )
    if labels and not matched:
        raise AttributionError("no label names a trace in the input; check their trace_id values")
    if lost:
        warn(f"{lost} labels name a root cause that is no step of their trace; it was ignored")
    if len(kept) < total:
        warn(f"using a random {len(kept):,} of the {total:,} runs, which is enough")
    return [labeled for _, labeled in kept]


def prepare_examples(runs: Iterable[LabeledRun], embed_name: NameEncoder) -> list[Example]:
    return [Example(prepare([k.run], embed_name)[0], k.success, k.cause_weights) for k in runs]


def polling_tools(examples: Iterable[Example]) -> list[str]:
    loops = [
        looping_tools(example, [])
        for example in examples
        if example.healthy and not example.synthetic
    ]
    counts = Counter(tool for tools in loops for tool in tools)
    least = max(MIN_POLLING_RUNS, POLLING_SHARE * len(loops))
    return sorted(tool for tool, count in counts.items() if count >= least)


def looping_tools(example: Example, polling: list[str]) -> set[str]:
    steps = example.prepared.parsed.steps
    return {
        steps[piece.step].operator
        for signal, piece in example.prepared.evidence
        if signal == "repeat" and is_hard(signal, piece, steps[piece.step], polling)
    }


def _labeled(run: Run, label: Label | None, trace: Trace) -> LabeledRun:
    if label is None:
        return LabeledRun(run, run.success)
    if label.success:
        return LabeledRun(run, True)
    if cause_weights := _cause_weights(run, label):
        # A listed error need not have failed the run, as a root cause has.
        has_failed = label.root_cause_span_id or label.success is False
        return LabeledRun(run, False if has_failed else run.success, cause_weights)
    if label.root_cause_span_id and len(trace.runs) > 1:  # The trace failed in another run.
        return LabeledRun(run, run.success)
    failed = label.success is False or label.root_cause_span_id
    return LabeledRun(run, False if failed else run.success)


def _cause_weights(run: Run, label: Label) -> dict[int, float]:
    places = {step.span_id: index for index, step in enumerate(run.steps)}
    errors = {places[error.span_id] for error in label.errors if error.span_id in places}
    weights = {index: OTHER_ERRORS_WEIGHT / len(errors) for index in sorted(errors)}
    if label.root_cause_span_id in places:
        weights[places[label.root_cause_span_id]] = 1.0
    return {index: weight / sum(weights.values()) for index, weight in weights.items()}


def _lowest_lots(
    lots: list[tuple[float, LabeledRun]],
) -> tuple[list[tuple[float, LabeledRun]], int]:
    kept, steps = [], 0
    for lot, labeled in sorted(lots, key=lambda entry: entry[0]):
        if steps >= MAX_STEPS:
            break
        kept.append((lot, labeled))
        steps += len(labeled.run.steps)
    return kept, steps
