"""Calls that no dialect reads, and hints that suit their sender."""

import pytest
from click.testing import CliRunner

from otel_attribution import analyze
from otel_attribution.cli.main import main
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.span import Resource, Scope
from tests.processors.harness import FakeHost
from tests.support.spans import agent, llm, span, tool, trace_of
from tests.support.trace_files import otlp_line, write

ACME = Scope("acme.agents")
CALL = {"acme.tool.name": "track"}


def sent_from(language):
    return {"resource": Resource({"telemetry.sdk.language": language})}


def half_read(keys=CALL, **fields):
    top = agent("desk")
    return [top, llm(top, "Hi", "Hello"), span("call", top, keys, scope=ACME, **fields)]


@pytest.mark.parametrize(
    "keys",
    [
        CALL,
        {"acme.usage.completionTokens": 5},
        {"langsmith.span.kind": "LLM"},
        {"gen_ai.operation.name": "run_function", "gen_ai.tool.name": "track"},
    ],
)
def test_a_run_with_unread_calls_is_partial_and_the_warning_names_the_scope(tmp_path, keys):
    (report,) = analyze(write(tmp_path / "t", otlp_line(half_read(keys))))
    (warning,) = report.warnings
    assert report.status == "partial"
    assert '"acme.agents"' in warning


@pytest.mark.parametrize(
    "keys",
    [
        {"http.request.method": "GET", "user_agent.name": "curl", "span.kind": "client"},
        {"gen_ai.conversation.id": "c", "agent.name": "elastic"},
        {"gen_ai.operation.name": "embeddings", "gen_ai.usage.output_tokens": 0},
        {"process.runtime.name": "cpython", "build.toolchain.name": "gcc"},
    ],
)
def test_other_spans_are_not_taken_for_calls(keys):
    trace = trace_of(half_read(keys))
    assert (trace.complete, trace.warnings) == (True, [])


def test_a_second_record_of_a_step_is_not_a_gap():
    top = agent("desk")
    around = span("call", top, CALL)
    track = tool(around, "track")
    assert trace_of([top, llm(top, "Hi"), around, track, span("call", track, CALL)]).warnings == []


@pytest.mark.parametrize("spans", [half_read(), [span("call", None, CALL, scope=ACME)]])
def test_commands_say_so_and_show_no_tick(tmp_path, spans):
    path = str(write(tmp_path / "t", otlp_line(spans)))
    for command in ("analyze", "doctor"):
        output = CliRunner().invoke(main, [command, path]).output
        assert "acme.agents" in output
        assert "✓" not in output


def test_a_live_app_logs_it_once_and_marks_each_trace(caplog):
    host = FakeHost()
    runs = [half_read(), half_read()]
    for spans in runs:
        host.play(*spans)
    host.flush()
    assert [host.added(spans[0])[names.TRACE_STATUS] for spans in runs] == ["partial"] * 2
    assert caplog.text.count("acme.agents") == 1


def test_a_live_app_with_no_step_at_all_logs_it_too(caplog):
    host, request = FakeHost(), span("GET /")
    host.play(request, span("call", request, CALL, scope=ACME))
    host.flush()
    assert "acme.agents" in caplog.text


@pytest.mark.parametrize(("language", "is_named"), [("python", True), ("nodejs", False)])
def test_hints_name_python_s_switches_only_to_python(language, is_named):
    def warning(spans):
        (only,) = trace_of(spans).warnings
        return only

    top = agent("desk", **sent_from(language))
    assert ("register_dialect" in warning(half_read(**sent_from(language)))) is is_named
    assert ("OTEL_SEMCONV" in warning([top, llm(top)])) is is_named
    assert ("openai-v2" in warning([top, tool(top, "track")])) is is_named


def test_the_hint_for_content_is_the_framework_s_own():
    top = span("haystack.agent.run", None, {"haystack.agent.max_steps": 9})
    (warning,) = trace_of([top, span("haystack.agent.step.llm", top)]).warnings
    assert "HAYSTACK_CONTENT_TRACING_ENABLED" in warning
