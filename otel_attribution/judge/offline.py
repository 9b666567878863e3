"""Judging traces from files: several at once, in order, without paying twice for one."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence

from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.judge.config import Judge
from otel_attribution.judge.task import JudgeTask
from otel_attribution.judge.verdict_file import VerdictFile
from otel_attribution.judge.verdicts import JudgeVerdict
from otel_attribution.llm.chat import ChatModel
from otel_attribution.llm.errors import (
    BudgetSpent,
    ContextOverflow,
    InvalidReply,
    ModelError,
    ModelUnusable,
    Unanswered,
)
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import Trace

# Scoring keeps 4,000 characters of a text. A judge can use more, such as all of a long policy.
JUDGE_TEXT_LIMIT = 32_000
_MAX_FAILURES_IN_A_ROW = 8


class OfflineJudge:
    """`tally` counts traces as "judged", "saved" (earlier), "begun", "waiting" or "failed"."""

    def __init__(
        self,
        model_for: Callable[[str], ChatModel],
        saved: VerdictFile | None,
        warn: Callable[[str], None],
    ) -> None:
        self._model_for = model_for
        self._saved = saved
        self._warn = warn
        self._lock = threading.Lock()  # Guards all below.
        self.tally: Counter[str] = Counter()
        self._failures = 0
        self._is_stopped = False

    def verdict(self, judge: Judge, analysis: Analysis, save: bool = True) -> JudgeVerdict | None:
        """None if the model's verdict stands. Threads may call this at once."""
        trace_id = analysis.trace.trace_id
        try:
            review = JudgeTask(judge, analysis, self._model_for(trace_id))
        except Exception as error:  # Its message may quote what could not be redacted.
            said = str(error) if isinstance(error, ModelError) else type(error).__name__
            self._note(trace_id, InvalidReply(f"no prompt could be made: {said}"), None)
            return None
        if self._saved and (verdict := self._saved.get(trace_id, review.key)):
            self._count("saved")
            return verdict
        if self._is_stopped:
            self._count("failed")
            return None
        outcome = review.run()
        is_final = outcome.problem is None or isinstance(outcome.problem, InvalidReply)
        if self._saved and save and outcome.verdict and is_final:
            self._saved.add(outcome.verdict)
        self._note(trace_id, outcome.problem, outcome.verdict)
        return outcome.verdict

    def _note(
        self, trace_id: str, problem: ModelError | None, verdict: JudgeVerdict | None
    ) -> None:
        if isinstance(problem, Unanswered):
            self._count("begun" if verdict else "waiting")
            return
        self._count("judged" if verdict else "failed")
        with self._lock:
            answered = problem is None or isinstance(problem, InvalidReply | ContextOverflow)
            self._failures = 0 if answered else self._failures + 1
            if problem is None or self._is_stopped:
                return
            is_fatal = isinstance(problem, BudgetSpent | ModelUnusable)
            self._is_stopped = is_fatal or self._failures >= _MAX_FAILURES_IN_A_ROW
            lost = "is judged only in part" if verdict else "is not judged"
            where = "judging has stopped" if self._is_stopped else f"trace {trace_id} {lost}"
            self._warn(f"{where}: {problem}")

    def _count(self, fate: str) -> None:
        with self._lock:
            self.tally[fate] += 1


def with_long_texts(analysis: Analysis, spans: Sequence[Span]) -> Analysis:
    """The same steps, read again with more of their text."""
    if not any(step.clipped or step.instructions for r in analysis.trace.runs for step in r.steps):
        return analysis
    trace = build_trace([parse_span(span, JUDGE_TEXT_LIMIT) for span in spans])
    return Analysis(trace, analysis.report) if _ids(trace) == _ids(analysis.trace) else analysis


def _ids(trace: Trace) -> list[list[str]]:
    return [[step.span_id for step in run.steps] for run in trace.runs]
