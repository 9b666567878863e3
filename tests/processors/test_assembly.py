"""When spans are exported, and with what, where starts are seen."""

import math

import pytest

from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.span import Scope
from tests.processors.harness import HOLD, FakeHost, blame_first_tool
from tests.support.spans import agent, outcome, span, tool

FAILED = {"events": [outcome(False)]}


@pytest.fixture
def host():
    return FakeHost()


def test_trace_is_exported_whole_after_its_quiet_time(host):
    run_root = agent("a", **FAILED)
    step = tool(run_root, "t")
    host.play(run_root, step)
    assert not host.sent
    host.wait(1)
    assert host.added(step)[names.ROLE] == "root_cause"
    assert host.added(run_root)[names.ROOT_CAUSE_SPAN_ID] == step.span_id
    assert host.added(run_root)[names.TRACE_STATUS] == "complete"
    assert (len(host.observed), host.late) == (1, [])


def test_nothing_is_kept_or_scheduled_once_a_trace_is_closed(host):
    run_root = agent("a")
    host.play(run_root, tool(run_root, "t"))
    host.wait(1)
    assert (host.size_bytes, host.wake_at) == (0, math.inf)


def test_root_waits_for_a_child_that_ends_after_it(host):
    run_root = agent("a", **FAILED)
    step = tool(run_root, "t")
    host.start(run_root, step)
    host.end(run_root)
    host.wait(10)
    assert not host.sent
    host.end(step)
    host.wait(1)
    assert host.added(run_root)[names.ROOT_CAUSE_SPAN_ID] == step.span_id


def test_child_that_starts_within_the_quiet_time_joins_its_trace(host):
    run_root = agent("a", **FAILED)
    step = tool(run_root, "t")
    host.play(run_root)
    host.wait(0.1)
    host.play(step)
    host.wait(1)
    assert host.added(run_root)[names.ROOT_CAUSE_SPAN_ID] == step.span_id


def test_child_that_starts_after_its_trace_closed_is_scored_as_a_fragment(host):
    run_root = agent("a")
    step = tool(run_root, "t")
    host.play(run_root)
    host.wait(5)
    host.play(step)
    host.wait(1)
    assert names.SCORE in host.added(step)
    assert host.added(step)[names.TRACE_STATUS] == "partial"


def test_non_step_is_exported_at_once_and_still_links_its_children(host):
    run_root = agent("a", **FAILED)
    non_step = span("SELECT", run_root)
    step = tool(non_step, "t")
    host.start(run_root)
    host.play(non_step, step)
    assert (host.added(non_step), host.added(step)) == ({}, None)
    host.end(run_root)
    host.wait(1)
    assert host.added(run_root)[names.ROOT_CAUSE_SPAN_ID] == step.span_id


def test_trace_without_steps_is_not_analysed_or_marked(host):
    root = span("GET /")
    host.play(root, span("SELECT", root))
    host.wait(1)
    assert [added for _, added, *_ in host.sent] == [{}, {}]
    assert (host.steps_analyzed, host.observed) == (0, [])


def test_span_that_has_a_score_is_forwarded_as_it_is(host):
    run_root = agent("a", attributes={names.SCORE: 0.25})
    host.play(run_root)
    assert (host.added(run_root), host.outcomes()) == ({}, {SpanOutcome.ALREADY_SCORED: 1})


def test_run_under_a_root_that_never_ends_gets_its_verdict_in_seconds(host):
    root = span("worker")
    run_root = agent("a", root, **FAILED)
    host.start(root)
    host.play(run_root, tool(run_root, "t"))
    host.wait(3)
    assert host.added(run_root)[names.TRACE_ANOMALOUS] is True
    assert host.added(run_root)[names.TRACE_STATUS] == "complete"
    assert len(host.observed) == 1


def test_local_root_carries_its_worst_run_long_after_that_was_forgotten(host):
    root = span("worker")
    host.start(root)
    run_roots = [agent("good", root), agent("bad", root, **FAILED), agent("last", root)]
    for run_root in run_roots:
        host.wait(60)
        host.play(run_root)
    host.end(root)
    host.wait(1)
    assert host.added(root)[names.ROOT_CAUSE_AGENT] == "bad"
    observed = [run.span_id for analysis in host.observed for run in analysis.report.runs]
    assert observed == [run_root.span_id for run_root in run_roots]


def test_run_that_ends_just_after_its_root_is_counted_once(host):
    job = span("job")
    root = span("POST /chat", job, parent_is_remote=True)
    run_root = agent("a", root, **FAILED)
    host.start(job, root, run_root)
    host.end(root, run_root)
    host.wait(3)
    assert [run.span_id for each in host.observed for run in each.report.runs] == [run_root.span_id]


def test_run_that_was_exported_with_the_healthy_run_around_it_is_counted_once(host):
    root = span("job")
    outer = tool(span("lost", root), "outer")
    inner = span("POST /chat", outer, parent_is_remote=True)
    step = tool(inner, "t")
    host.start(root, outer, inner, step)
    host.end(outer)
    host.wait(1)
    host.end(step, inner)
    host.wait(3 * HOLD)
    observed = [run.span_id for each in host.observed for run in each.report.runs]
    assert sorted(observed) == sorted([outer.span_id, inner.span_id])


def test_outcome_recorded_above_an_exported_run_still_counts(host):
    root = span("POST /chat")
    run_root = agent("a", root)
    step = tool(run_root, "t")
    host.start(root)
    host.play(run_root, step)
    host.wait(10)
    assert host.added(run_root)[names.TRACE_ANOMALOUS] is False
    root.events = [outcome(False)]
    host.end(root)
    host.wait(1)
    assert host.added(root)[names.TRACE_ANOMALOUS] is True
    assert [parent for parent, _ in host.late] == [step.span_id]
    assert [analysis.report.anomalous for analysis in host.observed] == [True]


@pytest.mark.parametrize(
    "outer",
    [agent("outer"), span("graph", scope=Scope("openinference.instrumentation.langchain"))],
    ids=["known agent", "kind unknown until it ends"],
)
def test_nested_agent_is_not_taken_for_a_run(host, outer):
    host.start(outer)
    host.play(agent("inner", outer))
    host.wait(10)
    assert not host.sent


def test_long_run_is_exported_in_time_and_its_root_has_the_whole_verdict(host):
    run_root = agent("a", **FAILED)
    steps = [tool(run_root, f"t{number}") for number in range(200)]
    host.start(run_root)
    for step in steps:
        host.play(step)
        host.wait(3)
    host.end(run_root)
    host.wait(1)
    assert all(exported_at - ended.ended_at <= HOLD for ended, _, _, exported_at in host.sent)
    assert host.outcomes() == {SpanOutcome.SCORED: 201}
    assert host.added(run_root)[names.ROOT_CAUSE_SPAN_ID] == steps[0].span_id
    assert host.added(run_root)[names.TRACE_STATUS] == "complete"
    ((parent_id, late),) = host.late
    assert (parent_id, late[names.ROLE]) == (steps[0].span_id, "root_cause")
    assert names.TRACE_ANOMALOUS not in late  # The root has it, and alerts must count it once.


@pytest.mark.parametrize("flushing", [False, True])
def test_work_on_a_long_trace_grows_linearly(flushing):
    def work(length):
        host = FakeHost()
        run_root = agent("a")
        host.start(run_root)
        for _ in range(length):
            host.play(tool(run_root, "t"))
            host.flush() if flushing else host.wait(2)
        host.end(run_root)
        host.wait(1)
        return host.steps_analyzed / length

    assert work(600) < 1.25 * work(150)


def test_memory_is_flat_under_a_root_that_never_ends(host):
    root = span("worker")
    host.start(root)
    sizes = []
    for _ in range(300):
        run_root = agent("a", root)
        host.play(run_root, tool(run_root, "t"), *(span("SELECT", root) for _ in range(40)))
        host.wait(1)
        sizes.append(host.size_bytes)
    assert max(sizes[150:]) <= 1.05 * max(sizes[:150])
    assert SpanOutcome.OVERLOAD not in host.outcomes()


def test_run_with_an_abandoned_step_is_closed_as_partial(host):
    run_root = agent("a", **FAILED)
    host.start(run_root, tool(run_root, "abandoned"))
    host.end(run_root)
    host.wait(HOLD)
    assert host.added(run_root)[names.TRACE_STATUS] == "partial"
    assert len(host.observed) == 1


def test_trace_that_falls_silent_is_closed_and_forgotten(host):
    run_root = agent("a")
    host.start(run_root)
    host.play(tool(run_root, "t"))
    host.wait(2 * 3600)
    assert [analysis.report.status for analysis in host.observed] == ["partial"]
    assert (host.size_bytes, host.wake_at) == (0, math.inf)


def test_flush_releases_a_prefix_and_the_run_goes_on(host):
    run_root = agent("a", **FAILED)
    step = tool(run_root, "t")
    host.start(run_root)
    host.play(step)
    host.flush()
    assert names.SCORE in host.added(step)
    assert names.TRACE_SCORE not in host.added(step)
    host.end(run_root)
    host.flush()
    assert host.added(run_root)[names.ROOT_CAUSE_SPAN_ID] == step.span_id


def test_ten_thousand_abandoned_spans_stay_under_the_cap_and_spoil_nothing():
    host = FakeHost(held_bytes=2**20)
    for _ in range(10_000):
        host.start(agent("abandoned"))
        assert host.size_bytes <= 2**20
    run_root = agent("a")
    host.play(run_root, tool(run_root, "t"))
    host.wait(1)
    assert host.outcomes() == {SpanOutcome.SCORED: 2}


def play_large_run(max_bytes):
    host = FakeHost(held_bytes=max_bytes)
    run_root = agent("a")
    host.start(run_root)
    for _ in range(50):
        step = tool(run_root, "t")
        host.start(step)
        host.end(step, size_bytes=50_000)
        assert host.size_bytes <= max_bytes
    host.end(run_root)
    host.wait(1)
    return host, run_root


def test_spans_too_big_to_hold_are_exported_early_with_their_scores():
    host, run_root = play_large_run(max_bytes=500_000)
    assert host.outcomes() == {SpanOutcome.SCORED: 51}
    assert host.added(run_root)[names.TRACE_STATUS] == "complete"


def test_trace_too_big_to_keep_gets_a_partial_verdict():
    host, run_root = play_large_run(max_bytes=60_000)
    assert host.outcomes() == {SpanOutcome.SCORED: 51}
    assert (host.added(run_root)[names.TRACE_STATUS], host.traces_trimmed) == ("partial", 1)


def test_long_run_recovers_from_an_overload_and_reports_the_gap(host):
    run_root = agent("a")
    shed, later = tool(run_root, "shed"), tool(run_root, "later")
    host.start(run_root, shed)
    host.end(shed, overloaded=True)
    host.wait(2 * HOLD)
    host.play(later)
    host.end(run_root)
    host.wait(1)
    assert names.SCORE in host.added(later)
    assert host.added(run_root)[names.TRACE_STATUS] == "partial"


def test_trace_that_breaks_the_analysis_spares_its_batch():
    def analyze(traces):
        if any(trace.runs[0].steps[0].agent == "poison" for trace in traces):
            raise RuntimeError
        return blame_first_tool(traces)

    host = FakeHost(analyze=analyze)
    run_roots = [agent("a"), agent("poison"), agent("b")]
    host.play(*run_roots)
    host.wait(1)
    statuses = [host.added(run_root)[names.TRACE_STATUS] for run_root in run_roots]
    assert (statuses, host.errors) == (["complete", "skipped", "complete"], ["analysis"])


def test_unreadable_span_is_exported_marked_and_its_run_is_partial(host):
    run_root = agent("a")
    step = tool(run_root, "t")
    host.unreadable.add(step.span_id)
    host.play(run_root, step)
    host.wait(1)
    assert host.added(step) == {names.TRACE_STATUS: "skipped"}
    assert host.added(run_root)[names.TRACE_STATUS] == "partial"


def test_error_in_building_the_tree_is_contained(host, monkeypatch):
    monkeypatch.setattr(
        "otel_attribution.processors.assembly.batch_scorer.build_trace", lambda facts: 1 / 0
    )
    host.play(agent("a"))
    host.wait(1)
    assert (host.outcomes(), host.errors) == ({SpanOutcome.ERROR: 1}, ["tree"])
