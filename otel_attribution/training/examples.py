"""Training runs, with what is known about each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from random import Random

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution.attribution.evidence import is_hard
from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.steps import Run, Step, Trace
from otel_attribution.scoring.feature_extractor import PreparedRun, prepare
from otel_attribution.scoring.feature_table import feature_table
from otel_attribution.scoring.features import Signal
from otel_attribution.scoring.manifest import Calibration
from otel_attribution.scoring.text.encoders import Floats, NameEncoder

# More steps than this add time and memory, and little else.
MAX_STEPS = 100_000
# A tool that loops in this share of the runs not known to have failed is taken to be polling.
POLLING_SHARE = 0.05
MIN_POLLING_RUNS = 3
# Evidence that was reported as fine in this many conversations is normal for the app.
CLEARED_CONVERSATIONS = 3
# Unless more than this share of those that have it failed, and it fits in the false-alarm rate.
MAX_CLEARED_FAILURES = 0.2
# What a run's other labelled errors weigh together, against its root cause.
OTHER_ERRORS_WEIGHT = 0.5


@dataclass(slots=True)
class LabeledRun:
    run: Run
    success: bool | None  # None if nothing is known: most such runs are healthy.
    cause_weights: dict[int, float] = field(default_factory=dict)  # Each labelled step's share.
    trace_id: str = ""


@dataclass(frozen=True, slots=True)
class OldVerdict:
    """What the bundle that is being replaced makes of a run."""

    is_costly: bool = False  # It is flagged for its cost or time.
    excess: Floats | None = None  # By cost, the highest of its steps'.
    new_tools: frozenset[str] = frozenset()  # It is flagged for these, and none is newly on offer.
    unoffered_tools: frozenset[str] = frozenset()  # Those of them that its list of tools lacks.


@dataclass(slots=True)
class Example:
    prepared: PreparedRun
    success: bool | None
    cause_weights: dict[int, float]
    trace_id: str = ""
    conversation: int = 0  # The same number for the turns of one conversation.
    task_group: int = 0  # And for the conversations that have the same task.
    has_hard_evidence: bool = False  # Other than a fatal error, which counts as its outcome.
    set_aside: str = ""  # Why it cannot pass for healthy, though it is unlabelled.
    is_lesson: bool = False  # The text model and the detector learn from its outcome.
    old: OldVerdict = field(default_factory=OldVerdict)

    @property
    def healthy(self) -> bool:
        return self.success is not False and not self.set_aside

    @property
    def is_cleared(self) -> bool:
        """Feedback said that it was fine."""
        outcome = self.prepared.parsed.run.outcome
        return bool(self.success and outcome and outcome.is_feedback)

    @property
    def synthetic(self) -> bool:
        return self.prepared.parsed.run.synthetic


def label_runs(
    traces: Iterable[Trace], labels: Mapping[str, Label], seed: int, warn: Warn
) -> list[LabeledRun]:
    """The finished runs in random order, sampled down to MAX_STEPS."""
    rng = Random(seed)
    kept: list[tuple[float, int, LabeledRun]] = []  # A heap, whose top is the next to be dropped.
    steps = matched = lost = total = 0
    for trace in traces:
        label = labels.get(trace.trace_id)
        runs = [_labeled(run, label, trace) for run in trace.runs if run.ended]
        matched += label is not None
        has_cause = any(labeled.cause_weights for labeled in runs)
        lost += bool(label and label.root_cause_span_id and not has_cause)
        for labeled in runs:
            labeled.trace_id, outcome = trace.trace_id, labeled.run.outcome
            # Labelled causes and feedback are scarce, so those runs are the last to go.
            is_scarce = bool(labeled.cause_weights or (outcome and outcome.is_feedback))
            heappush(kept, (is_scarce - rng.random(), total, labeled))
            total += 1
            steps += len(labeled.run.steps)
            while steps - len(kept[0][-1].run.steps) >= MAX_STEPS:
                steps -= len(heappop(kept)[-1].run.steps)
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
    return [labeled for _, _, labeled in sorted(kept, reverse=True)]


def prepare_examples(runs: Sequence[LabeledRun], embed_name: NameEncoder) -> list[Example]:
    """If any run comes from a recording, all are read as redacted."""
    table, redacts = feature_table(), any(labeled.run.redacted for labeled in runs)
    prepared = prepare([labeled.run for labeled in runs], embed_name, table, redacts)
    return [
        Example(each, labeled.success, labeled.cause_weights, labeled.trace_id)
        for each, labeled in zip(prepared, runs, strict=True)
    ]


def mark_hard_evidence(examples: Sequence[Example], calibration: Calibration) -> None:
    """Set in `calibration` what is normal for this app, and so no hard evidence."""
    real = [example for example in examples if not example.synthetic]
    healthy = [example for example in real if example.healthy]
    loops = [
        {step.operator for s, step in hard_evidence(e) if s.kind == "repetition"} for e in healthy
    ]
    counts = Counter(tool for tools in loops for tool in tools)
    least = max(MIN_POLLING_RUNS, POLLING_SHARE * len(healthy))
    calibration.polling_tools = sorted(tool for tool, count in counts.items() if count >= least)
    calibration.accepted = _accepted(real, calibration.requested_rate)
    # If a handful of healthy runs all have some, they are still all there is to calibrate on.
    if not all(hard_evidence(example, calibration) for example in healthy):
        for example in examples:
            example.has_hard_evidence = bool(hard_evidence(example, calibration))


def hard_evidence(
    example: Example, calibration: Calibration | None = None
) -> list[tuple[Signal, Step]]:
    steps = example.prepared.parsed.steps
    return [
        (signal, steps[piece.step])
        for signal, piece in example.prepared.evidence
        if signal.kind != "fatal_error" and is_hard(signal, piece, steps[piece.step], calibration)
    ]


def _accepted(examples: Sequence[Example], rate: float) -> list[tuple[str, str, str]]:
    fine: dict[tuple[str, str, str], set[int]] = defaultdict(set)
    failed: dict[tuple[str, str, str], set[int]] = defaultdict(set)
    for example in examples:
        if example.success is not None:
            for signal, step in hard_evidence(example):
                key = signal.name, step.agent, step.operator
                (fine if example.success else failed)[key].add(example.conversation)
    allowed = rate * len({example.conversation for example in examples if example.healthy})

    def is_normal(cleared: set[int], others: set[int]) -> bool:
        is_mostly_fine = len(others) <= MAX_CLEARED_FAILURES * len(others | cleared)
        return len(cleared) >= CLEARED_CONVERSATIONS and (is_mostly_fine or len(cleared) > allowed)

    return sorted(key for key, cleared in fine.items() if is_normal(cleared, failed[key]))


def _labeled(run: Run, label: Label | None, trace: Trace) -> LabeledRun:
    if label is None and run.outcome and (named := run.outcome.root_cause_span_id):
        label = Label(trace_id=trace.trace_id, root_cause_span_id=named)
    if label is None or label.success:
        return LabeledRun(run, True if label else run.success)
    weights = _cause_weights(run, label)
    # A listed error need not have failed the run, as a root cause has.
    has_failed = label.root_cause_span_id or label.success is False
    in_other_run = label.root_cause_span_id and not weights and len(trace.runs) > 1
    return LabeledRun(run, False if has_failed and not in_other_run else run.success, weights)


def _cause_weights(run: Run, label: Label) -> dict[int, float]:
    places = {step.span_id: index for index, step in enumerate(run.steps)}
    errors = {places[error.span_id] for error in label.errors if error.span_id in places}
    weights = {index: OTHER_ERRORS_WEIGHT / len(errors) for index in sorted(errors)}
    if label.root_cause_span_id in places:
        weights[places[label.root_cause_span_id]] = 1.0
    return {index: weight / sum(weights.values()) for index, weight in weights.items()}
