"""Feedback is a run's outcome, in whichever file it is."""

import json

import pytest

from otel_attribution import analyze
from otel_attribution.training.examples import label_runs
from tests.support.episodes import analysis_of
from tests.support.spans import agent, feedback, llm, only_run, outcome, span, tool, trace_of
from tests.support.trace_files import crashed_run, healthy_run, otlp_line, read, write


def files(folder, run, *late):
    write(folder / "monday.jsonl", otlp_line(run))
    write(folder / "friday.jsonl", otlp_line(late))
    return folder


def test_failure_in_another_file_flags_the_run_and_adds_no_step_or_warning(tmp_path, cli):
    run = healthy_run()
    folder = files(tmp_path, run, feedback(run[0], False, label="thumbs_down", score=0.1))
    (report,) = analyze(folder)
    assert (report.anomalous, report.status, report.warnings) == (True, "complete", [])
    assert [step.span_id for step in report.steps] == [each.span_id for each in run]
    evaluation = json.loads(cli("episodes", folder).stdout)["evaluation"]
    assert (evaluation["success"], evaluation["score"]) == (False, 0.1)
    assert evaluation["failure_mode_label"] == "thumbs_down"


@pytest.mark.parametrize("position", [1, 2, 3])
def test_named_step_is_the_root_cause_and_a_label_for_calibration(position):
    run = healthy_run()
    spans = [*run, feedback(run[0], "false", span_id=run[position].span_id.upper())]
    report = analysis_of(spans).report
    assert (report.root_cause.span_id, report.source) == (run[position].span_id, "feedback")
    assert (report.root_cause.confidence, report.steps[position].rank) == (1, 1)
    (labeled,) = label_runs([trace_of(spans)], {}, 0, pytest.fail)
    assert (labeled.success, labeled.cause_weights) == (False, {position: 1})


def test_feedback_that_a_run_was_fine_overrules_a_crash():
    run = crashed_run()
    spans = [*run, feedback(run[0], True)]
    assert not analysis_of(spans).report.anomalous
    assert label_runs([trace_of(spans)], {}, 0, pytest.fail)[0].success is True


def test_latest_feedback_decides_and_a_bare_score_does_not():
    top = agent("support", events=[outcome(False)])
    call = tool(top, "refund")
    late = [
        feedback(top, False, span_id=call.span_id, label="wrong"),
        feedback(top, True),
        feedback(top, None, score=0.5),
    ]
    found = only_run([*reversed(late), top, call]).outcome
    assert (found.success, found.score, found.label, found.root_cause_span_id) == (
        True,
        0.5,
        None,
        None,
    )


def test_parent_or_named_span_chooses_among_a_traces_runs():
    request = span("POST /chat")
    first, second = agent("first", request), agent("second", request)
    client = span("GET", call := tool(second, "track"))
    spans = [request, first, llm(first), second, call, client]

    def outcomes(late):
        runs = trace_of([*spans, late]).runs
        return [run.outcome and (run.success, run.outcome.root_cause_span_id) for run in runs]

    assert outcomes(feedback(request, False)) == [(False, None)] * 2
    assert outcomes(feedback(request, False, first.span_id)) == [(False, None), None]
    assert outcomes(feedback(request, False, span_id=first.span_id)) == [(False, None), None]
    assert outcomes(feedback(request, False, span_id=client.span_id)) == [
        None,
        (False, call.span_id),
    ]
    unknown = trace_of([*spans, feedback(request, False, span_id="e" * 16)])
    assert "blames no step" in unknown.warnings[0]


def test_feedback_without_its_run_says_so_in_every_output(tmp_path, cli):
    folder = files(tmp_path / "in", healthy_run(), feedback(agent("gone"), False))
    result = cli("analyze", folder, "--html", tmp_path / "page.html")
    assert (result.exit_code, "feedback and no run" in result.stdout) == (0, True)
    (report,) = analyze(folder / "friday.jsonl")
    assert (report.anomalous, report.source, report.runs) == (True, "feedback", [])


def test_scored_copy_keeps_the_feedback_and_flags_it(tmp_path, cli):
    run = healthy_run()
    out = tmp_path / "scored.jsonl"
    cli("analyze", files(tmp_path / "in", run, feedback(run[0], False)), "--otlp-out", out)
    (late,) = [each for each in read(out)[0] if each.name == "attribution.feedback"]
    assert late.attributes["attribution.feedback.success"] is False
    assert late.attributes["attribution.trace.anomalous"] is True
    assert analyze(out)[0].anomalous
