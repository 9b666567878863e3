"""Observers and the reviewer."""

import queue
import threading

import pytest

from otel_attribution import record_outcome
from otel_attribution.schemas import attributes as names
from tests.processor.harness import HOLD, WAIT, Core, blame
from tests.support.spans import agent, outcome, tool


def blame_last_step(analysis):
    return blame(analysis.trace, lambda run: run.steps[-1], source="judge")


@pytest.fixture
def case():
    """A failed run that is under review. Its first step ended 15 s before the others."""
    core = Core()
    core.reviewing = True
    top = agent("a", events=[outcome(False)])
    first, last = tool(top, "first"), tool(top, "last")
    core.start(top)
    core.play(first)
    core.wait(15)
    core.play(last)
    core.end(top)
    core.wait(1)
    ((ticket, analysis),) = core.offers.items()
    return core, top, first, last, lambda given=blame_last_step: core.reply(ticket, given(analysis))


def test_healthy_trace_is_never_offered():
    core = Core()
    core.reviewing = True
    core.play(agent("a"))
    core.wait(1)
    assert (len(core.sent), core.offers) == (1, {})


def test_timely_review_is_on_the_spans_themselves(case):
    core, top, _, last, reply = case
    assert not core.sent
    reply()
    assert core.added(top)[names.SOURCE] == "judge"
    assert core.added(last)[names.ROLE] == "root_cause"
    assert [analysis.report.runs[0].source for analysis in core.observed] == ["judge"]
    assert (core.late, core.size_bytes) == ([], 0)


def test_each_span_waits_for_the_review_only_as_long_as_it_may(case):
    core, top, first, _, reply = case
    core.wait(10)
    assert [arrival.raw for arrival, *_ in core.sent] == [first]
    reply()
    assert core.added(top)[names.SOURCE] == "judge"


def test_late_review_is_a_new_span_under_the_blamed_one(case):
    core, top, _, last, reply = case
    core.wait(HOLD)
    assert core.added(top)[names.SOURCE] == "model"
    reply()
    reply()
    ((parent_id, late),) = core.late
    assert (parent_id, late[names.SOURCE]) == (last.span_id, "judge")
    assert (len(core.sent), len(core.observed)) == (3, 1)


@pytest.mark.parametrize("verdict", [None, "not an analysis"])
def test_review_without_a_verdict_keeps_the_models(case, verdict):
    core, top, first, _, reply = case
    reply(lambda analysis: verdict)
    assert core.added(top)[names.ROOT_CAUSE_SPAN_ID] == first.span_id
    assert not core.late


def test_review_that_never_ends_is_forgotten(case):
    core, *_ = case
    core.wait(3600)
    assert (len(core.sent), len(core.observed), core.size_bytes) == (3, 1, 0)


class Reviewer:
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


def test_flush_gives_the_reviewer_some_of_its_time(make_wired_app, backend):
    reviewer = Reviewer()
    app = make_wired_app(reviewer=reviewer)
    threading.Thread(target=reviewer.answer).start()
    fail(app)
    assert app.processor.force_flush()
    assert backend.named("agent").attributes[names.SOURCE] == "judge"


def test_flush_outlives_a_silent_reviewer_whose_verdict_then_goes_out_late(make_wired_app, backend):
    reviewer = Reviewer()
    app = make_wired_app(reviewer=reviewer)
    fail(app)
    assert app.processor.force_flush(5000)
    reviewer.answer()
    backend.wait_for(4)
    late, blamed = backend.named(names.LATE_SPAN_NAME), backend.named("last")
    assert late.parent.span_id == blamed.context.span_id
    assert (late.context.trace_id, late.resource) == (blamed.context.trace_id, blamed.resource)
    assert late.attributes[names.SOURCE] == "judge"


def test_shutdown_offers_the_last_traces_and_then_closes_the_reviewer(make_wired_app, backend):
    reviewer = Reviewer()
    app = make_wired_app(reviewer=reviewer)
    fail(app)
    assert app.processor.shutdown(20_000)
    assert 0 < reviewer.closed_with <= 10
    assert backend.named("agent").attributes[names.SOURCE] == "judge"


def test_reviewer_that_raises_costs_nothing(make_wired_app, backend, meters):
    reviewer = Reviewer()
    reviewer.submit = reviewer.close = lambda *_: 1 / 0
    app = make_wired_app(reviewer=reviewer)
    fail(app)
    assert app.processor.shutdown()
    assert backend.named("agent").attributes[names.TRACE_ANOMALOUS]
    assert meters.totals("errors", "stage") == {"review": 2}


def test_observers_see_each_trace_once_off_the_apps_thread_though_one_raises(make_wired_app):
    seen = []

    def note(analysis):
        seen.append((analysis.trace.runs[0].steps[0].agent, threading.current_thread()))

    app = make_wired_app(observers=[lambda analysis: 1 / 0, note])
    for name in "ab":
        app.run(name)
        assert app.processor.force_flush()
    assert [name for name, _ in seen] == ["a", "b"]
    assert threading.current_thread() not in [thread for _, thread in seen]


def test_hung_observer_holds_up_no_span(make_wired_app, backend):
    released = threading.Event()
    app = make_wired_app(observers=[lambda analysis: released.wait()])
    for count in (3, 6):
        app.run()
        assert not app.processor.force_flush(50)
        backend.wait_for(count)
    released.set()
