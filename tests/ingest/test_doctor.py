import json

import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main
from otel_attribution.otlp import spans_to_json
from tests.support.spans import agent, llm, span, tool


@pytest.fixture
def doctor(tmp_path):
    def examine(*spans):
        path = tmp_path / "traces.json"
        path.write_text(json.dumps(spans_to_json(spans)))
        result = CliRunner().invoke(main, ["doctor", str(path)])
        assert result.exit_code == 0, result.output
        return " ".join(result.output.split())

    return examine


def test_whole_traces_need_nothing(doctor):
    top = agent("red\x1b[31m")
    printed = doctor(top, llm(top, "Hi", tokens=(5, 1)), tool(top, "f", {}))
    assert "1 trace with 3 spans: 1 run of 3 steps" in printed
    assert "Nothing that scoring needs is missing" in printed
    assert r"red\x1b[31m" in printed


def test_content_off_names_its_switch_once(doctor):
    top = agent("a")
    printed = doctor(top, llm(top, tokens=(5, 1)), tool(top, "f"))
    assert "model calls with messages 0 of 1" in printed
    assert printed.count("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") == 1


def test_call_recorded_again_in_another_trace_is_found(doctor):
    top = agent("a")
    # The client's span ends first.
    lone, call = llm(None, "Hi", tokens=(5, 1)), llm(top, "Hi", tokens=(5, 1))
    printed = doctor(top, call, lone, llm(None, "Hi", tokens=(8, 1)))
    assert "recorded twice, the second time in a trace of their own (1 seen)" in printed
    assert "wrap each request's calls in one span (in 1 of 3 traces)" in printed


def test_like_warnings_are_summed(doctor):
    printed = doctor(*(llm(agent("lost"), "Hi", tokens=(5, 1)) for _ in range(3)))
    assert printed.count("has no parent") == 1
    assert "(in 3 of 3 traces)" in printed


def test_traces_without_agents_say_so(doctor):
    assert "no span is an agent" in doctor(span("GET /"))


def test_missing_file_exits_2(tmp_path):
    assert CliRunner().invoke(main, ["doctor", str(tmp_path / "none.json")]).exit_code == 2
