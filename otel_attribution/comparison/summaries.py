"""All that a comparison needs of a run, so that the run itself need not be kept."""

import re
import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from otel_attribution.ingest.values import as_object
from otel_attribution.schemas.report import Analysis, RunReport, StepReport
from otel_attribution.schemas.steps import TEXT_LIMIT, Run, Step, StepKind
from otel_attribution.scoring.parsed_run import is_call
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.scoring.signals.errors import empty_result
from otel_attribution.scoring.text.metadata import without_metadata

# Runs that record no times, such as chat logs, are numbered from 0 and end before this.
UNTIMED_NS = 10**6
_EMPTY = empty_result.name
_BLANK_RESULTS = frozenset({"", "{}", "[]", "null", "None"})
_NULLS = frozenset({"", "null", "None"})
_LONGEST_NULL_RECORD = 2000
# In JSON or a Python literal: the fields that say how a call went, and then each key or value.
_STATUS = re.compile(
    r"""["'] (?: (?:status|ok|success) ["']:\ ?["']? (?:ok|success|true|200)
      | errors? ["']:\ ? (?:null|none) ) \b["']?""",
    re.IGNORECASE | re.VERBOSE,
)
_TOKEN = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"'{}\[\],:]+)(\s*:)?""")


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
    task: str  # The conversation's first request; empty if it was not recorded.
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
        _first_request(run),
        # A crash has a signal of its own. As the only outcome, it would make every known one bad.
        run.success if run.outcome else None,
        verdict.anomalous,
        _seconds(top),
        activities,
        any(step.input or step.output or step.tool_results for step in run.steps),
    )


def _first_request(run: Run) -> str:
    earlier = run.history.messages if run.history else ()
    said = (message.text for message in earlier if message.role == "user" and message.text)
    return sys.intern(next(said, run.task or "")[:TEXT_LIMIT])


def _subjects(step: Step, report: StepReport) -> list[Subject]:
    subjects = [Subject("agent", report.agent)]
    if is_call(step):
        subjects.append(Subject("tool", report.agent, report.operator))
    elif step.kind is StepKind.LLM and step.model:
        subjects.append(Subject("model", report.agent, step.model))
    return subjects


def _is_blank(step: Step, run: Run) -> bool:
    """A write that returns nothing is no evidence in one run, but its rate can change."""
    if not is_call(step) or step.failed or step.output is None:
        return False
    if step.output not in _BLANK_RESULTS and not _is_null_record(step.output, step.input or ""):
        return False
    return not any(mute.covers(_EMPTY, step.agent, [step.operator]) for mute in run.rules.mutes)


def _is_null_record(result: str, arguments: str) -> bool:
    """Most of its fields are null, and the others only repeat the arguments."""
    if len(result) > _LONGEST_NULL_RECORD or not result.startswith(("{", "[")):
        return False
    if not any(null in result for null in ("null", "None", '""', "''")):
        return False
    values = _values(_STATUS.sub("", without_metadata(result)))
    filled = [value for value in values if value not in _NULLS]
    return 0 < len(values) >= 2 * len(filled) and set(filled) <= set(_values(arguments))


def _values(text: str) -> list[str]:
    return [token.strip("\"'") for token, colon in _TOKEN.findall(text) if not colon]


def _call(step: Step, signals: dict[str, str]) -> Call | None:
    if step.kind is StepKind.LLM:
        tokens = step.input_tokens, step.output_tokens
        # No call is free. Some instrumentors write zeros for a stream that reports no usage.
        return Call(_seconds(step), *tokens) if any(tokens) else Call(_seconds(step))
    if not is_call(step):
        return None
    if step.call_digest is None or not step.output or step.failed or _EMPTY in signals:
        return Call(_seconds(step))
    return Call(_seconds(step), digests=(step.call_digest, hash(without_metadata(step.output))))


def _seconds(step: Step) -> float | None:
    if step.end_ns is None or step.end_ns < UNTIMED_NS:
        return None
    return max(step.end_ns - step.start_ns, 0) / 1e9
