"""Spans in, reports out. The processor, the command line and the gateway all come through here."""

from collections.abc import Sequence
from os import PathLike

from otel_attribution.schemas.report import (
    Analysis,
    Evidence,
    Report,
    RootCause,
    RunReport,
    StepReport,
    worst,
)
from otel_attribution.schemas.steps import Trace
from otel_attribution.scoring.reading import read_run
from otel_attribution.scoring.signals import SIGNALS


class Analyzer:
    def __init__(self, model: str | PathLike[str] | None = None) -> None:
        self.model = model

    def analyze(self, traces: Sequence[Trace]) -> list[Analysis]:
        return [Analysis(trace, _report(trace)) for trace in traces]


def _report(trace: Trace) -> Report:
    steps: list[StepReport] = []
    runs = []
    for run in trace.runs:
        reading = read_run(run)
        own = [
            StepReport(
                s.span_id,
                run.steps[s.parent].span_id if s.parent >= 0 else None,
                s.kind,
                s.agent,
                s.operator,
                s.input_tokens,
                s.output_tokens,
                s.failed,
                0.0,
                0,
            )
            for s in run.steps
        ]
        for name, signal in SIGNALS.items():
            for f in signal(reading):
                hard = name in ("crash", "repeat") and f.value == 1
                own[f.step].evidence.append(Evidence(name, f.value, f.category, f.reason, hard))
                own[f.step].score = max(own[f.step].score, 1.0 if hard else f.value / 2)
        top = max(own, key=lambda step: step.score)
        verdict = RunReport(own[0].span_id, top.score, top.score == 1 or run.success is False)
        if verdict.anomalous:
            best = max(top.evidence, key=lambda e: (e.hard, e.value), default=None)
            top.anomalous, top.role = True, "root_cause"
            top.category = best.category if best else "Goal Deviation"
            top.reason = best.reason if best else "the run was reported as failed"
            verdict.root_cause = RootCause(top.span_id, top.agent, top.category, top.reason, 0.5)
            verdict.chain = [top.category]
        steps += own
        runs.append(verdict)
    for rank, step in enumerate(sorted(steps, key=lambda step: -step.score), 1):
        step.rank = rank
    bad = worst(runs) if runs else RunReport("", 0.0, False)
    status = "skipped" if not runs else "complete" if trace.complete else "partial"
    return Report(
        trace.trace_id,
        bad.score,
        bad.anomalous,
        status,
        list(trace.warnings),
        bad.root_cause,
        steps,
        runs,
        False,
        "signals",
    )
