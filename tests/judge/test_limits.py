"""The live judge's caps, cache and circuit breaker, on a clock that the test moves."""

import queue
import threading

import pytest

from otel_attribution._internal import redaction
from otel_attribution.judge.config import Judge
from otel_attribution.llm.errors import BudgetSpent, ModelError, ModelUnusable
from otel_attribution.processors import live_judge as live
from otel_attribution.schemas.settings import Settings
from tests.judge.scripts import Canned, analysis_of, chatter, error, verdict_json

REFUSED = "refused"


class Harness:
    def __init__(self, script, **settings):
        self.now = 0.0
        self.model = Canned(script)
        self.judge = live.LiveJudge(Judge("m"), self.model, Settings(**settings), lambda: self.now)

    def source(self, task):
        """Whose verdict a failed run with this task gets."""
        replies = queue.SimpleQueue()
        if not self.judge.submit(analysis_of(chatter(3, 3, task)), replies.put):
            return REFUSED
        return "judge" if replies.get(timeout=30) else "model"


@pytest.fixture
def start(request):
    def make(script=lambda body: verdict_json(error(1)), **settings):
        harness = Harness(script, **settings)
        request.addfinalizer(lambda: harness.judge.close(0))
        return harness

    return make


def test_the_rate_is_capped_by_the_minute(start):
    harness = start(judge_traces_per_minute=2)
    assert list(map(harness.source, "abc")) == ["judge", "judge", REFUSED]
    harness.now += 61
    assert harness.source("d") == "judge"


def test_the_queue_is_bounded(start):
    answer = threading.Event()
    harness = start(lambda body: answer.wait() and verdict_json(), judge_traces_per_minute=1000)
    analysis = analysis_of(chatter(3, 3))
    accepted = [harness.judge.submit(analysis, lambda _: None) for _ in range(live.MAX_QUEUED + 5)]
    answer.set()
    assert sum(accepted) == live.MAX_QUEUED


def test_no_further_call_is_made_after_closing(start):
    harness = start(lambda body: harness.judge.close(0) or "Prose, which would be corrected.")
    assert (harness.source("a"), len(harness.model.bodies)) == ("model", 1)


def test_a_repeated_failure_is_paid_for_once(start):
    harness = start()
    assert list(map(harness.source, "aab")) == ["judge"] * 3
    assert len(harness.model.bodies) == 2


def test_the_breaker_opens_pauses_longer_and_closes(start):
    harness = start([ModelError("down")] * 4 + [verdict_json(error(1))] * 2)
    assert list(map(harness.source, "abcd")) == ["model"] * 3 + [REFUSED]
    harness.now += live.FIRST_PAUSE_SECONDS
    assert harness.source("e") == "model"
    harness.now += live.FIRST_PAUSE_SECONDS
    assert harness.source("f") == REFUSED
    harness.now += live.FIRST_PAUSE_SECONDS
    assert list(map(harness.source, "gh")) == ["judge"] * 2


def test_a_wrong_key_opens_the_breaker_at_once_and_logs_no_reply(start, caplog):
    harness = start([ModelUnusable("check its name and key", "you sent: my prompt")])
    assert list(map(harness.source, "ab")) == ["model", REFUSED]
    assert "check its name and key" in caplog.text
    assert "my prompt" not in caplog.text


def test_a_spent_budget_pauses_until_the_next_day(start):
    harness = start([BudgetSpent("spent"), verdict_json(error(1))], judge_dollars_per_day=2)
    spent = harness.model.budget
    assert harness.source("a") == "model"
    harness.now += live.DAY_SECONDS - 1
    assert harness.source("b") == REFUSED
    harness.now += 1
    assert harness.source("c") == "judge"
    assert (harness.model.budget is not spent, harness.model.budget.max_dollars) == (True, 2)


def test_a_failed_redaction_makes_no_call_and_logs_no_text(start, monkeypatch, caplog):
    monkeypatch.setattr(redaction, "redact_together", lambda texts, known: int(texts[0]))
    harness = start()
    assert (harness.source("my password"), harness.model.bodies) == ("model", [])
    assert "ValueError" in caplog.text
    assert "my password" not in caplog.text
