"""When spans leave, and with what, where starts are seen."""

import math

import pytest

from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.span import Scope
from tests.processor.harness import HOLD, Core, blame_first_tool
from tests.support.spans import agent, outcome, span, tool

FAILED = {"events": [outcome(False)]}


@pytest.fixture
def core():
    return Core()


def test_trace_leaves_whole_after_a_short_grace(core):
    top = agent("a", **FAILED)
    step = tool(top, "t")
    core.play(top, step)
    assert not core.sent
    core.wait(1)
    assert core.added(step)[names.ROLE] == "root_cause"
    assert core.added(top)[names.ROOT_CAUSE_SPAN_ID] == step.span_id
    assert core.added(top)[names.TRACE_STATUS] == "complete"
    assert (len(core.observed), core.late) == (1, [])


def test_nothing_is_kept_or_scheduled_once_a_trace_has_left(core):
    top = agent("a")
    core.play(top, tool(top, "t"))
    core.wait(1)
    assert (core.size_bytes, core.wake_at) == (0, math.inf)


def test_root_waits_for_a_child_that_ends_after_it(core):
    top = agent("a", **FAILED)
    step = tool(top, "t")
    core.start(top, step)
    core.end(top)
    core.wait(10)
    assert not core.sent
    core.end(step)
    core.wait(1)
    assert core.added(top)[names.ROOT_CAUSE_SPAN_ID] == step.span_id


def test_child_that_starts_within_the_grace_joins_its_trace(core):
    top = agent("a", **FAILED)
    step = tool(top, "t")
    core.play(top)
    core.wait(0.1)
    core.play(step)
    core.wait(1)
    assert core.added(top)[names.ROOT_CAUSE_SPAN_ID] == step.span_id


def test_child_that_starts_after_its_trace_left_is_scored_as_a_fragment(core):
    top = agent("a")
    step = tool(top, "t")
    core.play(top)
    core.wait(5)
    core.play(step)
    core.wait(1)
    assert names.SCORE in core.added(step)
    assert core.added(step)[names.TRACE_STATUS] == "partial"


def test_plumbing_leaves_at_once_and_still_links_its_children(core):
    top = agent("a", **FAILED)
    plumbing = span("SELECT", top)
    step = tool(plumbing, "t")
    core.start(top)
    core.play(plumbing, step)
    assert (core.added(plumbing), core.added(step)) == ({}, None)
    core.end(top)
    core.wait(1)
    assert core.added(top)[names.ROOT_CAUSE_SPAN_ID] == step.span_id


def test_trace_without_steps_is_not_analysed_or_marked(core):
    root = span("GET /")
    core.play(root, span("SELECT", root))
    core.wait(1)
    assert [added for _, added, *_ in core.sent] == [{}, {}]
    assert (core.steps_analyzed, core.observed) == (0, [])


def test_span_that_has_a_score_is_forwarded_as_it_is(core):
    top = agent("a", attributes={names.SCORE: 0.25})
    core.play(top)
    assert (core.added(top), core.fates()) == ({}, {SpanOutcome.ALREADY_SCORED: 1})


def test_run_under_a_root_that_never_ends_gets_its_verdict_in_seconds(core):
    root = span("worker")
    top = agent("a", root, **FAILED)
    core.start(root)
    core.play(top, tool(top, "t"))
    core.wait(3)
    assert core.added(top)[names.TRACE_ANOMALOUS] is True
    assert core.added(top)[names.TRACE_STATUS] == "complete"
    assert len(core.observed) == 1


def test_local_root_carries_its_worst_run_long_after_that_was_forgotten(core):
    root = span("worker")
    core.start(root)
    tops = [agent("good", root), agent("bad", root, **FAILED), agent("last", root)]
    for top in tops:
        core.wait(60)
        core.play(top)
    core.end(root)
    core.wait(1)
    assert core.added(root)[names.ROOT_CAUSE_AGENT] == "bad"
    observed = [run.span_id for analysis in core.observed for run in analysis.report.runs]
    assert observed == [top.span_id for top in tops]


def test_run_that_ends_just_after_its_root_is_counted_once(core):
    job = span("job")
    root = span("POST /chat", job, parent_is_remote=True)
    top = agent("a", root, **FAILED)
    core.start(job, root, top)
    core.end(root, top)
    core.wait(3)
    assert [run.span_id for each in core.observed for run in each.report.runs] == [top.span_id]


def test_run_that_left_with_the_healthy_run_around_it_is_counted_once(core):
    root = span("job")
    outer = tool(span("lost", root), "outer")
    inner = span("POST /chat", outer, parent_is_remote=True)
    step = tool(inner, "t")
    core.start(root, outer, inner, step)
    core.end(outer)
    core.wait(1)
    core.end(step, inner)
    core.wait(3 * HOLD)
    observed = [run.span_id for each in core.observed for run in each.report.runs]
    assert sorted(observed) == sorted([outer.span_id, inner.span_id])


def test_outcome_recorded_above_a_run_that_has_left_still_counts(core):
    root = span("POST /chat")
    top = agent("a", root)
    step = tool(top, "t")
    core.start(root)
    core.play(top, step)
    core.wait(10)
    assert core.added(top)[names.TRACE_ANOMALOUS] is False
    root.events = [outcome(False)]
    core.end(root)
    core.wait(1)
    assert core.added(root)[names.TRACE_ANOMALOUS] is True
    assert [parent for parent, _ in core.late] == [step.span_id]
    assert [analysis.report.anomalous for analysis in core.observed] == [True]


@pytest.mark.parametrize(
    "outer",
    [agent("outer"), span("graph", scope=Scope("openinference.instrumentation.langchain"))],
    ids=["known agent", "kind unknown until it ends"],
)
def test_nested_agent_is_not_taken_for_a_run(core, outer):
    core.start(outer)
    core.play(agent("inner", outer))
    core.wait(10)
    assert not core.sent


def test_long_run_leaves_in_time_and_its_root_has_the_whole_verdict(core):
    top = agent("a", **FAILED)
    steps = [tool(top, f"t{number}") for number in range(200)]
    core.start(top)
    for step in steps:
        core.play(step)
        core.wait(3)
    core.end(top)
    core.wait(1)
    assert all(left_at - arrival.ended_at <= HOLD for arrival, _, _, left_at in core.sent)
    assert core.fates() == {SpanOutcome.SCORED: 201}
    assert core.added(top)[names.ROOT_CAUSE_SPAN_ID] == steps[0].span_id
    assert core.added(top)[names.TRACE_STATUS] == "complete"
    ((parent_id, late),) = core.late
    assert (parent_id, late[names.ROLE]) == (steps[0].span_id, "root_cause")
    assert names.TRACE_ANOMALOUS not in late  # The root has it, and alerts must count it once.


@pytest.mark.parametrize("flushing", [False, True])
def test_work_on_a_long_trace_grows_linearly(flushing):
    def work(length):
        core = Core()
        top = agent("a")
        core.start(top)
        for _ in range(length):
            core.play(tool(top, "t"))
            core.flush() if flushing else core.wait(2)
        core.end(top)
        core.wait(1)
        return core.steps_analyzed / length

    assert work(600) < 1.25 * work(150)


def test_memory_is_flat_under_a_root_that_never_ends(core):
    root = span("worker")
    core.start(root)
    sizes = []
    for _ in range(300):
        top = agent("a", root)
        core.play(top, tool(top, "t"), *(span("SELECT", root) for _ in range(40)))
        core.wait(1)
        sizes.append(core.size_bytes)
    assert max(sizes[150:]) <= 1.05 * max(sizes[:150])
    assert SpanOutcome.OVERLOAD not in core.fates()


def test_run_with_an_abandoned_step_is_concluded_as_partial(core):
    top = agent("a", **FAILED)
    core.start(top, tool(top, "abandoned"))
    core.end(top)
    core.wait(HOLD)
    assert core.added(top)[names.TRACE_STATUS] == "partial"
    assert len(core.observed) == 1


def test_trace_that_falls_silent_is_concluded_and_forgotten(core):
    top = agent("a")
    core.start(top)
    core.play(tool(top, "t"))
    core.wait(2 * 3600)
    assert [analysis.report.status for analysis in core.observed] == ["partial"]
    assert (core.size_bytes, core.wake_at) == (0, math.inf)


def test_flush_releases_a_prefix_and_the_run_goes_on(core):
    top = agent("a", **FAILED)
    step = tool(top, "t")
    core.start(top)
    core.play(step)
    core.flush()
    assert names.SCORE in core.added(step)
    assert names.TRACE_SCORE not in core.added(step)
    core.end(top)
    core.flush()
    assert core.added(top)[names.ROOT_CAUSE_SPAN_ID] == step.span_id


def test_ten_thousand_abandoned_spans_stay_under_the_cap_and_spoil_nothing():
    core = Core(held_bytes=2**20)
    for _ in range(10_000):
        core.start(agent("abandoned"))
        assert core.size_bytes <= 2**20
    top = agent("a")
    core.play(top, tool(top, "t"))
    core.wait(1)
    assert core.fates() == {SpanOutcome.SCORED: 2}


def play_large_run(max_bytes):
    core = Core(held_bytes=max_bytes)
    top = agent("a")
    core.start(top)
    for _ in range(50):
        step = tool(top, "t")
        core.start(step)
        core.end(step, size_bytes=50_000)
        assert core.size_bytes <= max_bytes
    core.end(top)
    core.wait(1)
    return core, top


def test_spans_too_big_to_hold_leave_early_with_their_scores():
    core, top = play_large_run(max_bytes=500_000)
    assert core.fates() == {SpanOutcome.SCORED: 51}
    assert core.added(top)[names.TRACE_STATUS] == "complete"


def test_skeleton_too_big_to_keep_costs_scores_not_spans():
    core, top = play_large_run(max_bytes=60_000)
    assert set(core.fates()) == {SpanOutcome.SCORED, SpanOutcome.OVERLOAD}
    assert len(core.sent) == 51
    assert core.added(top) == {names.TRACE_STATUS: "skipped"}


def test_long_run_recovers_from_an_overload_and_admits_the_gap(core):
    top = agent("a")
    shed, later = tool(top, "shed"), tool(top, "later")
    core.start(top, shed)
    core.end(shed, overloaded=True)
    core.wait(2 * HOLD)
    core.play(later)
    core.end(top)
    core.wait(1)
    assert names.SCORE in core.added(later)
    assert core.added(top)[names.TRACE_STATUS] == "partial"


def test_trace_that_breaks_the_analysis_spares_its_batch():
    def analyze(traces):
        if any(trace.runs[0].steps[0].agent == "poison" for trace in traces):
            raise RuntimeError
        return blame_first_tool(traces)

    core = Core(analyze=analyze)
    tops = [agent("a"), agent("poison"), agent("b")]
    core.play(*tops)
    core.wait(1)
    statuses = [core.added(top)[names.TRACE_STATUS] for top in tops]
    assert (statuses, core.errors) == (["complete", "skipped", "complete"], ["analysis"])


def test_unreadable_span_leaves_marked_and_its_run_is_partial(core):
    top = agent("a")
    step = tool(top, "t")
    core.unreadable.add(step.span_id)
    core.play(top, step)
    core.wait(1)
    assert core.added(step) == {names.TRACE_STATUS: "skipped"}
    assert core.added(top)[names.TRACE_STATUS] == "partial"


def test_error_in_building_the_tree_is_contained(core, monkeypatch):
    monkeypatch.setattr(
        "otel_attribution.processors.assembly.batch_scorer.build_trace", lambda facts: 1 / 0
    )
    core.play(agent("a"))
    core.wait(1)
    assert (core.fates(), core.errors) == ({SpanOutcome.ERROR: 1}, ["tree"])
