"""The judge in a running app. Whenever it cannot help, the model's verdict goes out instead."""

import logging
import math
import queue
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol, Self

from opentelemetry.metrics import MeterProvider, get_meter

from otel_attribution._internal.gil import pace
from otel_attribution.exporters.health import LOG_INTERVAL_SECONDS
from otel_attribution.judge.config import Judge, edges_in
from otel_attribution.judge.task import JudgeTask
from otel_attribution.judge.verdicts import apply_verdict
from otel_attribution.llm.budget import Budget
from otel_attribution.llm.chat import Completion, Messages, Usage, fingerprint
from otel_attribution.llm.client import LiteLLM
from otel_attribution.llm.errors import BudgetSpent, ModelError, ModelUnusable
from otel_attribution.processors.byte_queue import start_thread
from otel_attribution.schemas.graph import ErrorGraph
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.settings import Settings
from otel_attribution.schemas.taxonomy import load_taxonomy

THREADS = 2
MAX_QUEUED = 16
FAILURES_TO_OPEN = 3
FIRST_REST_SECONDS = 60.0
DAY_SECONDS = 86_400.0
_LONGEST_REST_SECONDS = 900.0
_CACHED_REPLIES = 256

_logger = logging.getLogger("otel_attribution")

Done = Callable[[Analysis | None], None]


class TimedModel(Protocol):
    budget: Budget

    def complete(self, messages: Messages, timeout_seconds: float | None = None) -> Completion: ...


class _Job(NamedTuple):
    analysis: Analysis
    done: Done
    deadline: float


class LiveJudge:
    """A `Reviewer`. Its queue, caps and cache belong to one process."""

    def __init__(
        self,
        judge: Judge,
        model: TimedModel,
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
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._changed = threading.Condition()  # Guards all below.
        self._unfinished = 0
        self._accepted_at: deque[float] = deque(maxlen=settings.judge_traces_per_minute)
        self._replies: OrderedDict[str, Completion] = OrderedDict()
        self._failures = 0
        self._rest_until = self._logged_at = -math.inf
        self._is_closed = self._is_abandoned = False
        self._begin_day()
        for _ in range(THREADS):
            start_thread("judge", self._serve)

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
        with self._changed:
            if self._is_closed or now < self._rest_until or not self._judge.wants(analysis):
                return False
            is_over_rate = len(recent) == recent.maxlen and now - recent[0] < 60
            if is_accepted := not is_over_rate and self._unfinished < MAX_QUEUED:
                recent.append(now)
                self._unfinished += 1
                self._jobs.put(_Job(analysis, done, now + self._settings.judge_timeout_seconds))
        if not is_accepted:
            self._log("more are flagged than judge_traces_per_minute or its queue allows")
        return is_accepted

    def close(self, timeout_seconds: float) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._unfinished, timeout_seconds)
            self._is_abandoned = True
        for _ in range(THREADS):
            self._jobs.put(None)

    def _serve(self) -> None:
        pace(lambda: False)
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        if (job := self._jobs.get()) is None:
            return False
        reviewed = None
        try:
            if self._rest_until <= self._clock() and self._seconds_left(job) > 0:
                reviewed = self._review(job)
        except Exception as error:  # Its message may quote what could not be redacted.
            self._log(f"{type(error).__name__} in the judge; please report this as a bug")
        job.done(reviewed)
        with self._changed:
            self._unfinished -= 1
            self._changed.notify_all()
        return True

    def _review(self, job: _Job) -> Analysis | None:
        with self._changed:
            if self._clock() >= self._day_ends:
                self._begin_day()
        calls = _Calls(self._model, self._replies.get, partial(self._seconds_left, job))
        outcome = JudgeTask(self._judge, job.analysis, calls).run()
        self._record(sum((reply.usage for reply in calls.replies.values()), Usage()))
        if self._is_abandoned:
            return None
        if outcome.problem:
            self._failed(outcome.problem)
        else:
            self._succeeded(calls)
        quote = self._settings.judge_quotes
        return apply_verdict(job.analysis, outcome.verdict, quote) if outcome.verdict else None

    def _seconds_left(self, job: _Job) -> float:
        """Zero after `close`, when nobody would hear a second stage or a corrected reply."""
        return 0.0 if self._is_abandoned else job.deadline - self._clock()

    def _record(self, usage: Usage) -> None:
        self._cost_counter.add(usage.dollars)
        self._token_counter.add(usage.input_tokens, {"type": "input"})
        self._token_counter.add(usage.output_tokens, {"type": "output"})

    def _begin_day(self) -> None:
        self._model.budget = Budget(self._settings.judge_dollars_per_day)
        self._day_ends = self._clock() + DAY_SECONDS

    def _succeeded(self, calls: "_Calls") -> None:
        with self._changed:
            if calls.replies:  # A verdict from the cache says nothing of the provider's health.
                self._failures = 0
            self._replies.update(calls.replies)
            while len(self._replies) > _CACHED_REPLIES:
                self._replies.popitem(last=False)

    def _failed(self, problem: ModelError) -> None:
        """The circuit breaker. After a rest, one more failure begins a rest twice as long."""
        with self._changed:
            least = FAILURES_TO_OPEN if isinstance(problem, ModelUnusable) else 0
            self._failures = max(self._failures + 1, least)
            if isinstance(problem, BudgetSpent):
                self._failures, self._rest_until = 0, max(self._rest_until, self._day_ends)
            elif (extra := self._failures - FAILURES_TO_OPEN) >= 0:
                seconds = min(FIRST_REST_SECONDS * 2 ** min(extra, 10), _LONGEST_REST_SECONDS)
                self._rest_until = max(self._rest_until, self._clock() + seconds)
        # The part in brackets is the provider's, and may quote the prompt.
        self._log(str(problem).partition(" (")[0], at_once=isinstance(problem, BudgetSpent))

    def _log(self, reason: str, at_once: bool = False) -> None:
        if at_once or self._clock() >= self._logged_at + LOG_INTERVAL_SECONDS:
            self._logged_at = self._clock()
            _logger.warning("otel-attribution: traces go out without a judge's verdict: %s", reason)


class _Calls:
    """One trace's calls: from the cache if it has them, and otherwise within the deadline."""

    def __init__(
        self,
        model: TimedModel,
        cached: Callable[[str], Completion | None],
        seconds_left: Callable[[], float],
    ) -> None:
        self._model = model
        self._cached = cached
        self._seconds_left = seconds_left
        self.replies: dict[str, Completion] = {}

    def complete(self, messages: Messages) -> Completion:
        key = fingerprint(messages)
        if reply := self._cached(key):
            return Completion(reply.text)
        if (seconds := self._seconds_left()) <= 0:
            raise ModelError("the judge ran out of time; raise judge_timeout_seconds")
        reply = self.replies[key] = self._model.complete(messages, seconds)
        return reply
