"""Spans captured from ten frameworks, against what really happened."""

import json
from dataclasses import replace

from otel_attribution.ingest import hints
from otel_attribution.ingest.files.traces import load_traces, read_traces
from otel_attribution.schemas.span import Scope
from tests.support.spans import trace_of


def test_every_capture_is_counted_right_or_warns(shared):
    folder = shared / "data" / "frameworks"
    for name, truth in json.loads((folder / "expected.json").read_text()).items():
        traces = list(load_traces([folder / name], print))
        runs = [run for trace in traces for run in trace.runs]
        steps = {step.span_id: step for run in runs for step in run.steps}
        warned = any(set(trace.warnings) - {hints.no_messages((), "python")} for trace in traces)
        assert warned == bool(truth["usage_not_in_spans"]), name
        assert any(run.crashed for run in runs) == ("fatal" in name), name
        if not warned:
            tokens = [step.input_tokens for step in steps.values() if step.kind == "llm"]
            assert (len(tokens), sum(tokens)) == (truth["llm_calls"], truth["input_tokens"]), name
        if failing := truth["first_failing_tool_span_id"]:
            assert steps[failing].error in ("raised", "returned"), name
            assert steps[failing].recovered == ("fatal" not in name), name


def test_trees_are_the_same_without_scopes_as_the_console_exporter_writes_them(shared):
    for path in (shared / "data" / "frameworks").glob("*.jsonl"):
        for group in read_traces([path], print):
            bare = [replace(span, scope=Scope()) for span in group.spans]
            assert trace_of(bare) == trace_of(group.spans), path.name


def test_other_emitters_files_are_counted_right(shared):
    folder = shared / "data" / "cases" / "emitters"
    for name, truth in json.loads((folder / "expected.json").read_text()).items():
        traces = list(load_traces([folder / name], print))
        kinds = [step.kind for trace in traces for run in trace.runs for step in run.steps]
        counts = {"llm_steps": kinds.count("llm"), "tool_steps": kinds.count("tool")}
        assert kinds, name
        assert not any(trace.unread for trace in traces), name
        assert counts == {key: truth.get(key, count) for key, count in counts.items()}, name
