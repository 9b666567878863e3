"""`instrument(vendor=...)` on stand-ins. tests/vendors has the real SDKs."""

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExportResult

from otel_attribution import AttributionError, instrument, record_outcome
from tests.processors.harness import Backend

AGENT = {"gen_ai.operation.name": "invoke_agent"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "Error: 503"}


@pytest.fixture(params=[BatchSpanProcessor, SimpleSpanProcessor])
def with_vendor(request):
    """Makes a provider with a processor for each backend, which leaves out spans named "web"."""

    class Filtering(request.param):
        __module__ = "langfuse.processor"

        def on_end(self, span):
            if span.name != "web":
                super().on_end(span)

    provider = TracerProvider(shutdown_on_exit=False)

    def with_vendor(*backends):
        for backend in backends:
            provider.add_span_processor(Filtering(backend))
        return provider

    yield with_vendor
    provider.shutdown()


def failed_run(provider, tools=1):
    start = provider.get_tracer("app").start_as_current_span
    with start("agent", attributes=AGENT):
        with start("web"):
            for _ in range(tools):
                provider.get_tracer("app").start_span("tool", attributes=TOOL).end()
        record_outcome(False)


def names(backend):
    return sorted(span.name for span in backend.spans)


def test_each_export_gets_the_spans_that_its_filter_accepts_once(with_vendor, backend):
    provider = with_vendor(backend, second := Backend())
    instrument(tracer_provider=provider, vendor="langfuse", on_anomaly=(reports := []).append)

    failed_run(provider)
    provider.shutdown()

    assert len(reports) == 1
    for each in (backend, second):
        assert (names(each), each.shutdowns) == (["agent", "tool"], 1)
        assert each.named("agent").attributes["attribution.trace.status"] == "complete"
        assert each.named("tool").attributes["attribution.role"] == "root_cause"


def test_a_trace_larger_than_the_vendors_queue_is_whole(with_vendor, backend, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "8")
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "8")
    provider = with_vendor(backend)
    instrument(tracer_provider=provider, vendor="langfuse")

    failed_run(provider, tools=100)

    assert provider.force_flush()
    assert len(backend.spans) == 101


def test_a_late_span_follows_its_trace(with_vendor, backend):
    provider = with_vendor(backend)
    processor = instrument(tracer_provider=provider, vendor="langfuse")
    tracer = provider.get_tracer("app")

    with tracer.start_as_current_span("agent", attributes=AGENT):
        tracer.start_span("tool", attributes=TOOL).end()
        processor.force_flush()
        record_outcome(False)
    processor.force_flush()

    assert names(backend) == ["agent", "attribution", "tool"]


@pytest.mark.parametrize("failure", [lambda spans: SpanExportResult.FAILURE, lambda spans: 1 / 0])
def test_one_failing_export_costs_the_other_nothing(with_vendor, backend, failure):
    broken = Backend()
    broken.export = failure
    provider = with_vendor(broken, backend)
    processor = instrument(tracer_provider=provider, vendor="langfuse")

    failed_run(provider)

    assert not processor.force_flush()
    assert names(backend) == ["agent", "tool"]


def test_the_vendor_exports_on_after_our_shutdown_and_can_be_joined_again(with_vendor, backend):
    provider = with_vendor(backend)
    instrument(tracer_provider=provider, vendor="langfuse").shutdown()
    failed_run(provider)
    provider.force_flush()
    instrument(tracer_provider=provider, vendor="langfuse")
    failed_run(provider)
    provider.force_flush()

    scored = ["attribution.score" in span.attributes for span in backend.spans]
    assert (scored, backend.shutdowns) == ([False, False, True, True], 0)


@pytest.mark.parametrize("vendor", ["logfire", "phoenix", "mlflow"])
def test_a_vendor_that_is_not_set_up_is_warned_of(with_vendor, backend, caplog, vendor):
    provider = with_vendor(backend)
    instrument(tracer_provider=provider, vendor=vendor)
    failed_run(provider)
    provider.force_flush()

    assert f"{vendor} exports nothing from this tracer provider" in caplog.text
    assert names(backend) == ["agent", "tool"]


def test_the_default_endpoint_beside_a_vendor_is_warned_of(
    with_vendor, backend, caplog, monkeypatch
):
    monkeypatch.setattr("otel_attribution.integrations.instrument.otlp_span_exporter", Backend)
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT", raising=False)
    instrument(tracer_provider=with_vendor(backend))
    assert 'call instrument(vendor="langfuse")' in caplog.text


def test_bad_arguments_are_refused(backend):
    with pytest.raises(AttributionError, match="give one of logfire, langfuse, phoenix, mlflow"):
        instrument(vendor="acme")
    with pytest.raises(AttributionError, match="give exporter or vendor"):
        instrument(backend, vendor="logfire")
