"""Metrics, evaluation events and `on_anomaly`."""

import json
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from otel_attribution import AttributionError, AttributionSpanProcessor, record_outcome
from otel_attribution.exporters.metrics import RunMetrics
from otel_attribution.exporters.step_metrics import MAX_AGENTS
from otel_attribution.schemas.span import Event
from tests.integrations.apps import run_app
from tests.processors.harness import blame
from tests.support import spans


def fail(app, name="agent"):
    with app.agent(name):
        app.tool(error="TimeoutError: no answer")
        record_outcome(False)


def blamed(agent):
    return blame(spans.trace_of([spans.agent(agent)]), lambda run: run.steps[0])


def watch():
    return SimpleNamespace(add=lambda report: None, is_drifting=False)


def test_each_run_counts_once_however_its_trace_is_exported(make_app, meters):
    app = make_app()
    app.run()
    with app.span("request"):
        fail(app, "first")
        assert app.processor.force_flush()
        fail(app, "second")
    assert app.processor.shutdown()
    assert +meters.totals("attribution.traces", "status") == {"complete": 3}
    assert +meters.totals("attribution.traces", "calibrated") == {False: 3}
    assert meters.totals("attribution.traces.anomalous", None) == {None: 2}
    assert +meters.totals("attribution.root_causes", "agent") == {"first": 1, "second": 1}
    assert +meters.totals("attribution.root_causes", "category") == {"Timeout Issues": 2}


def test_series_exist_at_zero_before_the_first_failure(make_app, meters):
    app = make_app()
    assert dict(meters.totals("attribution.traces.anomalous", None)) == {None: 0}
    assert dict(meters.totals("attribution.traces", "status")) == {"complete": 0, "partial": 0}
    app.run("billing")
    assert app.processor.force_flush()
    assert dict(meters.totals("attribution.root_causes", "agent")) == {"billing": 0, "other": 0}
    assert "Timeout Issues" in meters.totals("attribution.root_causes", "category")


def test_labels_overflow_to_other(meters):
    count = RunMetrics(watch(), meters.provider)
    for number in range(MAX_AGENTS + 8):
        count(blamed(f"agent {number}"))
    odd = blamed("agent 0")
    odd.report.runs[0].root_cause.category = "Made Up"
    count(odd)
    by_agent = meters.totals("attribution.root_causes", "agent")
    assert (len(by_agent), by_agent["agent 0"], by_agent["other"]) == (MAX_AGENTS + 1, 2, 8)
    assert meters.totals("attribution.root_causes", "category")["other"] == 1


def test_drift_shows_in_every_collection_even_for_a_second_processor(meters, caplog):
    drift, calm = watch(), RunMetrics(watch(), meters.provider)
    drifting = RunMetrics(drift, meters.provider)
    calm(blamed("agent"))
    assert dict(meters.totals("attribution.drift", None)) == {None: 0}
    drift.add, drift.is_drifting = lambda report: "scores have drifted", True
    drifting(blamed("agent"))
    assert [meters.totals("attribution.drift", None)[None] for _ in range(2)] == [1, 1]
    assert caplog.messages == ["otel-attribution: scores have drifted"]


def test_prometheus_names_and_zeros_with_a_meter_provider_set_late(receiver):
    pytest.importorskip("opentelemetry.exporter.prometheus", reason="needs the dev extra")
    code = """
        from opentelemetry import metrics
        from opentelemetry.exporter.prometheus import PrometheusMetricReader
        from opentelemetry.sdk.metrics import MeterProvider
        from prometheus_client import REGISTRY
        from otel_attribution import instrument

        def show():
            samples = [sample for family in REGISTRY.collect() for sample in family.samples]
            for name in "traces_total traces_anomalous_total trace_score_count drift".split():
                found = [each.value for each in samples if each.name == "attribution_" + name]
                print(sum(found) if found else None)

        processor = instrument()
        metrics.set_meter_provider(MeterProvider([PrometheusMetricReader()]))
        show()
        work()
        processor.force_flush()
        show()
    """
    shown = run_app(code, receiver).stdout.split()
    assert (shown[:4], shown[4:]) == (["0", "0", "None", "0"], ["1", "1", "1", "0"])


def test_instrument_sends_metrics_on_request_and_leaves_the_global_provider_unset(receiver):
    code = """
        from opentelemetry import metrics
        from opentelemetry.exporter.otlp.proto.http import metric_exporter
        from opentelemetry.sdk.metrics.export import ConsoleMetricExporter
        from otel_attribution import instrument
        metric_exporter.OTLPMetricExporter = ConsoleMetricExporter
        before = metrics.get_meter_provider()
        instrument()
        assert metrics.get_meter_provider() is before
        work()
    """
    sent = json.loads(run_app(code, receiver, OTEL_METRICS_EXPORTER="otlp").stdout)
    found = {
        m["name"]: m["data"] for m in sent["resource_metrics"][0]["scope_metrics"][0]["metrics"]
    }
    assert found["attribution.traces.anomalous"]["data_points"][0]["value"] == 1
    assert 0.99 in found["attribution.trace.score"]["data_points"][0]["explicit_bounds"]


def test_evaluation_event_is_parented_to_the_run_and_never_read_as_an_outcome(receiver):
    code = """
        from opentelemetry._logs import set_logger_provider
        from opentelemetry.sdk._logs import LoggerProvider, export
        from otel_attribution import instrument
        processor = instrument()
        set_logger_provider(provider := LoggerProvider())
        exporter = export.ConsoleLogRecordExporter(formatter=lambda r: r.to_json(None) + "\\n")
        provider.add_log_record_processor(export.SimpleLogRecordProcessor(exporter))
        for success in (False, True):
            work(success)
            processor.force_flush()
    """
    bad, good = map(json.loads, run_app(code, receiver).stdout.splitlines())
    run_root = next(span for span in receiver.spans if span.name == "agent")
    assert (bad["trace_id"], bad["span_id"]) == (f"0x{run_root.trace_id}", f"0x{run_root.span_id}")
    assert bad["event_name"] == "gen_ai.evaluation.result"
    assert bad["attributes"] == {
        "gen_ai.evaluation.name": "attribution.trace.score",
        "gen_ai.evaluation.score.value": run_root.attributes["attribution.trace.score"],
        "gen_ai.evaluation.score.label": "anomalous",
        "gen_ai.evaluation.explanation": run_root.attributes["attribution.root_cause.summary"],
    }
    assert good["attributes"]["gen_ai.evaluation.score.label"] == "normal"
    # Some backends move such a record onto its span.
    moved = replace(spans.agent("agent"), events=[Event(bad["event_name"], 0, bad["attributes"])])
    assert spans.only_run([moved]).outcome is None


def test_on_anomaly_hears_of_flagged_traces_alone_off_the_app_thread(make_app):
    heard = []
    app = make_app(on_anomaly=lambda report: heard.append((report, threading.current_thread())))
    app.run("healthy")
    fail(app, "billing")
    assert app.processor.force_flush()
    ((report, thread),) = heard
    assert report.root_cause.agent == "billing"
    assert thread is not threading.current_thread()


def test_on_anomaly_that_raises_costs_nothing(make_app, backend, meters):
    app = make_app(on_anomaly=lambda report: 1 / 0)
    fail(app)
    fail(app)
    assert app.processor.shutdown()
    assert len(backend.spans) == 4
    assert meters.totals("attribution.traces.anomalous", None) == {None: 2}
    assert meters.totals("attribution.processor.errors", "stage") == {"observer": 2}


async def page(report):
    pass


@pytest.mark.parametrize("callback", [page, "https://pager.invalid"])
def test_on_anomaly_that_could_never_run_is_refused(backend, callback):
    with pytest.raises(AttributionError, match="on_anomaly must be a plain function"):
        AttributionSpanProcessor(backend, on_anomaly=callback)
