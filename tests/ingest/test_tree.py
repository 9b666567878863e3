"""Runs, duplicates, errors and outcomes."""

import pytest

from otel_attribution.ingest import hints
from otel_attribution.ingest.tree.gaps import LONE_MODEL_CALL
from otel_attribution.schemas.span import Event, Scope
from otel_attribution.schemas.steps import Outcome
from tests.support.spans import agent, llm, only_run, outcome, outline, span, tool, trace_of

CLIENT = Scope("client")


def request(**fields):
    return span("POST /ask", parent_id="f" * 16, parent_is_remote=True, **fields)


def healthy(parent, name="a", **fields):
    top = agent(name, parent, **fields)
    return [top, llm(top, "Hi", "Hello")]


def evaluation(name, score=None, label=None):
    keys = {"name": name, "score.value": score, "score.label": label}
    return Event("gen_ai.evaluation.result", 0, {f"gen_ai.evaluation.{k}": keys[k] for k in keys})


def test_trace_without_genai_spans_has_no_runs():
    root = request()
    trace = trace_of([root, span("SELECT", root, error="Timeout: slow")])
    assert (trace.runs, trace.warnings, trace.complete) == ([], [], True)


def test_agents_under_one_request_are_separate_runs():
    root = request()
    trace = trace_of([root, *healthy(root, "a"), *healthy(root, "b")])
    assert [(run.steps[0].agent, run.local_root_id) for run in trace.runs] == [
        ("a", root.span_id),
        ("b", root.span_id),
    ]
    assert (trace.complete, trace.warnings) == (True, [])


def test_steps_outside_any_agent_form_the_local_roots_run():
    root = request()
    spans = [root, llm(root, "Route this"), *healthy(root)]
    rest, agents = trace_of(spans).runs
    assert outline(rest) == ["workflow POST /ask POST /ask", "  llm POST /ask chat"]
    assert (rest.task, agents.task) == ("Route this", "Hi")


def test_internal_spans_and_our_late_verdicts_are_not_steps():
    top = agent("a")
    retry = span("retry", top)
    late = span("attribution", top, {"attribution.score": 1.0}, parent_id="e" * 16)
    trace = trace_of([top, retry, llm(retry, "Hi"), late])
    assert (outline(trace.runs[0]), trace.warnings) == (["agent a a", "  llm a chat"], [])


def test_second_instrumentors_model_call_counts_once():
    top = agent("a")
    outer = llm(top, "Hi")
    run = only_run([top, outer, llm(outer, reply="Hello", tokens=(9, 2), scope=CLIENT)])
    _, call = run.steps
    assert (call.span_id, call.input, call.output) == (outer.span_id, "Hi", "Hello")
    assert call.input_tokens == 9


def test_retried_attempt_under_a_model_call_stays_a_step():
    top = agent("a")
    outer = llm(top)
    attempts = [
        llm(outer, error="RateLimit: 429", scope=CLIENT),
        llm(outer, None, "Hi", scope=CLIENT),
    ]
    run = only_run([top, outer, *attempts])
    assert outline(run) == ["agent a a", "  llm a chat", "    llm a chat raised recovered"]
    assert not run.crashed


def test_delegates_reply_under_an_order_is_no_duplicate():
    top = agent("team")
    order = llm(top, attributes={"gen_ai.agent.name": "lead"})
    reply = llm(order, attributes={"gen_ai.agent.name": "clerk"}, scope=CLIENT)
    assert outline(only_run([top, order, reply]))[1:] == ["  llm lead chat", "    llm clerk chat"]


def test_equal_calls_one_after_the_other_both_count():
    top = agent("a")
    run = only_run([top, llm(top, tokens=(9, 2)), llm(top, tokens=(9, 2), scope=CLIENT)])
    assert len(run.steps) == 3


def test_tool_takes_its_arguments_from_the_call_that_asked():
    top = agent("a")
    spans = [
        top,
        llm(top, calls={"f": {"id": "7"}}),
        tool(top, "f", "7"),
        tool(top, "f", {"id": "7"}),
    ]
    *_, bare, full = only_run(spans).steps
    assert (bare.input, bare.call_digest) == (full.input, full.call_digest)


def test_error_is_raised_once_and_propagated_above():
    top = agent("a", error="RunFailed: gave up")
    spans = [top, tool(top, "f", error="Timeout: slow"), llm(top)]
    spans += [
        outer := tool(top, "g", error="Timeout: slow"),
        tool(outer, "h", error="Timeout: slow"),
    ]
    run = only_run(spans)
    assert run.crashed
    assert outline(run) == [
        "agent a a echo",
        "  tool a f raised recovered",
        "  llm a chat",
        "  tool a g echo",
        "    tool a h raised",
    ]


def test_agents_own_error_is_not_propagated_from_a_recovered_one():
    top = agent("a", error="MaxTurns: 10")
    run = only_run([top, tool(top, "f", error="Timeout: slow"), llm(top)])
    assert outline(run)[:2] == ["agent a a raised", "  tool a f raised recovered"]


def test_call_cancelled_by_a_siblings_error_is_no_origin():
    top = agent("a", error="Timeout: slow")
    broken = tool(top, "f", error="Timeout: slow")
    cancelled = tool(top, "g", error="CancelledError: ", start_ns=broken.start_ns + 1)
    assert outline(only_run([top, broken, cancelled]))[1:] == [
        "  tool a f raised",
        "  tool a g echo",
    ]


@pytest.mark.parametrize(("answer", "crashed"), [(None, True), ("Sorry.", False)])
def test_last_error_ended_the_run_unless_there_is_an_answer(answer, crashed):
    top = agent("a", answer=answer)
    run = only_run([top, llm(top), tool(top, "f", error="Timeout: slow")])
    assert (run.crashed, run.steps[-1].recovered) == (crashed, not crashed)


def test_last_error_is_no_crash_where_model_calls_are_not_recorded():
    top = agent("a")
    trace = trace_of([top, tool(top, "f", error="Timeout: slow")])
    assert (trace.runs[0].crashed, trace.warnings) == (False, [hints.no_model_calls("python")])


def test_pause_is_no_failure():
    error = "langgraph.errors.GraphInterrupt: approve?"
    root = request(error=error)
    top = agent("a", root, error=error)
    run = only_run([root, top, llm(top), tool(top, "f", error=error)])
    assert (run.crashed, [step.error for step in run.steps]) == (False, ["pause", None, "pause"])


def test_siblings_crash_does_not_spread_through_the_root():
    root = request(error="Timeout: slow")
    spans = [root, llm(root), *healthy(root, error="Timeout: slow"), *healthy(root)]
    assert [run.crashed for run in trace_of(spans).runs] == [False, True, False]


def test_roots_own_error_belongs_to_the_last_run():
    root = request(error="JSONDecodeError: line 1")
    runs = trace_of([root, *healthy(root), *healthy(root)]).runs
    assert [run.crashed for run in runs] == [False, True]


def test_open_run_is_a_prefix():
    top = agent("a", end_ns=None)
    trace = trace_of([top, llm(top), tool(top, "f", error="Timeout: slow")])
    assert (trace.complete, trace.runs[0].ended, trace.runs[0].crashed) == (False, False, False)


def test_sub_agent_under_a_span_not_yet_described_is_no_run_of_its_own():
    top = span("graph", end_ns=None, scope=Scope("openinference.instrumentation.langchain"))
    run = only_run([top, *healthy(top, error="Timeout: slow")])
    assert (run.steps[0].span_id, run.crashed) == (top.span_id, False)


def test_orphans_of_one_parent_stay_together():
    lost = agent("a")
    trace = trace_of([tool(lost, "f", error="Timeout: slow"), llm(lost), llm(lost)])
    (run,) = trace.runs
    assert (len(run.steps), run.crashed, trace.complete) == (3, False, False)
    assert "has no parent" in trace.warnings[0]


def test_cycle_and_repeat_warn_and_lose_nothing():
    top = agent("a")
    call = llm(top, "Hi")
    top.parent_id = call.span_id
    trace = trace_of([top, call, call])
    assert outline(trace.runs[0]) == ["agent a a", "  llm a chat"]
    repeat, cycle = trace.warnings
    assert "is repeated" in repeat
    assert "its own ancestor" in cycle


def test_chain_far_deeper_than_the_recursion_limit():
    spans = [agent("a", error="E: x")]
    for _ in range(5000):
        ids = {"trace_id": spans[0].trace_id, "parent_id": spans[-1].span_id}
        spans.append(agent("a", error="E: x", **ids))
    run = only_run(reversed(spans))
    assert [step.parent for step in run.steps] == list(range(-1, 5000))
    assert [step.error for step in run.steps[-2:]] == ["echo", "raised"]


def test_model_call_with_no_parent_warns():
    assert trace_of([llm(None, "Hi")]).warnings == [LONE_MODEL_CALL]


def test_events_on_internal_spans_reach_the_run():
    note = Event("attribution.decision", 0, {"chosen": "refund"})
    top = agent("a")
    run = only_run(
        [top, span("check", top, events=[outcome(False, score=0.2, label="rude"), note])]
    )
    assert (run.outcome, run.events) == (Outcome(False, 0.2, "rude"), [(top.span_id, note)])


def test_outcomes_on_the_root_go_to_the_runs_that_they_follow():
    root = request()
    first, second = healthy(root), healthy(root)
    root.events = [
        Event("attribution.outcome", first[0].end_ns, {"success": False}),
        Event("attribution.outcome", second[0].end_ns, {"success": True}),
    ]
    assert [run.success for run in trace_of([root, *first, *second]).runs] == [False, True]


def test_runs_own_outcome_beats_one_from_beside_it():
    root = request()
    spans = [root, *healthy(root, events=[outcome(True)]), *healthy(root)]
    spans.append(span("evaluate", root, events=[outcome(False)]))
    assert [run.success for run in trace_of(spans).runs] == [True, False]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([evaluation("tone", label="fail"), evaluation("parsed", label="pass")], False),
        ([evaluation("task_success", 0)], False),
        ([evaluation("toxicity", 0)], None),
        ([outcome(True), evaluation("tone", label="fail")], True),
        ([evaluation("attribution.run", label="fail")], None),
    ],
)
def test_evaluations_count_as_outcomes(events, expected):
    assert only_run(healthy(None, events=events)).success is expected
