"""Error events: where each category first appears in a trace, from labels or from the signals."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from otel_attribution._internal.errors import Warn
from otel_attribution.error_graph.building import Onsets
from otel_attribution.error_graph.symptoms import symptoms
from otel_attribution.ingest.files.spool import SpanGroup
from otel_attribution.schemas.labels import Label, LabelledError
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.steps import StepKind
from otel_attribution.schemas.taxonomy import Taxonomy


class ErrorEvent(NamedTuple):
    """`onset` only orders the events of one trace: it is a time, or a label's `step`."""

    onset: int | None = None
    span_id: str | None = None  # Set only if the span was found.


Events = dict[str, ErrorEvent]  # One trace's, by category.


def onsets(events: Events) -> Onsets:
    return {category: event.onset for category, event in events.items()}


def signal_events(analysis: Analysis) -> Events:
    times: dict[str, int] = {}
    for run in analysis.trace.runs:
        parents = {step.parent for step in run.steps}
        for index, step in enumerate(run.steps):
            # An agent that runs out of turns starts before its steps, and fails after them.
            is_late = index in parents and step.kind is not StepKind.LLM
            times[step.span_id] = (step.end_ns if is_late else None) or step.start_ns
    events: Events = {}
    for report in sorted(analysis.report.steps, key=lambda report: times[report.span_id]):
        for piece in symptoms(report):
            events.setdefault(piece.category, ErrorEvent(times[report.span_id], report.span_id))
    return events


def label_events(
    labels: Mapping[str, Label], taxonomy: Taxonomy, groups: Iterable[SpanGroup] | None, warn: Warn
) -> dict[str, Events]:
    """By trace id, for every label. `groups` are the traces, if they were given."""
    starts: dict[str, dict[str, int]] = {}
    for group in groups or ():
        if label := labels.get(group.trace_id):
            wanted = {error.span_id for error in label.errors}
            starts[group.trace_id] = {
                span.span_id: span.start_ns for span in group.spans if span.span_id in wanted
            }
    if groups is not None:
        _warn_of_unmatched(labels, starts, warn)
    resolve = cache(taxonomy.resolve)
    found: dict[str, Events] = {}
    for trace_id, label in labels.items():
        events = found[trace_id] = {}
        placed = _place(label.errors, starts.get(trace_id, {}))
        for error, event in sorted(placed, key=lambda p: (p[1].onset is None, p[1].onset or 0)):
            events.setdefault(resolve(error.category), event)
    return found


def _place(
    errors: list[LabelledError], starts: dict[str, int]
) -> list[tuple[LabelledError, ErrorEvent]]:
    """Times and step numbers cannot be compared, so use whichever places more of the errors."""
    by_span = [
        ErrorEvent(starts[e.span_id], e.span_id) if e.span_id in starts else ErrorEvent()
        for e in errors
    ]
    by_step = [ErrorEvent(error.step) for error in errors]
    chosen = min(by_span, by_step, key=lambda events: events.count(ErrorEvent()))
    return list(zip(errors, chosen, strict=True))


def _warn_of_unmatched(
    labels: Mapping[str, Label], starts: dict[str, dict[str, int]], warn: Warn
) -> None:
    absent = [name for name, label in labels.items() if label.errors and name not in starts]
    if absent:
        warn(f"labelled traces that are not among the traces: {len(absent):,}, such as {absent[0]}")
    spans = [
        f"{error.span_id} in trace {trace_id}"
        for trace_id, found in starts.items()
        for error in labels[trace_id].errors
        if error.span_id and error.span_id not in found
    ]
    if spans:
        warn(f"labelled spans that are not in their trace: {len(spans):,}, such as {spans[0]}")
