import pytest

from tests.vendors.recipes import recipe

APP = """
    import contextlib, mlflow
    mlflow.set_experiment("shop")

    @mlflow.trace(span_type="TOOL")
    def tool(order):
        raise ConnectionError("503 Service Unavailable")

    @mlflow.trace(span_type="AGENT")
    def agent(question):
        return tool(7)

    def ask():
        with contextlib.suppress(ConnectionError):
            agent("Where is my order?")
"""


@pytest.fixture
def run_mlflow(run, sink):
    def run_mlflow(*parts, **variables):
        return run(APP, *parts, MLFLOW_TRACKING_URI=sink.url, **variables)

    return run_mlflow


def assert_tool_is_blamed(sink):
    assert sorted(span.name for span in sink.spans) == ["agent", "tool"]
    verdict = sink.named("agent").attributes
    assert verdict["attribution.trace.anomalous"] is True
    assert verdict["attribution.root_cause.span_id"] == sink.named("tool").span_id
    assert sink.named("tool").attributes["attribution.role"] == "root_cause"


@pytest.mark.parametrize("is_async", ["true", "false"])
def test_the_recipe_puts_verdicts_on_mlflows_spans_at_exit(run_mlflow, sink, is_async):
    run_mlflow(recipe("mlflow"), "ask()", MLFLOW_ENABLE_ASYNC_TRACE_LOGGING=is_async)

    assert_tool_is_blamed(sink)


def test_its_span_processors_sampling_and_flush_still_apply(run_mlflow, sink):
    run_mlflow(
        """
        mlflow.tracing.configure(span_processors=[lambda span: span.set_inputs("[masked]")])
        instrument(vendor="mlflow")
        ask()
        mlflow.trace(lambda: None, name="unsampled", sampling_ratio_override=0.0)()
        mlflow.flush_trace_async_logging()
        os._exit(0)
        """
    )

    assert_tool_is_blamed(sink)
    assert sink.named("tool").attributes["mlflow.spanInputs"] == "[masked]"


def test_a_span_that_outlives_its_root_is_not_lost(run_mlflow, sink):
    run_mlflow(
        """
        processor = instrument(vendor="mlflow")
        root = mlflow.start_span_no_context("root", "AGENT")
        late = mlflow.start_span_no_context("late", "TOOL", parent_span=root)
        root.end()
        processor.force_flush()
        late.end()
        # Exported at once, which makes MLflow finish each trace that has no open span.
        other = mlflow.start_span_no_context("other")
        mlflow.start_span_no_context("plain", parent_span=other).end()
        import time; time.sleep(2)
        other.end()
        """
    )

    names = [span.name for span in sink.spans]
    assert sorted(names) == ["late", "other", "plain", "root"]


def test_its_otlp_export_gets_verdicts_too(run_mlflow, sink, second_sink):
    run_mlflow(
        recipe("mlflow"),
        "ask()",
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=second_sink.endpoint,
        OTEL_EXPORTER_OTLP_TRACES_PROTOCOL="http/protobuf",
        MLFLOW_TRACE_ENABLE_OTLP_DUAL_EXPORT="true",
    )

    assert_tool_is_blamed(sink)
    assert_tool_is_blamed(second_sink)


def test_an_outcome_reaches_its_spans_through_the_shared_context(run_mlflow, sink):
    run_mlflow(
        """
        instrument(vendor="mlflow")
        with mlflow.start_span("agent", "AGENT"):
            record_outcome(False)
        """,
        MLFLOW_TRACE_PROPAGATE_TO_OTEL_CONTEXT="true",
    )

    assert sink.named("agent").attributes["attribution.trace.anomalous"] is True


def test_spans_of_another_services_trace_are_not_held(run_mlflow, sink):
    run_mlflow(
        """
        instrument(vendor="mlflow")
        headers = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
        with mlflow.tracing.set_tracing_context_from_http_request_headers(headers):
            ask()
            mlflow.flush_trace_async_logging()
        """
    )

    assert sorted(span.name for span in sink.spans) == ["agent", "tool"]
    assert "attribution.score" not in sink.named("tool").attributes
