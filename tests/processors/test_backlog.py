"""A worker that is behind must not judge a trace without the messages that wait for it."""

import pytest
from opentelemetry.trace import set_span_in_context

from otel_attribution import record_outcome
from otel_attribution.processors import trace_queue, worker
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.schemas import attributes as names
from tests.processors.harness import HOLD, Stall, blame_first_tool


@pytest.fixture
def stall(monkeypatch):
    monkeypatch.setattr(worker, "_ROUND_MESSAGES", 1)
    return Stall()


def failed_runs(backend):
    run_roots = [span for span in backend.spans if span.attributes.get(names.TRACE_ANOMALOUS)]
    return [(span.name, span.attributes[names.TRACE_STATUS]) for span in run_roots]


def fail(app, name):
    with app.agent(name):
        app.tool()
        record_outcome(False)


@pytest.mark.parametrize("behind_seconds", [3, HOLD + 1], ids=["settle", "hold"])
@pytest.mark.parametrize("source", [SpanSource.PROCESSOR, SpanSource.EXPORTER])
def test_sub_agent_whose_parents_end_is_waiting_is_no_run(
    make_pipeline_app, backend, stall, behind_seconds, source
):
    observed = []
    app = make_pipeline_app(observers=[observed.append], source=source, clock=stall)
    if source is SpanSource.EXPORTER:
        app.processor.on_start = lambda *args, **kwargs: None
    with app.agent("outer"):
        fail(app, "inner")
        stall.begin(app, behind_seconds)
        record_outcome(False)
    stall.end()
    assert app.processor.shutdown()
    assert failed_runs(backend) == [("outer", "complete")]
    assert len(observed) == 1


def test_trace_is_not_quiet_while_a_late_child_is_waiting(make_pipeline_app, backend, stall):
    app = make_pipeline_app(clock=stall)
    with app.agent() as run_root:
        record_outcome(False)
    stall.begin(app)
    late = app.tool("late", context=set_span_in_context(run_root))
    stall.end(1)
    assert app.processor.shutdown()
    cause = backend.named("agent").attributes[names.ROOT_CAUSE_SPAN_ID]
    assert cause == f"{late.context.span_id:016x}"
    assert app.processor.size_bytes == 0


def test_parent_that_ends_behind_a_flush_is_still_known_for_an_agent(
    make_pipeline_app, backend, stall
):
    app = make_pipeline_app(clock=stall)
    with app.agent("outer"):
        fail(app, "inner")
        stall.begin(app)
        assert not app.processor.force_flush(0)
        record_outcome(False)
    stall.end()
    assert app.processor.shutdown()
    assert failed_runs(backend) == [("outer", "complete")]


def test_hold_is_kept_when_a_traces_backlog_is_too_long_to_read_first(
    make_pipeline_app, backend, stall, monkeypatch
):
    monkeypatch.setattr(trace_queue, "_MAX_AHEAD", 4)
    sizes = []

    def analyze(traces):
        sizes.extend(len(run.steps) for trace in traces for run in trace.runs)
        return blame_first_tool(traces)

    app = make_pipeline_app(analyze, clock=stall)
    with app.agent("outer"):
        fail(app, "inner")
        stall.begin(app, HOLD + 1)
        for _ in range(50):
            app.tool("later")
        record_outcome(False)
    stall.end()
    assert app.processor.shutdown()
    assert sizes[0] < 10  # What was due was exported before the rest had been read.
    assert names.SCORE in backend.named("inner").attributes
    assert failed_runs(backend) == [("outer", "complete")]
