"""From an analysis to a judge's verdict. Live, offline and batch mode all come through here."""

from collections.abc import Sequence
from dataclasses import dataclass

from otel_attribution._internal.redaction import redact
from otel_attribution.judge import prompts
from otel_attribution.judge.config import Judge
from otel_attribution.judge.excerpt import Excerpt
from otel_attribution.judge.replies import FoundError, VerdictReply
from otel_attribution.judge.strategies import STRATEGIES, JudgeSession, second_stage
from otel_attribution.judge.verdicts import JudgeRunVerdict, JudgeVerdict
from otel_attribution.llm.chat import (
    ChatModel,
    Completion,
    Messages,
    Usage,
    estimate_tokens,
    fingerprint,
)
from otel_attribution.llm.errors import FATAL, ModelError
from otel_attribution.schemas.graph import Edge
from otel_attribution.schemas.report import Analysis, JudgedError
from otel_attribution.schemas.steps import Run

_MAX_EDGES = 40


@dataclass(slots=True)
class JudgeResult:
    verdict: JudgeVerdict | None  # None leaves the model's verdict as it is.
    problem: ModelError | None = None  # With a verdict: a stage or a run is missing from it.


class JudgeTask:
    """One trace, with a session for each run. Making it redacts, and raises if that fails."""

    def __init__(self, judge: Judge, analysis: Analysis, model: ChatModel) -> None:
        self._judge = judge
        self._trace_id = analysis.trace.trace_id
        self._model = model
        self.usage = Usage()
        edges = judge.edges[:_MAX_EDGES] if judge.guidance != "none" else ()
        system = prompts.system(judge.taxonomy, edges)
        reports = {step.span_id: step for step in analysis.report.steps}
        pairs = zip(analysis.report.runs, analysis.trace.runs, strict=True)
        self.sessions = []
        for report, run in sorted(pairs, key=lambda pair: (not pair[0].anomalous, -pair[0].score)):
            if report.anomalous or judge.every_run:
                budget = judge.budget(run)
                excerpt = Excerpt(run, reports, judge.distill, budget - estimate_tokens(system))
                self.sessions.append(
                    JudgeSession(self._call, excerpt, system, judge.taxonomy, budget)
                )
        asked = [session.messages("") for session in self.sessions]
        self.key = fingerprint([judge.name, judge.strategy, judge.guidance, asked])

    def run(self) -> JudgeResult:
        runs: list[JudgeRunVerdict] = []
        errors: list[JudgedError] = []
        problem: ModelError | None = None
        for session in self.sessions:
            run = session.excerpt.run
            try:
                reply = STRATEGIES[self._judge.strategy](session)
                runs.append(_run_verdict(run, reply))
                errors += (_located(run, error, reply.errors) for error in reply.errors)
                if self._judge.guidance == "two-stage":
                    added = second_stage(session, reply.errors, self._judge.edges)
                    errors += (_located(run, e, reply.errors, edge) for e, edge in added)
            except ModelError as error:
                problem = error
                if isinstance(error, FATAL):
                    break
        return JudgeResult(self._verdict(runs, errors) if runs else None, problem)

    def _call(self, messages: Messages) -> Completion:
        completion = self._model(messages)
        self.usage += completion.usage
        return completion

    def _verdict(self, runs: list[JudgeRunVerdict], errors: list[JudgedError]) -> JudgeVerdict:
        return JudgeVerdict(
            trace_id=self._trace_id,
            root_cause_span_id=next((run.root_cause_span_id for run in runs if run.failed), None),
            errors=list({(error.span_id, error.category): error for error in errors}.values()),
            runs=runs,
            model=self._judge.name,
            strategy=self._judge.strategy,
            taxonomy=self._judge.taxonomy.name,
            input_tokens=self.usage.input_tokens,
            output_tokens=self.usage.output_tokens,
            key=self.key,
        )


def _run_verdict(run: Run, reply: VerdictReply) -> JudgeRunVerdict:
    cause = reply.root_cause
    return JudgeRunVerdict(
        span_id=run.steps[0].span_id,
        failed=reply.failed or run.success is False,
        root_cause_span_id=None if cause is None else run.steps[cause].span_id,
        reasoning=redact(reply.reasoning),
    )


def _located(
    run: Run, error: FoundError, found: Sequence[FoundError], edge: Edge | None = None
) -> JudgedError:
    source = error.caused_by
    is_caused = any(other.step == source and other.step < error.step for other in found)
    return JudgedError(
        span_id=run.steps[error.step].span_id,
        step=error.step,
        category=error.category,
        evidence=redact(error.evidence),
        confidence=round(error.confidence, 2),
        caused_by=run.steps[source].span_id if source is not None and is_caused else None,
        edge=edge.basis if edge else None,
    )
