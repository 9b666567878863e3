"""Build the dialect-neutral tree of steps from the facts of one trace's spans."""

from collections.abc import Iterable
from dataclasses import replace

from otel_attribution.ingest.facts import SpanFacts
from otel_attribution.schemas.steps import ErrorKind, Outcome, Run, Trace


def build_trace(facts: Iterable[SpanFacts], warnings: Iterable[str] = ()) -> Trace:
    spans = sorted(facts, key=lambda span: span.step.start_ns)
    runs: list[Run] = []
    places: dict[str | None, tuple[Run, int]] = {}
    for span in spans:
        run, parent = places.get(span.parent_id, (None, -1))
        if run is None:
            run = Run([], span.span_id, task=span.step.input, crashed=span.step.failed)
            runs.append(run)
        places[span.span_id] = run, parent
        if span.is_step or parent < 0:
            above = run.steps[parent] if parent >= 0 else span.step
            step = replace(span.step, parent=parent, agent=span.step.agent or above.agent)
            if step.failed and parent >= 0 and above.failed:
                above.error = ErrorKind.ECHO
            step.recovered = step.failed and not run.crashed
            places[span.span_id] = run, len(run.steps)
            run.steps.append(step)
        for event in span.events:
            if event.name == "attribution.outcome":
                run.outcome = Outcome(event.attributes.get("success"))
    if not any(span.is_step for span in spans):
        runs = []
    return Trace(spans[0].trace_id if spans else "", runs, warnings=list(warnings))
