"""Completion for a gateway or an exporter, which see spans only once they have ended."""

import pytest

from otel_attribution.processors.assembly.states import Source
from otel_attribution.schemas import attributes as names
from tests.processor.harness import HOLD, Core
from tests.support.spans import agent, outcome, span, tool

REMOTE = [{"parent_is_remote": True}, {"kind": 2}]


@pytest.fixture
def gateway():
    return Core(Source.GATEWAY)


@pytest.fixture
def core():
    return Core(Source.EXPORTER)


def test_trace_outlasts_a_senders_batch_delay(core):
    top = agent("a", events=[outcome(False)])
    step = tool(top, "t")
    core.end(top)
    core.wait(5.5)
    core.end(step)
    core.wait(7)
    assert core.added(top)[names.ROOT_CAUSE_SPAN_ID] == step.span_id
    assert core.added(top)[names.TRACE_STATUS] == "complete"


def test_trace_waits_for_every_parent_that_is_referred_to(core):
    top = agent("a")
    middle = span("retry", top)
    core.end(tool(middle, "t"), top)
    core.wait(10)
    assert not core.sent
    core.end(middle)
    core.wait(7)
    assert core.added(top)[names.TRACE_STATUS] == "complete"


@pytest.mark.parametrize("sign", REMOTE)
def test_exporter_does_not_wait_for_a_parent_in_another_process(core, sign):
    root = span("POST /chat", parent_id="f" * 16, **sign)
    core.end(agent("a", root), root)
    core.wait(7)
    assert core.added(root)[names.TRACE_STATUS] == "complete"


@pytest.mark.parametrize("sign", REMOTE)
@pytest.mark.parametrize("first_step_age", [0, HOLD - 2])
def test_called_services_part_waits_for_its_caller(gateway, sign, first_step_age):
    caller = agent("desk", events=[outcome(False)])
    entry = span("POST /pay", caller, **sign)
    callee = agent("pay", entry)
    step = tool(callee, "t")
    gateway.end(step, age=first_step_age)
    gateway.end(callee, entry)
    gateway.wait(HOLD - 1)
    gateway.end(caller)
    gateway.wait(7)
    assert gateway.added(caller)[names.ROOT_CAUSE_SPAN_ID] == step.span_id
    assert gateway.added(caller)[names.TRACE_STATUS] == "complete"
    assert names.TRACE_SCORE not in gateway.added(callee)
    assert len(gateway.observed) == 1


def test_part_whose_caller_never_comes_gets_its_verdict_when_the_hold_is_up(gateway):
    entry = span("POST /pay", parent_id="f" * 16, parent_is_remote=True)
    callee = agent("pay", entry, events=[outcome(False)])
    step = tool(callee, "t")
    gateway.end(step, age=1)
    gateway.end(callee, entry)
    gateway.wait(HOLD - 1)
    assert gateway.added(entry)[names.ROOT_CAUSE_SPAN_ID] == step.span_id
    assert gateway.added(entry)[names.TRACE_STATUS] == "partial"
    assert (len(gateway.observed), gateway.late, gateway.size_bytes) == (1, [], 0)


def test_part_without_steps_does_not_wait_for_its_caller(gateway):
    entry = span("GET /", parent_id="f" * 16, parent_is_remote=True)
    gateway.end(entry)
    gateway.wait(7)
    assert gateway.added(entry) == {}


@pytest.mark.parametrize("in_review", [False, True])
def test_older_spans_that_arrive_later_keep_their_own_holds(core, in_review):
    top = agent("a", events=[outcome(False)])
    core.reviewing = True
    if in_review:
        core.end(top)
    for age in (0, 13, 1, 17, 5):
        core.end(tool(top, "t"), age=age)
    core.wait(HOLD)
    assert len(core.sent) == 5 + in_review
    assert all(left_at - arrival.ended_at <= HOLD for arrival, _, _, left_at in core.sent)


@pytest.mark.parametrize("is_shed", [False, True])
def test_senders_retry_does_not_overtake_the_span_that_waits_for_a_verdict(core, is_shed):
    top = agent("a", events=[outcome(False)])
    core.end(top)
    core.end(top)
    assert not core.sent  # Tempo would keep this copy, and drop the one with the verdict.
    core.end(tool(top, "t"), overloaded=is_shed)
    core.wait(7)
    first, second = [added for arrival, added, *_ in core.sent if arrival.raw is top]
    assert first == second
    assert first[names.TRACE_STATUS] == ("skipped" if is_shed else "complete")
    core.wait(600)
    assert core.size_bytes == 0


def test_trace_whose_root_never_comes_times_out_as_partial(core):
    step = tool(agent("lost"), "t")
    core.end(step)
    core.wait(HOLD)
    assert names.SCORE in core.added(step)
    assert core.added(step)[names.TRACE_STATUS] == "partial"
    core.wait(600)
    assert [analysis.report.status for analysis in core.observed] == ["partial"]
    assert core.size_bytes == 0


def test_early_steps_of_a_long_run_are_not_taken_for_runs(core):
    top = agent("a", events=[outcome(False)])
    step = tool(top, "t")
    core.end(step)
    core.wait(60)
    core.end(top)
    core.wait(7)
    assert names.TRACE_ANOMALOUS not in core.added(step)
    assert core.added(top)[names.ROOT_CAUSE_SPAN_ID] == step.span_id
    assert [parent for parent, _ in core.late] == [step.span_id]


def test_spans_that_are_each_others_parents_still_leave(core):
    first = agent("a")
    second = agent("b", first)
    first.parent_id = second.span_id
    core.end(first, second)
    core.wait(HOLD)
    assert len(core.sent) == 2


def test_pipeline_works_from_ends_alone(make_wired_app, backend):
    app = make_wired_app(source=Source.EXPORTER)
    app.processor.on_start = lambda *args, **kwargs: None
    app.run()
    assert app.processor.force_flush()
    assert backend.named("agent").attributes[names.TRACE_STATUS] == "complete"
