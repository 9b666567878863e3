import pytest
from opentelemetry import trace

from otel_attribution import analyze, record_feedback, record_outcome
from otel_attribution.processors.assembly.states import SpanSource
from tests.integrations.apps import run_app
from tests.processors.harness import FakeHost
from tests.support.receiver import HttpReceiver
from tests.support.spans import agent, feedback, outcome, span, tool

ANOMALOUS, SOURCE = "attribution.trace.anomalous", "attribution.source"
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture
def reports():
    return []


@pytest.fixture
def app(make_app, reports, tmp_path, monkeypatch):
    app = make_app(on_anomaly=reports.append, record_file=tmp_path / "runs.jsonl")
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: app.provider)
    return app


@pytest.mark.parametrize("is_still_held", [False, True])
def test_failure_is_flagged_counted_apart_alerted_and_recorded(
    app, backend, meters, reports, tmp_path, is_still_held
):
    with app.agent():
        context = app.tool().get_span_context()
    assert is_still_held or app.processor.force_flush()
    trace_id, span_id = f"{context.trace_id:032x}", f"{context.span_id:016x}"
    with app.span("POST /thumbs"):
        record_feedback(trace_id, False, label="ann@example.com", span_id=span_id)
    assert app.processor.shutdown()

    late = backend.named("attribution.feedback")
    assert (late.context.trace_id, late.parent.span_id) == (context.trace_id, context.span_id)
    assert (late.attributes[ANOMALOUS], late.attributes[SOURCE]) == (True, "feedback")
    root = backend.named("agent").attributes
    assert (root[ANOMALOUS], root["attribution.trace.status"]) == (False, "complete")
    assert [(r.trace_id, r.source, r.root_cause.span_id) for r in reports] == [
        (trace_id, "feedback", span_id)
    ]
    assert +meters.totals("attribution.feedback", "outcome") == {"failure": 1}
    assert +meters.totals("attribution.traces", None) == {None: 1}
    assert +meters.totals("attribution.traces.anomalous", None) == {}
    (recorded,) = analyze(tmp_path / "runs.jsonl")
    assert (recorded.source, recorded.root_cause.span_id) == ("feedback", span_id)
    assert "ann@example.com" not in (tmp_path / "runs.jsonl").read_text()


@pytest.mark.parametrize("trace_id", [TRACE_ID, f" 0x{TRACE_ID.upper()}\n", int(TRACE_ID, 16)])
def test_success_is_counted_and_raises_no_alert(app, backend, meters, reports, trace_id):
    record_feedback(trace_id, True, score=0.9)
    assert app.processor.force_flush()
    (late,) = backend.spans
    assert (late.context.trace_id, late.attributes[ANOMALOUS]) == (int(TRACE_ID, 16), False)
    assert late.attributes["attribution.feedback.score"] == 0.9
    assert (reports, +meters.totals("attribution.feedback", "outcome")) == ([], {"success": 1})


@pytest.mark.parametrize(
    "arguments", [("abc", False), ("0" * 32, False), (None, False), (-1, False), (TRACE_ID, "no")]
)
def test_bad_argument_is_logged_and_nothing_is_written(app, backend, arguments, caplog):
    record_feedback(*arguments)
    assert app.processor.force_flush()
    assert (backend.spans, "record_feedback recorded nothing" in caplog.text) == ([], True)


def test_bad_span_id_does_not_cost_the_feedback(app, reports, caplog):
    record_feedback(TRACE_ID, False, span_id="the tool")
    assert app.processor.force_flush()
    assert (len(reports), "span_id must be 16 hex digits" in caplog.text) == (1, True)


def test_outcome_on_a_span_that_has_ended_becomes_feedback(app, reports, tmp_path):
    with app.agent() as top:
        app.tool()
    assert app.processor.force_flush()
    with trace.use_span(top):
        record_outcome(False, label="wrong")
    assert app.processor.shutdown()
    assert [report.root_cause.summary for report in reports] == [
        "feedback says that the run failed: wrong"
    ]
    assert analyze(tmp_path / "runs.jsonl")[0].anomalous


def test_outcome_in_a_later_job_of_the_same_trace_becomes_feedback(app, backend, reports, tmp_path):
    with app.agent() as top:
        app.tool()
    assert app.processor.force_flush()
    with app.span("grade", context=trace.set_span_in_context(top)), app.span("compare"):
        record_outcome(False)
    assert app.processor.shutdown()
    assert [report.source for report in reports] == ["feedback"]
    assert backend.named("grade").attributes[ANOMALOUS] is True
    (recorded,) = analyze(tmp_path / "runs.jsonl")
    assert (recorded.anomalous, len(recorded.steps)) == (True, 2)


@pytest.mark.parametrize("error", [None, "ValueError: crashed"])
def test_outcome_on_a_request_that_outlasts_its_run_gives_one_alert(error):
    host, request = FakeHost(), span("request")
    top = agent("support", request, error=error)
    host.start(request)
    host.play(top, tool(top, "track", error=error))
    host.wait(60)
    request.events = [outcome(False)]
    host.end(request)
    host.wait(60)
    alerts = [each.report.source for each in host.observed if each.report.anomalous]
    assert alerts == ["model" if error else "feedback"]
    assert (host.added(request)[ANOMALOUS], host.size_bytes) == (True, 0)


def test_feedback_is_reported_even_under_overload_and_once_along_a_chain():
    host, late = FakeHost(SpanSource.GATEWAY), feedback(agent("gone"), False)
    host.end(late, overloaded=True)
    assert host.added(late)[ANOMALOUS] is True
    relayed = feedback(late, False)
    relayed.attributes |= host.added(late)
    host.end(relayed)
    host.wait(600)
    assert (host.added(relayed), len(host.observed), host.size_bytes) == ({}, 1, 0)


def test_it_does_nothing_without_a_provider_and_loads_no_model():
    code = f"""
        import sys
        from otel_attribution import record_feedback
        record_feedback({TRACE_ID!r}, False)
        print("numpy" in sys.modules)
    """
    with HttpReceiver() as receiver:
        result = run_app(code, receiver)
    assert (result.stdout, result.stderr, receiver.spans) == ("False\n", "", [])
