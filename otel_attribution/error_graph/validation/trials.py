"""Test a graph's candidate edges by counterfactual rollout, and record their effects."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import sqrt
from random import Random

from otel_attribution._internal.errors import AttributionError
from otel_attribution.error_graph.events import Events
from otel_attribution.error_graph.prompts import TargetOutcome
from otel_attribution.error_graph.validation.rollout import Rollout, Trial
from otel_attribution.llm.runner import results_until_outage
from otel_attribution.schemas.graph import Edge, ErrorGraph
from otel_attribution.schemas.steps import Trace

MIN_EFFECT_PERCENT = 15
MIN_PATCHES = 3
_Z_95 = 1.96

# By trace id, then by the category to patch: the categories to watch.
Plan = dict[str, dict[str, list[str]]]


@dataclass(slots=True)
class TrialCounts:
    """How one edge's trials went."""

    planned: int = 0
    unconfirmed: int = 0  # Judge A did not accept the patch.
    unusable: int = 0  # A reply was invalid or refused, or a prompt too long.
    outcomes: Counter[TargetOutcome] = field(default_factory=Counter)

    @property
    def finished(self) -> bool:
        return self.unconfirmed + self.unusable + self.outcomes.total() == self.planned


@dataclass(slots=True)
class Validation:
    graph: ErrorGraph
    edge_counts: dict[tuple[str, str], TrialCounts]  # For each candidate.
    stopped: AttributionError | None = None  # Why some trials were not run.


def plan_trials(graph: ErrorGraph, events: Mapping[str, Events], per_edge: int) -> Plan:
    """For each candidate, traces with its source strictly first; the same ones on every run."""
    order = sorted(events)
    Random(0).shuffle(order)
    plan: Plan = defaultdict(lambda: defaultdict(list))
    for edge in filter(lambda edge: edge.candidate, graph.edges):
        for trace_id in [name for name in order if _is_eligible(events[name], edge)][:per_edge]:
            plan[trace_id][edge.source].append(edge.target)
    return plan


def trials_of(plan: Plan, events: Mapping[str, Events], traces: Iterable[Trace]) -> list[Trial]:
    """Source by source, so that a spending cap leaves some edges finished, not all half done."""
    trials = [
        Trial(trace, events[trace.trace_id], source, targets)
        for trace in traces
        if any(step.input or step.output for run in trace.runs for step in run.steps)
        for source, targets in plan.get(trace.trace_id, {}).items()
    ]
    return sorted(trials, key=lambda trial: trial.source)


def validate(
    graph: ErrorGraph,
    trials: Sequence[Trial],
    rollout: Rollout,
    workers: int = 1,
    advance: Callable[[], object] = bool,
) -> Validation:
    """An edge changes only once all its trials have run, so that a stop decides no verdict."""
    edge_counts = {
        (edge.source, edge.target): TrialCounts() for edge in graph.edges if edge.candidate
    }
    for trial in trials:
        for target in trial.targets:
            edge_counts[trial.source, target].planned += 1
    stopped = None
    try:
        for trial, outcomes in results_until_outage(rollout.run, trials, workers):
            for target in trial.targets:
                counts = edge_counts[trial.source, target]
                counts.unusable += outcomes is None
                counts.unconfirmed += outcomes == {}
                counts.outcomes.update([outcomes[target]] if outcomes else [])
            advance()
    except AttributionError as error:
        stopped = error
    edges = [_measured(edge, edge_counts.get((edge.source, edge.target))) for edge in graph.edges]
    return Validation(graph.model_copy(update={"edges": edges}), edge_counts, stopped)


def _is_eligible(events: Events, edge: Edge) -> bool:
    source, target = events.get(edge.source), events.get(edge.target)
    if not (source and target and source.span_id and target.span_id):
        return False
    return (source.onset or 0) < (target.onset or 0)


def _measured(edge: Edge, counts: TrialCounts | None) -> Edge:
    if counts is None or not counts.finished or not (patches := counts.outcomes.total()):
        return edge
    gone = counts.outcomes["disappeared"]
    measures = {
        "effect": gone / patches,
        "effect_interval": _wilson(gone, patches),
        "patches": patches,
        "validated": 100 * gone > MIN_EFFECT_PERCENT * patches if patches >= MIN_PATCHES else None,
    }
    return edge.model_copy(update=measures)


def _wilson(hits: int, count: int) -> tuple[float, float]:
    centre, scale = hits + _Z_95**2 / 2, count + _Z_95**2
    margin = _Z_95 * sqrt(hits * (count - hits) / count + _Z_95**2 / 4)
    return max(0.0, round((centre - margin) / scale, 4)), round((centre + margin) / scale, 4)
