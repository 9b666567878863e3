"""Pairs traces with their labels, and counts those of either that have no match."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import tee

from otel_attribution.analysis import Analyzer
from otel_attribution.evaluation.recorded_labels import hide_outcomes, recorded_label
from otel_attribution.ingest.files.spool import SpanGroup
from otel_attribution.ingest.files.traces import to_trace
from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.steps import Trace


@dataclass(slots=True)
class Matching:
    """The counts are final once `cases` is exhausted."""

    labels: Mapping[str, Label] | None  # None for the outcomes that the traces record.
    keeps_cases: bool = False  # In `kept`, and their spans in `groups`: a judge needs both.
    kept: list[tuple[Analysis, Label]] = field(default_factory=list)
    groups: dict[str, SpanGroup] = field(default_factory=dict)
    evaluated: int = 0
    unlabelled: int = 0
    unknown_traces: list[str] = field(default_factory=list)
    unknown_spans: list[str] = field(default_factory=list)  # As "trace id/span id".
    unknown_agents: list[str] = field(default_factory=list)  # As "trace id/agent".
    unscored_traces: list[str] = field(default_factory=list)  # Labelled, but with no real run.

    def cases(
        self, groups: Iterable[SpanGroup], analyzer: Analyzer
    ) -> Iterator[tuple[Analysis, Label]]:
        ahead, behind = tee(self._pairs(groups))
        analyses = analyzer.stream(trace for trace, _ in ahead)
        for analysis, (_, label) in zip(analyses, behind, strict=True):
            if self.keeps_cases:
                self.kept.append((analysis, label))
            yield analysis, label

    def _pairs(self, groups: Iterable[SpanGroup]) -> Iterator[tuple[Trace, Label]]:
        waiting = dict(self.labels or {})
        for group in groups:
            label = waiting.pop(group.trace_id, None)
            trace = to_trace(group) if label or self.labels is None else None
            if trace and self.labels is None:
                label = recorded_label(trace)
                hide_outcomes(trace)
            if trace is None or label is None:
                self.unlabelled += 1
                continue
            if all(run.synthetic for run in trace.runs):
                self.unscored_traces.append(trace.trace_id)
                continue
            self.evaluated += 1
            if self.keeps_cases:
                self.groups[group.trace_id] = group
            yield trace, self._onto_steps(label, group, trace)
        self.unknown_traces = list(waiting)

    def _onto_steps(self, label: Label, group: SpanGroup, trace: Trace) -> Label:
        """The label with each span replaced by the step that holds it; unknown ones are dropped."""
        parents = {span.span_id: span.parent_id for span in group.spans}
        agents = {step.span_id: step.agent for run in trace.runs for step in run.steps}

        def step_of(span_id: str | None) -> str | None:
            if span_id is not None and span_id not in parents:
                self.unknown_spans.append(f"{trace.trace_id}/{span_id}")
                return None
            above = span_id
            # Bounded, because parents can form a cycle.
            for _ in parents:
                if above is None or above in agents:
                    break
                above = parents.get(above)
            return above if above in agents else span_id

        agent = label.root_cause_agent
        if agent and agent.casefold() not in map(str.casefold, agents.values()):
            self.unknown_agents.append(f"{trace.trace_id}/{agent}")
        errors = [e.model_copy(update={"span_id": step_of(e.span_id)}) for e in label.errors]
        cause = step_of(label.root_cause_span_id)
        return label.model_copy(update={"root_cause_span_id": cause, "errors": errors})

    def warnings(self) -> list[str]:
        problems = {
            "labels that match no trace were left out": self.unknown_traces,
            "labelled spans that are not in their trace were left out": self.unknown_spans,
            "labelled agents that are not in their trace count as misses": self.unknown_agents,
            "traces with no agent run, or only synthetic ones, were left out": self.unscored_traces,
        }
        return [
            f"{problem}: {len(set(ids))}, such as {ids[0]}"
            for problem, ids in problems.items()
            if ids
        ]
