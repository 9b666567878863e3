"""All that a comparison needs of a run, so that the run itself need not be kept."""

import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from otel_attribution.ingest.values import as_object
from otel_attribution.schemas.report import Analysis, RunReport, StepReport
from otel_attribution.schemas.steps import Run, Step, StepKind
from otel_attribution.scoring.parsed_run import is_call
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.scoring.signals.errors import empty_result

# Runs that record no times, such as chat logs, are numbered from 0 and end before this.
UNTIMED_NS = 10**6
_TASK_CHARACTERS = 400
_EMPTY = empty_result.name
_BLANK_RESULTS = frozenset({"", "{}", "[]", "null", "None"})


class Subject(NamedTuple):
    kind: Literal["agent", "tool", "model"]
    agent: str
    operator: str | None = None


class Call(NamedTuple):
    """A tool call or a model call."""

    seconds: float | None
    input_tokens: int | None = None
    output_tokens: int | None = None
    # Hashes of its arguments and result, if it has a result that is neither empty nor an error.
    digests: tuple[int, int] | None = None


@dataclass(slots=True)
class Activity:
    """What one agent, tool or model did in one run. An agent's includes its tools' and models'."""

    calls: list[Call] = field(default_factory=list)
    signals: Counter[str] = field(default_factory=Counter)  # The steps that have each.
    reasons: dict[str, str] = field(default_factory=dict)  # One for each signal.
    argument_names: frozenset[str] = frozenset()  # Of a tool's first call.


@dataclass(slots=True)
class RunSummary:
    trace_id: str
    conversation: str
    start_ns: int
    agent: str
    task: str  # The start of the conversation's first request; empty if it was not recorded.
    success: bool | None
    flagged: bool
    seconds: float | None
    activities: dict[Subject, Activity]
    has_content: bool
    after: bool = False  # Which window it is in.


def summarize(analysis: Analysis) -> list[RunSummary]:
    reports = {step.span_id: step for step in analysis.report.steps}
    return [
        _summary(analysis.trace.trace_id, run, verdict, reports)
        for run, verdict in zip(analysis.trace.runs, analysis.report.runs, strict=True)
    ]


def _summary(
    trace_id: str, run: Run, verdict: RunReport, reports: dict[str, StepReport]
) -> RunSummary:
    activities: dict[Subject, Activity] = {}
    for step in run.steps:
        report = reports[step.span_id]
        reasons = {e.signal: sys.intern(e.reason) for e in report.evidence if e.signal in SIGNALS}
        if _is_blank(step, run):
            reasons.setdefault(_EMPTY, sys.intern(f"{report.operator} returned nothing"))
        call = _call(step, reasons)
        for subject in _subjects(step, report):
            if subject not in activities:
                names = as_object(step.input) if subject.kind == "tool" else None
                activities[subject] = Activity(argument_names=frozenset(names or ()))
            activity = activities[subject]
            if call:
                activity.calls.append(call)
            if reasons:
                activity.signals.update(reasons.keys())
                activity.reasons = reasons | activity.reasons
    top = run.steps[0]
    return RunSummary(
        trace_id,
        run.conversation_id or trace_id,
        top.start_ns,
        reports[top.span_id].agent,
        (run.conversation_task or "")[:_TASK_CHARACTERS],
        # A crash has a signal of its own. As the only outcome, it would make every known one bad.
        run.success if run.outcome else None,
        verdict.anomalous,
        _seconds(top),
        activities,
        any(step.input or step.output or step.tool_results for step in run.steps),
    )


def _subjects(step: Step, report: StepReport) -> list[Subject]:
    subjects = [Subject("agent", report.agent)]
    if is_call(step):
        subjects.append(Subject("tool", report.agent, report.operator))
    elif step.kind is StepKind.LLM and step.model:
        subjects.append(Subject("model", report.agent, step.model))
    return subjects


def _is_blank(step: Step, run: Run) -> bool:
    """A write that returns nothing is no evidence in one run, but its rate can change."""
    if not is_call(step) or step.failed or step.output not in _BLANK_RESULTS:
        return False
    return not any(mute.covers(_EMPTY, step.agent, [step.operator]) for mute in run.rules.mutes)


def _call(step: Step, signals: dict[str, str]) -> Call | None:
    if step.kind is StepKind.LLM:
        tokens = step.input_tokens, step.output_tokens
        # No call is free. Some instrumentors write zeros for a stream that reports no usage.
        return Call(_seconds(step), *tokens) if any(tokens) else Call(_seconds(step))
    if not is_call(step):
        return None
    if step.call_digest is None or not step.output or step.failed or _EMPTY in signals:
        return Call(_seconds(step))
    return Call(_seconds(step), digests=(step.call_digest, hash(step.output)))


def _seconds(step: Step) -> float | None:
    if step.end_ns is None or step.end_ns < UNTIMED_NS:
        return None
    return max(step.end_ns - step.start_ns, 0) / 1e9
