"""From an analysis to a judge's verdict. Live, offline and batch mode all come through here."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from otel_attribution._internal.redaction import redact
from otel_attribution.error_graph import inference_edges
from otel_attribution.judge import prompts
from otel_attribution.judge.excerpt import Excerpt
from otel_attribution.judge.redacted_run import system_prompts
from otel_attribution.judge.replies import Finding, FoundError
from otel_attribution.judge.strategies import STRATEGIES, JudgeSession, second_stage
from otel_attribution.judge.verdicts import JudgeRunVerdict, JudgeVerdict
from otel_attribution.llm.client import (
    BudgetSpent,
    ChatModel,
    Completion,
    Messages,
    ModelError,
    ModelUnusable,
    Usage,
    estimate_tokens,
)
from otel_attribution.schemas.graph import Edge, ErrorGraph
from otel_attribution.schemas.report import Analysis, JudgedError
from otel_attribution.schemas.steps import Run
from otel_attribution.schemas.taxonomy import Taxonomy, load_taxonomy
from otel_attribution.scoring.parsed_run import is_call

DISTILLED_TOKENS = 3800
# Added for the agents' own system prompts, which hold the rules that they may have broken.
INSTRUCTION_TOKENS = 2000
# Added for tool results. Prose survives a cut; a record that a step may have misread does not.
RESULT_TOKENS = 4000
FULL_LOG_TOKENS = 100_000
_MAX_EDGES = 40


@dataclass(frozen=True, slots=True)
class Judge:
    """How to judge. It holds no model and no state, so threads may share it."""

    name: str
    strategy: str = "edge"
    guidance: str = "two-stage"  # Or "static" or "none": how `edges` are used.
    edges: Sequence[Edge] = ()  # Heaviest first, in the taxonomy's spelling.
    taxonomy: Taxonomy = field(default_factory=load_taxonomy)
    distill: bool = True
    max_tokens: int | None = None  # For one prompt.
    every_run: bool = False

    def wants(self, analysis: Analysis) -> bool:
        return any(self.every_run or run.anomalous for run in analysis.report.runs)

    def budget(self, run: Run) -> int:
        if self.max_tokens or not self.distill:
            return self.max_tokens or FULL_LOG_TOKENS
        instructions = sum(map(estimate_tokens, system_prompts(run.steps)))
        results = sum(estimate_tokens(step.output or "") for step in run.steps if is_call(step))
        extra = min(instructions, INSTRUCTION_TOKENS) + min(results, RESULT_TOKENS)
        return DISTILLED_TOKENS + extra


def edges_in(graph: ErrorGraph, taxonomy: Taxonomy) -> list[Edge]:
    """The inference edges whose ends are both categories of `taxonomy`, in its spelling."""
    return [
        edge.model_copy(update={"source": source, "target": target})
        for edge in inference_edges(graph)
        if (source := taxonomy.find(edge.source)) and (target := taxonomy.find(edge.target))
    ]


@dataclass(slots=True)
class JudgeResult:
    verdict: JudgeVerdict | None  # None leaves the model's verdict as it is.
    problem: ModelError | None = None  # With a verdict: a stage or a run is missing from it.


class Review:
    """One trace's hearings. Making one redacts the text, and raises if that fails."""

    def __init__(self, judge: Judge, analysis: Analysis, model: ChatModel) -> None:
        self._judge = judge
        self._trace_id = analysis.trace.trace_id
        self._model = _Metered(model)
        edges = judge.edges[:_MAX_EDGES] if judge.guidance != "none" else ()
        system = prompts.system(judge.taxonomy, edges)
        reports = {step.span_id: step for step in analysis.report.steps}
        pairs = zip(analysis.report.runs, analysis.trace.runs, strict=True)
        self.hearings = []
        for report, run in sorted(pairs, key=lambda pair: (not pair[0].anomalous, -pair[0].score)):
            if report.anomalous or judge.every_run:
                budget = judge.budget(run)
                excerpt = Excerpt(run, reports, judge.distill, budget - estimate_tokens(system))
                self.hearings.append(
                    JudgeSession(self._model, excerpt, system, judge.taxonomy, budget)
                )
        asked = [hearing.messages("") for hearing in self.hearings]
        self.key = fingerprint([judge.name, judge.strategy, judge.guidance, asked])

    def conduct(self) -> JudgeResult:
        runs: list[JudgeRunVerdict] = []
        errors: list[JudgedError] = []
        problem: ModelError | None = None
        for hearing in self.hearings:
            run = hearing.excerpt.run
            try:
                finding = STRATEGIES[self._judge.strategy](hearing)
                runs.append(_run_verdict(run, finding))
                errors += (_located(run, error, finding.errors) for error in finding.errors)
                if self._judge.guidance == "two-stage":
                    added = second_stage(hearing, finding.errors, self._judge.edges)
                    errors += (_located(run, e, finding.errors, edge) for e, edge in added)
            except ModelError as error:
                problem = error
                if isinstance(error, BudgetSpent | ModelUnusable):
                    break
        return JudgeResult(self._verdict(runs, errors) if runs else None, problem)

    def _verdict(self, runs: list[JudgeRunVerdict], errors: list[JudgedError]) -> JudgeVerdict:
        return JudgeVerdict(
            trace_id=self._trace_id,
            root_cause_span_id=next((run.root_cause_span_id for run in runs if run.failed), None),
            errors=list({(error.span_id, error.category): error for error in errors}.values()),
            runs=runs,
            model=self._judge.name,
            strategy=self._judge.strategy,
            taxonomy=self._judge.taxonomy.name,
            input_tokens=self._model.usage.input_tokens,
            output_tokens=self._model.usage.output_tokens,
            key=self.key,
        )


class _Metered:
    def __init__(self, model: ChatModel) -> None:
        self._model = model
        self.usage = Usage()

    def complete(self, messages: Messages) -> Completion:
        completion = self._model.complete(messages)
        self.usage += completion.usage
        return completion


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _run_verdict(run: Run, finding: Finding) -> JudgeRunVerdict:
    cause = finding.root_cause
    return JudgeRunVerdict(
        span_id=run.steps[0].span_id,
        failed=finding.failed or run.success is False,
        root_cause_span_id=None if cause is None else run.steps[cause].span_id,
        reasoning=redact(finding.reasoning),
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
