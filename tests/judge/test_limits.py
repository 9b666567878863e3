"""The live judge's caps, cache and circuit breaker, on a clock that the test moves."""

import queue
import threading

import pytest

from otel_attribution._internal import redaction
from otel_attribution.judge.review import Judge
from otel_attribution.llm.client import Budget, BudgetSpent, LiteLLM, ModelError, ModelUnusable
from otel_attribution.processors import live_judge as live
from otel_attribution.schemas.settings import Settings
from tests.judge.stories import MODEL, Canned, analysis_of, chatter, error, finding

REFUSED = "refused"


class Desk:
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
def open_desk(request):
    def make(script=lambda body: finding(error(1)), **settings):
        desk = Desk(script, **settings)
        request.addfinalizer(lambda: desk.judge.close(0))
        return desk

    return make


def test_the_rate_is_capped_by_the_minute(open_desk):
    desk = open_desk(judge_traces_per_minute=2)
    assert list(map(desk.source, "abc")) == ["judge", "judge", REFUSED]
    desk.now += 61
    assert desk.source("d") == "judge"


def test_the_queue_is_bounded(open_desk):
    answer = threading.Event()
    desk = open_desk(lambda body: answer.wait() and finding(), judge_traces_per_minute=1000)
    analysis = analysis_of(chatter(3, 3))
    accepted = [desk.judge.submit(analysis, lambda _: None) for _ in range(live.MAX_QUEUED + 5)]
    answer.set()
    assert sum(accepted) == live.MAX_QUEUED


def test_no_further_call_is_made_after_closing(open_desk):
    desk = open_desk(lambda body: desk.judge.close(0) or "Prose, which would be corrected.")
    assert (desk.source("a"), len(desk.model.bodies)) == ("model", 1)


def test_a_repeated_failure_is_paid_for_once(open_desk):
    desk = open_desk()
    assert list(map(desk.source, "aab")) == ["judge"] * 3
    assert len(desk.model.bodies) == 2


def test_the_breaker_opens_rests_longer_and_closes(open_desk):
    desk = open_desk([ModelError("down")] * 4 + [finding(error(1))] * 2)
    assert list(map(desk.source, "abcd")) == ["model"] * 3 + [REFUSED]
    desk.now += live.FIRST_REST_SECONDS
    assert desk.source("e") == "model"
    desk.now += live.FIRST_REST_SECONDS
    assert desk.source("f") == REFUSED
    desk.now += live.FIRST_REST_SECONDS
    assert list(map(desk.source, "gh")) == ["judge"] * 2


def test_a_wrong_key_opens_the_breaker_at_once_and_logs_no_reply(open_desk, caplog):
    desk = open_desk([ModelUnusable("check its name and key (you sent: my prompt)")])
    assert list(map(desk.source, "ab")) == ["model", REFUSED]
    assert "check its name and key" in caplog.text
    assert "my prompt" not in caplog.text


def test_a_spent_budget_rests_until_the_next_day(open_desk):
    desk = open_desk([BudgetSpent("spent"), finding(error(1))], judge_dollars_per_day=2)
    spent = desk.model.budget
    assert desk.source("a") == "model"
    desk.now += live.DAY_SECONDS - 1
    assert desk.source("b") == REFUSED
    desk.now += 1
    assert desk.source("c") == "judge"
    assert (desk.model.budget is not spent, desk.model.budget.max_dollars) == (True, 2)


def test_a_failed_redaction_makes_no_call_and_logs_no_text(open_desk, monkeypatch, caplog):
    monkeypatch.setattr(redaction, "redact_together", lambda texts: int(texts[0]))
    desk = open_desk()
    assert (desk.source("my password"), desk.model.bodies) == ("model", [])
    assert "ValueError" in caplog.text
    assert "my password" not in caplog.text


def test_no_call_is_made_that_could_pass_the_cap(serve):
    model = serve(["Hello."])
    with pytest.raises(BudgetSpent):
        LiteLLM(MODEL, Budget(0.01)).complete([{"role": "user", "content": "Hi."}])
    assert model.requests == []
