"""Each run's verdict as the GenAI conventions' `gen_ai.evaluation.result` event: a log record."""

from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, set_span_in_context

from otel_attribution._internal.sdk import logs_api
from otel_attribution.exporters.attributes import root_attributes
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.report import Analysis

_logs = logs_api()


class EvaluationEvents:
    """An observer of the pipeline. Nothing comes of it unless the app has a logger provider."""

    def __init__(self) -> None:
        self._logger = _logs.get_logger("otel_attribution")

    def wants(self, _: Analysis) -> bool:
        """Asked each time, since the app may set its provider later. Only the API's do nothing."""
        return not type(_logs.get_logger_provider()).__name__.startswith(("Proxy", "NoOp"))

    def __call__(self, analysis: Analysis) -> None:
        report = analysis.report
        for run in report.runs:
            attributes = {
                # The reader passes over evaluations named so, lest a verdict become an outcome.
                "gen_ai.evaluation.name": names.TRACE_SCORE,
                "gen_ai.evaluation.score.value": run.score,
                "gen_ai.evaluation.score.label": "anomalous" if run.anomalous else "normal",
            }
            if summary := root_attributes(run, report).get(names.ROOT_CAUSE_SUMMARY):
                attributes["gen_ai.evaluation.explanation"] = summary
            self._logger.emit(
                event_name=names.EVALUATION_EVENT,
                context=_under(report.trace_id, run.span_id),
                severity_number=_logs.SeverityNumber["WARN" if run.anomalous else "INFO"],
                attributes=attributes,
            )


def _under(trace_id: str, span_id: str) -> Context:
    span = SpanContext(int(trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))
    return set_span_in_context(NonRecordingSpan(span))
