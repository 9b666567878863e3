"""Stored labels name the ids that a chat log's steps were given, so those must not change."""

from otel_attribution import analyze
from tests.support.trace_files import write


def test_a_tool_step_that_is_inferred_moves_no_other_id(tmp_path):
    said = [
        ("user", "Weather?"),
        ("assistant", "Action: weather\nAction Input: Oslo"),
        ("user", "Observation: rain"),
        ("assistant", "It rains."),
    ]
    log = {"messages": [{"role": role, "content": content} for role, content in said]}
    (report,) = analyze(write(tmp_path / "log.json", log))
    assert [step.kind for step in report.steps] == ["agent", "llm", "tool", "llm"]
    released = ["aba75f8c109d2a0e", "9c733a8d56f888c4", "6ef309842b47f0a2"]
    assert [step.span_id for step in report.steps if step.kind != "tool"] == released
