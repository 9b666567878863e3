import os

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExportResult
from opentelemetry.trace import NoOpTracerProvider

from otel_attribution import AttributionError, AttributionSpanExporter, instrument, record_outcome
from otel_attribution.integrations.instrument import otlp_span_exporter
from tests.gateway.harness import Backend as HttpBackend
from tests.integrations.apps import assert_one_flagged_run, base_url, run_app
from tests.processors.harness import App, Backend
from tests.support.receiver import GrpcReceiver, HttpReceiver


@pytest.fixture
def provider(monkeypatch, receiver):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", base_url(receiver))
    provider = TracerProvider(shutdown_on_exit=False)
    yield provider
    provider.shutdown()


def one_span(provider):
    provider.get_tracer("app").start_span("request").end()
    assert provider.force_flush()


def test_one_line_makes_a_provider_from_the_standard_variables(receiver):
    result = run_app(
        "from otel_attribution import instrument\nassert instrument() is instrument()\nwork()",
        receiver,
        OTEL_SERVICE_NAME="shop",
        OTEL_EXPORTER_OTLP_HEADERS="x-team=blue",
    )
    assert_one_flagged_run(receiver)
    assert receiver.spans[0].resource["service.name"] == "shop"
    assert [headers["x-team"] for headers in receiver.headers] == ["blue"]  # And no metrics.
    assert result.stderr == ""


def test_failed_set_up_leaves_the_app_free_to_set_its_own_provider(receiver):
    code = """
        from opentelemetry.sdk.trace import TracerProvider
        from otel_attribution import AttributionError, instrument
        try:
            instrument(max_hold_seconds=-1)
        except AttributionError:
            trace.set_tracer_provider(own := TracerProvider())
        instrument()
        assert trace.get_tracer_provider() is own
        work()
    """
    run_app(code, receiver)
    assert_one_flagged_run(receiver)


def test_protocol_for_traces_beats_the_general_one(provider, monkeypatch):
    with GrpcReceiver() as grpc:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", grpc.endpoint)
        instrument(tracer_provider=provider)
        one_span(provider)
        assert len(grpc.spans) == 1


def test_grpc_port_implies_grpc(provider, monkeypatch):
    from opentelemetry.exporter.otlp.proto.grpc import trace_exporter

    monkeypatch.setattr(trace_exporter, "OTLPSpanExporter", Backend)  # So no channel is opened.
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector.invalid:4317/")
    assert isinstance(otlp_span_exporter(), Backend)


def test_unknown_protocol_names_its_variable(provider, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "udp")
    with pytest.raises(AttributionError, match="OTEL_EXPORTER_OTLP_PROTOCOL is 'udp'; set it to"):
        instrument(tracer_provider=provider)


class Refusing:
    __slots__ = ()  # So it cannot be weakly referenced.

    def add_span_processor(self, processor):
        raise NotImplementedError


@pytest.mark.parametrize("odd", [NoOpTracerProvider(), Refusing(), {}])
def test_provider_without_processors_is_warned_of(backend, caplog, odd):
    instrument(backend, tracer_provider=odd)
    assert f"a {type(odd).__name__} takes no span processor" in caplog.text
    assert backend.shutdowns == 1


def test_a_providers_default_processor_is_kept(backend):
    class Replacing(TracerProvider):
        def add_span_processor(self, processor, replace_default_processor=True):
            self.is_replaced = replace_default_processor

    instrument(backend, tracer_provider=(replacing := Replacing())).shutdown()
    assert replacing.is_replaced is False


def test_a_processor_that_refers_to_its_provider_is_no_obstacle(provider, backend):
    other = SimpleSpanProcessor(Backend())
    other.provider = provider
    provider.add_span_processor(other)
    instrument(backend, tracer_provider=provider)
    one_span(provider)
    assert len(backend.spans) == 1


def test_exporter_none_scores_but_exports_nothing(provider, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "None")
    instrument(tracer_provider=provider, on_anomaly=(reports := []).append)
    agent = {"gen_ai.operation.name": "invoke_agent"}
    with provider.get_tracer("app").start_as_current_span("agent", attributes=agent):
        record_outcome(False)
    assert provider.force_flush()
    assert (len(reports), receiver.headers) == (1, [])


def test_a_given_exporter_beats_exporter_none(provider, backend, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    instrument(backend, tracer_provider=provider)
    one_span(provider)
    assert len(backend.spans) == 1


def test_metrics_have_the_tracer_providers_resource(receiver):
    code = """
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from otel_attribution import instrument
        trace.set_tracer_provider(TracerProvider(resource=Resource({"service.name": "shop"})))
        instrument()
        work()
    """
    with HttpBackend().start() as server:
        endpoint = server.url.removesuffix("/v1/traces")
        run_app(code, receiver, OTEL_EXPORTER_OTLP_ENDPOINT=endpoint, OTEL_METRICS_EXPORTER="otlp")
    [metrics] = ExportMetricsServiceRequest.FromString(
        server.at("/v1/metrics")[-1].body
    ).resource_metrics
    assert [(a.key, a.value.string_value) for a in metrics.resource.attributes] == [
        ("service.name", "shop")
    ]


def test_processor_added_by_hand_is_found(make_app, caplog):
    app = make_app()
    assert instrument(Backend(), tracer_provider=app.provider) is app.processor
    assert "ignored its arguments" in caplog.text


def test_vendor_provider_gets_one_processor_until_it_is_shut_down(backend):
    class Vendor(list):
        add_span_processor = list.append  # And it is unhashable, as Logfire's is.

    vendor = Vendor([None])
    first = instrument(backend, tracer_provider=vendor)
    assert instrument(backend, tracer_provider=vendor) is first
    first.shutdown()
    second = instrument(backend, tracer_provider=vendor)
    second.shutdown()
    assert vendor == [None, first, second]


@pytest.mark.parametrize("added", ["before", "after"])
def test_second_route_to_the_same_endpoint_is_warned_of_once(provider, receiver, caplog, added):
    if added == "before":
        provider.add_span_processor(BatchSpanProcessor(receiver.exporter()))
    instrument(tracer_provider=provider)
    if added == "after":
        provider.add_span_processor(BatchSpanProcessor(receiver.exporter()))
    one_span(provider)
    one_span(provider)
    assert len(receiver.spans) == 4
    assert caplog.text.count("each span is sent twice, since a BatchSpanProcessor") == 1


def test_shared_exporter_is_warned_of(make_app, backend, caplog):
    app = make_app()
    app.provider.add_span_processor(SimpleSpanProcessor(backend))
    app.tool()
    assert "sent twice" in caplog.text


@pytest.mark.parametrize(
    ("other", "is_same"),
    [("store:4317", True), ("elsewhere:4317", False), ("http://store:6006/v1/traces", False)],
)
def test_both_ports_of_one_receiver_are_one_place(make_app, backend, caplog, other, is_same):
    second = Backend()
    backend._endpoint, second._endpoint = "http://store:4318/v1/traces", other
    app = make_app()
    app.provider.add_span_processor(SimpleSpanProcessor(second))
    app.tool()
    assert ("sent twice" in caplog.text) is is_same


def test_second_backend_is_no_cause_for_a_warning(provider, caplog):
    with HttpReceiver() as other:
        provider.add_span_processor(SimpleSpanProcessor(other.exporter()))
        provider.add_span_processor(SimpleSpanProcessor(Backend()))
        instrument(tracer_provider=provider)
        one_span(provider)
    assert caplog.text == ""


def test_adapter_behind_a_batch_processor_delivers_at_exit(receiver):
    code = """
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from otel_attribution import AttributionSpanExporter, instrument
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(BatchSpanProcessor(AttributionSpanExporter(OTLPSpanExporter())))
        instrument()
        work()
    """
    assert run_app(code, receiver).stderr == ""
    assert_one_flagged_run(receiver)


def test_adapter_takes_the_settings_flushes_and_shuts_down(backend):
    with pytest.raises(AttributionError, match="max_hold_seconds"):
        AttributionSpanExporter(backend, max_hold_seconds=-1)
    adapter = AttributionSpanExporter(backend)
    App(SimpleSpanProcessor(adapter)).run()
    assert adapter.force_flush()
    assert backend.named("agent").attributes["attribution.trace.status"] == "complete"
    adapter.shutdown()
    assert (len(backend.spans), backend.shutdowns) == (3, 1)
    assert adapter.export(backend.spans[:1]) is SpanExportResult.FAILURE
