"""Judging traces from files: several at once, in order, without paying twice for one."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from otel_attribution._internal.errors import Warn
from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.judge.config import Judge
from otel_attribution.judge.merge import apply_verdict
from otel_attribution.judge.options import JudgeOptions
from otel_attribution.judge.task import JudgeTask
from otel_attribution.judge.verdicts import JudgeVerdict, OpenFile, VerdictFile
from otel_attribution.llm.batch import BatchFiles, RequestFiles
from otel_attribution.llm.breaker import CircuitBreaker
from otel_attribution.llm.budget import Budget
from otel_attribution.llm.client import LiteLLM
from otel_attribution.llm.errors import InvalidReply, ModelError, Unanswered
from otel_attribution.llm.runner import run_each
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import Trace

# Scoring keeps 4,000 characters of a text. A judge can use more, such as all of a long policy.
JUDGE_TEXT_LIMIT = 32_000
_MAX_FAILURES_IN_A_ROW = 8

Analyzed = tuple[list[Span], Analysis]


class OfflineJudge:
    """`counts` has the traces "judged", "saved" (earlier), "begun", "waiting" and "failed"."""

    def __init__(
        self, model: BatchFiles | LiteLLM, saved: VerdictFile | None, threads: int, warn: Warn
    ) -> None:
        self.model = model
        self.threads = threads
        self._saved = saved
        self._warn = warn
        self._breaker = CircuitBreaker(_MAX_FAILURES_IN_A_ROW)
        self._lock = threading.Lock()  # Guards `counts`, and lets only one thread report a stop.
        self.counts: Counter[str] = Counter()

    def apply(self, judge: Judge, analyses: Iterable[Analyzed]) -> Iterator[Analyzed]:
        """The same stream, with the judge's verdicts in its reports."""

        def work(pair: Analyzed) -> Analyzed:
            spans, analysis = pair
            if not judge.wants(analysis):
                return pair
            verdict = self.verdict(judge, with_long_texts(analysis, spans))
            return spans, apply_verdict(analysis, verdict, quote=True) if verdict else analysis

        return run_each(work, analyses, self.threads)

    def verdict(self, judge: Judge, analysis: Analysis, save: bool = True) -> JudgeVerdict | None:
        """None if the model's verdict stands. Threads may call this at once."""
        trace_id = analysis.trace.trace_id
        model = (
            partial(self.model.answer, trace_id)
            if isinstance(self.model, BatchFiles)
            else self.model
        )
        try:
            task = JudgeTask(judge, analysis, model)
        except Exception as error:  # Its message may quote what could not be redacted.
            reason = str(error) if isinstance(error, ModelError) else type(error).__name__
            self._record(trace_id, InvalidReply(f"no prompt could be made: {reason}"), None)
            return None
        saved = self._saved.get(trace_id, task.key) if self._saved else None
        if saved or self._breaker.is_open:
            with self._lock:
                self.counts["saved" if saved else "failed"] += 1
            return saved
        result = task.run()
        is_final = result.problem is None or isinstance(result.problem, InvalidReply)
        if self._saved and save and result.verdict and is_final:
            self._saved.add(result.verdict)
        self._record(trace_id, result.problem, result.verdict)
        return result.verdict

    def _record(
        self, trace_id: str, problem: ModelError | None, verdict: JudgeVerdict | None
    ) -> None:
        with self._lock:
            if isinstance(problem, Unanswered):
                self.counts["begun" if verdict else "waiting"] += 1
                return
            self.counts["judged" if verdict else "failed"] += 1
            if self._breaker.is_open:
                return
            self._breaker.record(problem)
            if self._breaker.opened_by:
                self._warn(f"judging has stopped: {problem}")
            elif problem:
                lost = "is judged only in part" if verdict else "is not judged"
                self._warn(f"trace {trace_id} {lost}: {problem}")


@contextmanager
def open_offline_judge(
    options: JudgeOptions, open_file: OpenFile, warn: Warn
) -> Iterator[OfflineJudge]:
    with ExitStack() as stack:
        saved = VerdictFile(options.verdicts, warn) if options.verdicts else None
        if saved:
            saved.rewrite(open_file)
            stack.callback(saved.rewrite, open_file)
        model: BatchFiles | LiteLLM
        if is_batch := bool(options.write_requests or options.read_replies):
            requests = None
            if path := options.write_requests:
                requests = RequestFiles(path, lambda each: stack.enter_context(open_file(each)))
            model = BatchFiles(options.judge, options.read_replies, requests, warn)
        else:
            budget = Budget(options.max_dollars)
            model = LiteLLM(options.judge, budget, timeout_seconds=options.call_timeout)
        yield OfflineJudge(model, saved, 1 if is_batch else options.concurrency, warn)


def with_long_texts(analysis: Analysis, spans: Sequence[Span]) -> Analysis:
    """The same steps, read again with more of their text."""
    if not any(step.clipped or step.instructions for r in analysis.trace.runs for step in r.steps):
        return analysis
    trace = build_trace([parse_span(span, JUDGE_TEXT_LIMIT) for span in spans])
    return Analysis(trace, analysis.report) if _ids(trace) == _ids(analysis.trace) else analysis


def _ids(trace: Trace) -> list[list[str]]:
    return [[step.span_id for step in run.steps] for run in trace.runs]
