"""Under the real `opentelemetry-instrument`."""

import sys
from pathlib import Path

import pytest

from tests.integrations.apps import assert_one_flagged_run, run_app
from tests.support.receiver import GrpcReceiver

pytest.importorskip("opentelemetry.distro", reason="needs the dev extra")

LAUNCHER = [str(Path(sys.executable).with_name("opentelemetry-instrument"))]
TRACES_ONLY = {
    "OTEL_TRACES_EXPORTER": "attribution",
    "OTEL_METRICS_EXPORTER": "none",
    "OTEL_LOGS_EXPORTER": "none",
}
HTTP = TRACES_ONLY | {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}


def test_one_variable_installs_the_real_processor_on_the_distro_protocol():
    # Only the processor, and not an exporter behind the SDK's own, hears of a flush.
    code = "work()\nassert trace.get_tracer_provider().force_flush()\nos._exit(0)"
    with GrpcReceiver() as receiver:
        assert run_app(code, receiver, launcher=LAUNCHER, **TRACES_ONLY).stderr == ""
    assert_one_flagged_run(receiver)


def test_metrics_and_events_arrive_by_exit_and_instrument_adds_nothing(receiver):
    variables = HTTP | {"OTEL_METRICS_EXPORTER": "console", "OTEL_LOGS_EXPORTER": "console"}
    code = "from otel_attribution import instrument\ninstrument()\nwork()"
    result = run_app(code, receiver, launcher=LAUNCHER, **variables)
    assert_one_flagged_run(receiver)
    assert result.stdout.count('"gen_ai.evaluation.result"') == 1
    assert '"name": "attribution.trace.score"' in result.stdout


def test_without_the_variable_nothing_changes_and_no_model_is_loaded(receiver):
    code = "import sys\nwork()\nassert not {'numpy', 'pydantic'} & set(sys.modules)"
    run_app(code, receiver, launcher=LAUNCHER, **HTTP | {"OTEL_TRACES_EXPORTER": "otlp"})
    assert ["attribution.score" in span.attributes for span in receiver.spans] == [False, False]


def test_bad_setting_costs_the_scores_and_not_the_spans(receiver):
    result = run_app("work()", receiver, launcher=LAUNCHER, OTEL_ATTRIBUTION_MODEL="typo", **HTTP)
    (line,) = result.stderr.splitlines()
    assert "spans go out unscored" in line
    assert "typo" in line
    assert len(receiver.spans) == 2


def test_naming_otlp_too_is_warned_of(receiver):
    variables = HTTP | {"OTEL_TRACES_EXPORTER": "otlp,attribution"}
    assert "sent twice" in run_app("work()", receiver, launcher=LAUNCHER, **variables).stderr


def test_distro_that_runs_no_hook_still_scores(receiver):
    code = """
        from opentelemetry.distro import OpenTelemetryConfigurator
        OpenTelemetryConfigurator().configure()
        work()
    """
    run_app(code, receiver, **HTTP)
    assert_one_flagged_run(receiver)
