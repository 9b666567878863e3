import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main
from otel_attribution.demo.pipeline import SCENARIOS, SHOWN_SEEDS, run_scenarios
from otel_attribution.demo.record import RECORDED_SEEDS
from otel_attribution.demo.record import main as record
from otel_attribution.demo.script import FAULTS, HEALTHY, PLAIN_FAULTS
from otel_attribution.exporters.attributes import span_attributes
from otel_attribution.ingest.files.traces import load_traces
from tests.support.receiver import HttpReceiver


@pytest.fixture(scope="module")
def runs():
    return run_scenarios()


def demo(*arguments, **environment):
    return CliRunner().invoke(main, ["demo", *arguments], env={"COLUMNS": "80", **environment})


def test_what_is_drawn_is_what_the_processor_exported(runs):
    for run in runs:
        drawn = span_attributes(run.analysis)
        assert drawn.keys() == {span.span_id for span in run.spans}
        for span in run.spans:
            for name, value in drawn[span.span_id].items():
                assert span.attributes[name] == pytest.approx(value, abs=0.002), name


@pytest.mark.parametrize("fault", FAULTS + PLAIN_FAULTS)
def test_each_fault_is_flagged_and_traced_to_the_step_that_was_broken(runs, fault):
    (run,) = [run for run in runs if run.scenario == fault]
    assert run.is_flagged
    assert run.is_traced_to_fault


def test_the_plain_faults_are_found_without_calibration(runs):
    plain = [run.analysis.report for run in runs if run.scenario in PLAIN_FAULTS]
    assert not any(report.calibrated for report in plain)
    assert [report.root_cause.signal for report in plain] == [
        "unperformed_action",
        "failed_write",
        "answer_from_nothing",
        "cut_off",
        "call_as_text",
    ]


def test_no_healthy_run_is_flagged(runs):
    assert {run.is_flagged for run in runs if run.scenario == HEALTHY} == {False}


def test_it_fits_two_screens_says_it_is_scripted_and_says_what_to_do_next():
    result = demo()
    assert (result.exit_code, result.stderr) == (0, "")
    assert len(result.stdout.splitlines()) <= 120
    assert "replies are scripted" in " ".join(result.stdout.split())
    assert "AttributionSpanProcessor(" in result.stdout


def test_an_endpoint_gets_each_span_once_with_its_score(runs):
    with HttpReceiver() as receiver:
        result = demo("--endpoint", receiver.endpoint)
    spans = receiver.spans
    assert f"sent: {len(spans)} spans" in result.stderr
    assert (
        len({span.span_id for span in spans}) == sum(len(run.spans) for run in runs) == len(spans)
    )
    assert len({span.trace_id for span in spans}) == len(SCENARIOS)
    assert all(0 <= span.attributes["attribution.score"] <= 1 for span in spans)


def test_a_refusing_endpoint_is_an_error():
    with HttpReceiver() as receiver:
        receiver.refusing = True
        result = demo("--endpoint", receiver.endpoint)
    assert result.exit_code == 2
    assert "400" in result.stderr


def test_a_bad_url_fails_before_anything_is_shown():
    result = demo("--endpoint", "not a url")
    assert (result.exit_code, result.stdout) == (2, "")


def test_the_users_sampler_and_limits_do_not_change_the_demo():
    limits = {"OTEL_TRACES_SAMPLER": "always_off", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "8"}
    shown = [demo(**environment).stdout.partition("Result")[2] for environment in ({}, limits)]
    assert shown[0] == shown[1] != ""


def test_a_disabled_sdk_is_named():
    result = demo(OTEL_SDK_DISABLED="true")
    assert result.exit_code == 2
    assert "OTEL_SDK_DISABLED" in result.stderr


def test_the_recorded_runs_repeat_are_healthy_and_are_not_the_shown_ones(tmp_path):
    files = [tmp_path / "first.jsonl", tmp_path / "second.jsonl"]
    for file in files:
        assert CliRunner().invoke(record, [str(file)]).exit_code == 0
    assert files[0].read_bytes() == files[1].read_bytes()
    recorded = [run for trace in load_traces(files[0], pytest.fail) for run in trace.runs]
    assert len(recorded) == len(RECORDED_SEEDS)
    assert all(step.recovered for run in recorded for step in run.steps if step.failed)
    assert set(RECORDED_SEEDS).isdisjoint(SHOWN_SEEDS)
