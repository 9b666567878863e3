"""Completion for a gateway or an exporter, which see spans only once they have ended."""

import pytest

from otel_attribution.processors.host import Limits
from otel_attribution.schemas import attributes as names
from tests.processor.harness import HOLD, Core
from tests.support.spans import agent, outcome, span, tool


@pytest.fixture
def core():
    return Core(Limits.without_starts(HOLD, 2**30))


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


@pytest.mark.parametrize("sign", [{"parent_is_remote": True}, {"kind": 2}])
def test_parent_in_another_process_is_not_waited_for(core, sign):
    root = span("POST /chat", parent_id="f" * 16, **sign)
    core.end(agent("a", root), root)
    core.wait(7)
    assert core.added(root)[names.TRACE_STATUS] == "complete"


def test_trace_whose_root_never_comes_times_out_as_partial(core):
    step = tool(agent("lost"), "t")
    core.end(step)
    core.wait(HOLD)
    assert names.SCORE in core.added(step)
    assert core.added(step)[names.TRACE_STATUS] == "partial"
    core.wait(600)
    assert [analysis.report.status for analysis in core.observed] == ["partial"]
    assert core.assembler.size_bytes == 0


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
    app = make_wired_app(starts_seen=False)
    app.processor.on_start = lambda *args, **kwargs: None
    app.run()
    assert app.processor.force_flush()
    assert backend.named("agent").attributes[names.TRACE_STATUS] == "complete"
