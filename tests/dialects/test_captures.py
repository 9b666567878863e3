"""Spans captured from ten frameworks, against what really happened."""

import json

from otel_attribution.ingest.files import load_traces


def test_every_capture_is_counted_right_or_warns(shared):
    folder = shared / "data" / "frameworks"
    for name, truth in json.loads((folder / "expected.json").read_text()).items():
        traces = list(load_traces([folder / name], print))
        runs = [run for trace in traces for run in trace.runs]
        steps = {step.span_id: step for run in runs for step in run.steps}
        warned = any(trace.warnings for trace in traces)
        assert warned == bool(truth["usage_not_in_spans"]), name
        assert any(run.crashed for run in runs) == ("fatal" in name), name
        if not warned:
            tokens = [step.input_tokens for step in steps.values() if step.kind == "llm"]
            assert (len(tokens), sum(tokens)) == (truth["llm_calls"], truth["input_tokens"]), name
        if failing := truth["first_failing_tool_span_id"]:
            assert steps[failing].error in ("raised", "returned"), name
            assert steps[failing].recovered == ("fatal" not in name), name
