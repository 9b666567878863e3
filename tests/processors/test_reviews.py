"""Flagged traces that wait for a judge."""

import queue
import threading

import pytest

from otel_attribution import record_outcome
from otel_attribution.schemas import attributes as names
from tests.processors.harness import HOLD, WAIT, FakeHost, Stall, blame
from tests.support.spans import agent, outcome, tool


def blame_last_step(analysis):
    return blame(analysis.trace, lambda run: run.steps[-1], source="judge")


@pytest.fixture
def case():
    """A failed run that is under review. Its first step ended 15 s before the others."""
    host = FakeHost()
    host.reviewing = True
    run_root = agent("a", events=[outcome(False)])
    first, last = tool(run_root, "first"), tool(run_root, "last")
    host.start(run_root)
    host.play(first)
    host.wait(15)
    host.play(last)
    host.end(run_root)
    host.wait(1)
    ((ticket, analysis),) = host.offers.items()
    return (
        host,
        run_root,
        first,
        last,
        lambda given=blame_last_step: host.reply(ticket, given(analysis)),
    )


def test_healthy_trace_is_never_offered():
    host = FakeHost()
    host.reviewing = True
    host.play(agent("a"))
    host.wait(1)
    assert (len(host.sent), host.offers) == (1, {})


def test_timely_review_is_on_the_spans_themselves(case):
    host, run_root, _, last, reply = case
    assert not host.sent
    reply()
    assert host.added(run_root)[names.SOURCE] == "judge"
    assert host.added(last)[names.ROLE] == "root_cause"
    assert [analysis.report.runs[0].source for analysis in host.observed] == ["judge"]
    assert (host.late, host.size_bytes) == ([], 0)


def test_each_span_waits_for_the_review_only_as_long_as_it_may(case):
    host, run_root, first, _, reply = case
    host.wait(10)
    assert [ended.raw for ended, *_ in host.sent] == [first]
    reply()
    assert host.added(run_root)[names.SOURCE] == "judge"


def test_late_review_is_a_new_span_under_the_blamed_one(case):
    host, run_root, _, last, reply = case
    host.wait(HOLD)
    assert host.added(run_root)[names.SOURCE] == "model"
    reply()
    reply()
    ((parent_id, late),) = host.late
    assert (parent_id, late[names.SOURCE]) == (last.span_id, "judge")
    assert (len(host.sent), len(host.observed)) == (3, 1)


@pytest.mark.parametrize("verdict", [None, "not an analysis"])
def test_review_without_a_verdict_keeps_the_models(case, verdict):
    host, run_root, first, _, reply = case
    reply(lambda analysis: verdict)
    assert host.added(run_root)[names.ROOT_CAUSE_SPAN_ID] == first.span_id
    assert not host.late


def test_review_that_never_ends_is_forgotten(case):
    host, *_ = case
    host.wait(3600)
    assert (len(host.sent), len(host.observed), host.size_bytes) == (3, 1, 0)


class Judge:
    def __init__(self):
        self.cases = queue.Queue()
        self.closed_with = None

    def submit(self, analysis, done):
        self.cases.put((analysis, done))
        return True

    def answer(self):
        analysis, done = self.cases.get(timeout=WAIT)
        done(blame_last_step(analysis))

    def close(self, timeout_seconds):
        self.closed_with = timeout_seconds
        while not self.cases.empty():
            self.answer()


def fail(app):
    with app.agent():
        app.tool("first")
        app.tool("last")
        record_outcome(False)


def test_flush_gives_the_judge_some_of_its_time(make_pipeline_app, backend):
    judge = Judge()
    app = make_pipeline_app(judge=judge)
    threading.Thread(target=judge.answer).start()
    fail(app)
    assert app.processor.force_flush()
    assert backend.named("agent").attributes[names.SOURCE] == "judge"


def test_flush_outlives_a_silent_judge_whose_verdict_then_is_exported_late(
    make_pipeline_app, backend
):
    judge, clock = Judge(), Stall()
    accept = judge.submit
    judge.submit = lambda *case: clock.end(WAIT) or accept(*case)  # Half the flush's time.
    app = make_pipeline_app(judge=judge, clock=clock, settings={"max_hold_seconds": 600})
    fail(app)
    assert app.processor.force_flush(WAIT * 2000)
    judge.answer()
    backend.wait_for(4)
    late, blamed = backend.named(names.LATE_SPAN_NAME), backend.named("last")
    assert late.parent.span_id == blamed.context.span_id
    assert (late.context.trace_id, late.resource) == (blamed.context.trace_id, blamed.resource)
    assert late.attributes[names.SOURCE] == "judge"


def test_shutdown_offers_the_last_traces_and_then_closes_the_judge(make_pipeline_app, backend):
    judge = Judge()
    app = make_pipeline_app(judge=judge)
    fail(app)
    assert app.processor.shutdown(20_000)
    assert 0 < judge.closed_with <= 10
    assert backend.named("agent").attributes[names.SOURCE] == "judge"


def test_judge_that_raises_costs_nothing(make_pipeline_app, backend, meters):
    judge = Judge()
    judge.submit = judge.close = lambda *_: 1 / 0
    app = make_pipeline_app(judge=judge)
    fail(app)
    assert app.processor.shutdown()
    assert backend.named("agent").attributes[names.TRACE_ANOMALOUS]
    assert meters.totals("errors", "stage") == {"review": 2}
