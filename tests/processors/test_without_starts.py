"""Completion for a gateway or an exporter, which see spans only once they have ended."""

import pytest

from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.schemas import attributes as names
from tests.processors.harness import HOLD, FakeHost
from tests.support.spans import agent, outcome, span, tool

REMOTE = [{"parent_is_remote": True}, {"kind": 2}]


@pytest.fixture
def gateway():
    return FakeHost(SpanSource.GATEWAY)


@pytest.fixture
def host():
    return FakeHost(SpanSource.EXPORTER)


def test_trace_outlasts_a_senders_batch_delay(host):
    run_root = agent("a", events=[outcome(False)])
    step = tool(run_root, "t")
    host.end(run_root)
    host.wait(5.5)
    host.end(step)
    host.wait(7)
    assert host.added(run_root)[names.ROOT_CAUSE_SPAN_ID] == step.span_id
    assert host.added(run_root)[names.TRACE_STATUS] == "complete"


def test_trace_waits_for_every_parent_that_is_referred_to(host):
    run_root = agent("a")
    middle = span("retry", run_root)
    host.end(tool(middle, "t"), run_root)
    host.wait(10)
    assert not host.sent
    host.end(middle)
    host.wait(7)
    assert host.added(run_root)[names.TRACE_STATUS] == "complete"


@pytest.mark.parametrize("sign", REMOTE)
def test_exporter_does_not_wait_for_a_parent_in_another_process(host, sign):
    root = span("POST /chat", parent_id="f" * 16, **sign)
    host.end(agent("a", root), root)
    host.wait(7)
    assert host.added(root)[names.TRACE_STATUS] == "complete"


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
def test_older_spans_that_arrive_later_keep_their_own_holds(host, in_review):
    run_root = agent("a", events=[outcome(False)])
    host.reviewing = True
    if in_review:
        host.end(run_root)
    for age in (0, 13, 1, 17, 5):
        host.end(tool(run_root, "t"), age=age)
    host.wait(HOLD)
    assert len(host.sent) == 5 + in_review
    assert all(exported_at - ended.ended_at <= HOLD for ended, _, _, exported_at in host.sent)


@pytest.mark.parametrize("is_shed", [False, True])
def test_senders_retry_does_not_overtake_the_span_that_waits_for_a_verdict(host, is_shed):
    run_root = agent("a", events=[outcome(False)])
    host.end(run_root)
    host.end(run_root)
    assert not host.sent  # Tempo would keep this copy, and drop the one with the verdict.
    host.end(tool(run_root, "t"), overloaded=is_shed)
    host.wait(7)
    first, second = [added for ended, added, *_ in host.sent if ended.raw is run_root]
    assert first == second
    assert first[names.TRACE_STATUS] == ("skipped" if is_shed else "complete")
    host.wait(600)
    assert host.size_bytes == 0


def test_trace_whose_root_never_comes_times_out_as_partial(host):
    step = tool(agent("lost"), "t")
    host.end(step)
    host.wait(HOLD)
    assert names.SCORE in host.added(step)
    assert host.added(step)[names.TRACE_STATUS] == "partial"
    host.wait(600)
    assert [analysis.report.status for analysis in host.observed] == ["partial"]
    assert host.size_bytes == 0


def test_early_steps_of_a_long_run_are_not_taken_for_runs(host):
    run_root = agent("a", events=[outcome(False)])
    step = tool(run_root, "t")
    host.end(step)
    host.wait(60)
    host.end(run_root)
    host.wait(7)
    assert names.TRACE_ANOMALOUS not in host.added(step)
    assert host.added(run_root)[names.ROOT_CAUSE_SPAN_ID] == step.span_id
    assert [parent for parent, _ in host.late] == [step.span_id]


def test_spans_that_are_each_others_parents_are_still_exported(host):
    first = agent("a")
    second = agent("b", first)
    first.parent_id = second.span_id
    host.end(first, second)
    host.wait(HOLD)
    assert len(host.sent) == 2


def test_pipeline_works_from_ends_alone(make_pipeline_app, backend):
    app = make_pipeline_app(source=SpanSource.EXPORTER)
    app.processor.on_start = lambda *args, **kwargs: None
    app.run()
    assert app.processor.force_flush()
    assert backend.named("agent").attributes[names.TRACE_STATUS] == "complete"
