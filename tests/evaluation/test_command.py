import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main
from otel_attribution.otlp import spans_to_json
from tests.support.spans import agent, feedback, llm, outcome, span, tool


@pytest.fixture
def app(tmp_path):
    class App:
        good = agent("support", task="Where is my order?")
        bad = agent("support", task="Where is my order?", error="KeyError: order")
        broken = tool(bad, "lookup", {"id": 1}, error="KeyError: order")
        request = span("GET /orders", broken)
        plain = span("GET /health")
        spans = (good, llm(good, reply="On its way."), bad, broken, request, plain)

        def arguments(self, *labels):
            (tmp_path / "runs.json").write_text(json.dumps(spans_to_json(self.spans)))
            (tmp_path / "labels").write_text("\n".join(map(json.dumps, labels)))
            return ["evaluate", str(tmp_path / "runs.json"), "--labels", str(tmp_path / "labels")]

        def evaluate(self, *labels, options=("--json",)):
            return CliRunner().invoke(main, [*self.arguments(*labels), *options])

    return App()


def label(top, **fields):
    return {"trace_id": top.trace_id, **fields}


def test_the_tables_show_the_model_beside_the_rules(app):
    bad = label(app.bad, success=False, root_cause_span_id=app.broken.span_id)
    result = app.evaluate(label(app.good, success=True), bad, options=())
    rows = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert (result.exit_code, result.stderr) == (0, "")
    assert "2 evaluated, 1 without a label" in rows[0]
    assert "first error 100% [2, 100] 100% [2, 100] 100% [2, 100]" in rows
    assert "model 1.00 [1.00, 1.00] 100% [2, 100] 0.0% [0.0, 97.5]" in rows
    assert "errors in top fifth: needs errors with a span_id" in rows


def test_feedback_and_outcomes_are_the_default_labels_and_the_model_does_not_see_them(app):
    quiet = agent("support", task="Where is my order?")
    wrong = llm(quiet, reply="On its way.")
    fine = agent("support", task="Where is my order?", events=[outcome(True)])
    thumb = feedback(quiet, False, span_id=wrong.span_id)
    app.spans += (quiet, wrong, thumb, fine, llm(fine, reply="On its way."))
    result = json.loads(CliRunner().invoke(main, [*app.arguments()[:2], "--json"]).stdout)
    assert (result["traces"], result["unlabelled_traces"]) == (2, 3)  # The crash is no label.
    detecting = result["detecting"]["model"]
    assert [detecting[name]["value"] for name in ("failed_flagged", "false_alarms")] == [0, 0]
    assert result["locating"]["last model call"]["step_accuracy"]["value"] == 1


def test_with_no_labels_of_either_kind_it_asks_for_a_file(app):
    result = CliRunner().invoke(main, app.arguments()[:2])
    assert result.exit_code == 2
    assert "no run has feedback or a recorded outcome; give --labels" in result.stderr


def test_measures_without_labels_are_left_out_with_what_they_need(app):
    result = json.loads(app.evaluate(label(app.good, success=True)).stdout)
    assert result["locating"] == {}
    assert result["detecting"]["model"] == {
        "false_alarms": {"value": 0, "low": 0, "high": 0.975, "n": 1}
    }
    assert result["left_out"]["step_accuracy"] == "root_cause_span_id"


def test_a_label_on_a_plumbing_span_counts_for_the_step_around_it(app):
    result = app.evaluate(label(app.bad, root_cause_span_id=app.request.span_id))
    assert json.loads(result.stdout)["locating"]["first error"]["step_accuracy"]["value"] == 1
    assert result.stderr == ""


def test_labels_that_match_nothing_are_reported(app):
    result = app.evaluate(
        label(app.bad, success=False, root_cause_span_id="f" * 16, root_cause_agent="ghost"),
        label(app.plain, success=True),
        {"trace_id": "e" * 32, "success": True},
    )
    printed = json.loads(result.stdout)
    assert printed["unmatched"] == {
        "traces": ["e" * 32],
        "spans": [f"{app.bad.trace_id}/{'f' * 16}"],
        "agents": [f"{app.bad.trace_id}/ghost"],
    }
    assert printed["unscored_traces"] == [app.plain.trace_id]
    assert {"step_accuracy", "false_alarms"} <= printed["left_out"].keys()
    assert result.stderr.count("warning:") == 4


def test_labels_for_other_traces_are_an_error(app):
    result = app.evaluate({"trace_id": "e" * 32, "success": True})
    assert (result.exit_code, result.stdout) == (2, "")
    assert "no label's trace_id is among the traces" in result.stderr


def test_labels_that_say_nothing_are_an_error(app):
    result = app.evaluate(label(app.good))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "nothing to measure" in result.stderr


def test_it_needs_no_extra(app):
    hide = "import sys; sys.modules.update(torch=None, sklearn=None, onnx=None, litellm=None)"
    code = f"{hide}; from otel_attribution.cli.main import main; main()"
    command = [sys.executable, "-c", code, *app.arguments(label(app.good, success=True))]
    assert "false alarms" in subprocess.run(command, capture_output=True, text=True).stdout
