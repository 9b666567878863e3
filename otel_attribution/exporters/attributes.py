"""From a report to the attributes of each span."""

from collections import defaultdict

from otel_attribution._internal.unicode import truncate_utf8
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.report import Analysis, Report, RunReport, StepReport, worst
from otel_attribution.schemas.steps import Outcome

Value = str | bool | float | tuple[str, ...]
Values = dict[str, Value]

SKIPPED: Values = {names.TRACE_STATUS: "skipped"}


def span_attributes(analysis: Analysis) -> dict[str, Values]:
    """What to add to each span, by span id. Spans that are neither steps nor roots are absent."""
    report = analysis.report
    added = {step.span_id: step_attributes(step) for step in report.steps}
    under: dict[str, list[RunReport]] = defaultdict(list)
    for run, verdict in zip(analysis.trace.runs, report.runs, strict=True):
        for root_id in {verdict.span_id, run.local_root_id}:
            under[root_id].append(verdict)
    for root_id, verdicts in under.items():
        added.setdefault(root_id, {}).update(root_attributes(worst(verdicts), report))
    for feedback in analysis.trace.feedback:
        added[feedback.span_id] = feedback_attributes(feedback.outcome)
    return added


def feedback_attributes(outcome: Outcome) -> Values:
    values: Values = {names.SOURCE: "feedback", names.TRACE_ANOMALOUS: outcome.success is False}
    if outcome.success is False:
        values[names.TRACE_SCORE] = 1.0
        if outcome.root_cause_span_id:
            values[names.ROOT_CAUSE_SPAN_ID] = outcome.root_cause_span_id
    return values


def step_attributes(step: StepReport) -> Values:
    values: Values = {names.SCORE: step.score, names.ANOMALOUS: step.anomalous}
    optional = {
        names.REASON: step.reason,
        names.ROLE: step.role,
        names.CATEGORY: step.category,
        names.CAUSED_BY: step.caused_by,
    }
    values.update((name, _fit(text)) for name, text in optional.items() if text)
    return values


def root_attributes(run: RunReport, report: Report) -> Values:
    values: Values = {
        names.TRACE_SCORE: run.score,
        names.TRACE_ANOMALOUS: run.anomalous,
        names.TRACE_STATUS: report.status,
        names.CALIBRATED: report.calibrated,
        names.SOURCE: run.source,
        names.MODEL_VERSION: _fit(report.model_version),
    }
    if cause := run.root_cause:
        values[names.ROOT_CAUSE_SPAN_ID] = cause.span_id
        values[names.ROOT_CAUSE_AGENT] = _fit(cause.agent)
        values[names.ROOT_CAUSE_CATEGORY] = _fit(cause.category)
        values[names.ROOT_CAUSE_SUMMARY] = _fit(cause.summary)
        values[names.ROOT_CAUSE_CONFIDENCE] = cause.confidence
        values[names.ROOT_CAUSE_SIGNAL] = _fit(cause.signal)
        values[names.ROOT_CAUSE_ADVICE] = _fit(cause.advice)
        values[names.ISSUE] = cause.issue
    if run.chain:
        values[names.CHAIN] = tuple(map(_fit, run.chain))
    return values


def worse(first: Values, second: Values) -> Values:
    """Of two sets of root attributes, that of the worse run."""
    anomalous, score = names.TRACE_ANOMALOUS, names.TRACE_SCORE
    return max(first, second, key=lambda each: (each.get(anomalous, False), each.get(score, -1.0)))


def _fit(text: str) -> str:
    return truncate_utf8(text, names.MAX_VALUE_BYTES)
