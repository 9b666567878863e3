"""The judge in a running app. Whenever it cannot help, the model's verdict is exported."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import NamedTuple, Self

from opentelemetry.metrics import MeterProvider, get_meter

from otel_attribution._internal.gil import pace
from otel_attribution._internal.pool import Pool
from otel_attribution.exporters.health import LOG_INTERVAL_SECONDS
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.judge.config import Judge, edges_in
from otel_attribution.judge.merge import apply_verdict
from otel_attribution.judge.task import JudgeTask
from otel_attribution.llm.breaker import CircuitBreaker
from otel_attribution.llm.budget import Budget
from otel_attribution.llm.cache import ReplyStore
from otel_attribution.llm.chat import Completion, Messages, fingerprint
from otel_attribution.llm.client import LiteLLM
from otel_attribution.llm.errors import BudgetSpent, ModelError
from otel_attribution.schemas.graph import ErrorGraph
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.settings import Settings

THREADS = 2
MAX_QUEUED = 16
_MAX_FAILURES = 3
FIRST_PAUSE_SECONDS = 60.0
DAY_SECONDS = 86_400.0
_MAX_PAUSE_SECONDS = 900.0
_CACHED_REPLIES = 256

_logger = logging.getLogger("otel_attribution")

Done = Callable[[Analysis | None], None]


class _Job(NamedTuple):
    analysis: Analysis
    done: Done
    deadline: float


class LiveJudge:
    """An `AsyncJudge`. Its queue, caps and cache belong to one process."""

    def __init__(
        self,
        judge: Judge,
        model: LiteLLM,
        settings: Settings,
        clock: Callable[[], float] = time.monotonic,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        meter = get_meter("otel_attribution", meter_provider=meter_provider)
        self._cost_counter = meter.create_counter(
            "attribution.judge.cost", "USD", "What the judge's calls cost, at list prices."
        )
        self._token_counter = meter.create_counter(
            "attribution.judge.tokens", "{token}", "Tokens of the judge's calls, by type."
        )
        self._judge = judge
        self._model = model
        self._settings = settings
        self._clock = clock
        self._replies = ReplyStore(max_size=_CACHED_REPLIES)
        self._breaker = CircuitBreaker(
            _MAX_FAILURES, FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS, clock
        )
        self._pool = Pool(THREADS, "judge")
        self._lock = threading.Lock()  # Guards all below.
        self._pending: list[Future[None]] = []
        self._accepted_at: deque[float] = deque(maxlen=settings.judge_traces_per_minute)
        self._logged_at = -math.inf
        self._is_closed = self._is_abandoned = False
        self._begin_day()

    @classmethod
    def of(
        cls,
        name: str,
        settings: Settings,
        graph: ErrorGraph,
        meter_provider: MeterProvider | None = None,
    ) -> Self:
        """Imports litellm now: later, it would stall the app in mid-request or fail at its exit."""
        judge = Judge(name, edges=edges_in(graph, load_taxonomy()))
        return cls(judge, LiteLLM(name), settings, meter_provider=meter_provider)

    def submit(self, analysis: Analysis, done: Done) -> bool:
        now, recent = self._clock(), self._accepted_at
        with self._lock:
            if self._is_closed or self._breaker.is_open or not self._judge.wants(analysis):
                return False
            self._pending = [future for future in self._pending if not future.done()]
            is_over_rate = len(recent) == recent.maxlen and now - recent[0] < 60
            if is_accepted := not is_over_rate and len(self._pending) < MAX_QUEUED:
                recent.append(now)
                job = _Job(analysis, done, now + self._settings.judge_timeout_seconds)
                self._pending.append(self._pool.submit(self._serve, job))
        if not is_accepted:
            self._log("more are flagged than judge_traces_per_minute or its queue allows")
        return is_accepted

    def close(self, timeout_seconds: float) -> None:
        with self._lock:
            self._is_closed = True
        wait(self._pending, timeout_seconds)
        self._is_abandoned = True
        self._pool.close()

    def _serve(self, job: _Job) -> None:
        pace(lambda: False)
        judged = None
        try:
            if not self._breaker.is_open and self._seconds_left(job) > 0:
                judged = self._run(job)
        except Exception as error:  # Its message may quote what could not be redacted.
            self._log(f"{type(error).__name__} in the judge; please report this as a bug")
        job.done(judged)

    def _run(self, job: _Job) -> Analysis | None:
        with self._lock:
            if self._clock() >= self._day_ends:
                self._begin_day()
        fresh: dict[str, Completion] = {}  # Cached only if they lead to a whole verdict.
        task = JudgeTask(self._judge, job.analysis, partial(self._call, job, fresh))
        result = task.run()
        self._cost_counter.add(task.usage.dollars)
        self._token_counter.add(task.usage.input_tokens, {"type": "input"})
        self._token_counter.add(task.usage.output_tokens, {"type": "output"})
        if self._is_abandoned:
            return None
        if result.problem:
            self._failed(result.problem)
        elif fresh:  # A verdict from the cache says nothing of the provider's health.
            self._breaker.record(None)
            for key, reply in fresh.items():
                self._replies.add(key, reply)
        quote = self._settings.judge_quotes
        return apply_verdict(job.analysis, result.verdict, quote) if result.verdict else None

    def _call(self, job: _Job, fresh: dict[str, Completion], messages: Messages) -> Completion:
        key = fingerprint(messages)
        if reply := self._replies.get(key):
            return Completion(reply.text)
        if (seconds := self._seconds_left(job)) <= 0:
            raise ModelError("the judge ran out of time; raise judge_timeout_seconds")
        fresh[key] = self._model(messages, seconds)
        return fresh[key]

    def _seconds_left(self, job: _Job) -> float:
        """Zero after `close`, when nothing would use a second stage or a corrected reply."""
        return 0.0 if self._is_abandoned else job.deadline - self._clock()

    def _begin_day(self) -> None:
        self._model.budget = Budget(self._settings.judge_dollars_per_day)
        self._day_ends = self._clock() + DAY_SECONDS

    def _failed(self, problem: ModelError) -> None:
        if isinstance(problem, BudgetSpent):
            self._breaker.record(None)
            self._breaker.open_until(self._day_ends)
        else:  # An unusable reply counts too: a model that gives only those wastes the budget.
            self._breaker.record_failure(problem)
        self._log(problem.summary, at_once=isinstance(problem, BudgetSpent))

    def _log(self, reason: str, at_once: bool = False) -> None:
        if at_once or self._clock() >= self._logged_at + LOG_INTERVAL_SECONDS:
            self._logged_at = self._clock()
            _logger.warning("otel-attribution: traces go out without a judge's verdict: %s", reason)
