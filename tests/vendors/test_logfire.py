import pytest

from tests.integrations.apps import assert_one_flagged_run
from tests.vendors.recipes import recipe

CONFIGURE = """
    import logfire

    def configure(pending=False, **options):
        options["advanced"] = logfire.AdvancedOptions(base_url=URL, pending_spans=pending)
        options["inspect_arguments"] = False  # This code has no file.
        logfire.configure(token="made-up", console=False, metrics=False, **options)
"""


def without_pending(sink):
    pending = [s for s in sink.spans if s.attributes.get("logfire.span_type") == "pending_span"]
    sink.spans = [span for span in sink.spans if span not in pending]
    return pending


def test_the_recipe_puts_verdicts_on_logfires_spans_at_exit(run, sink):
    result = run(recipe("logfire"), "work()", LOGFIRE_TOKEN="made-up", LOGFIRE_BASE_URL=sink.url)

    without_pending(sink)
    assert_one_flagged_run(sink)
    assert "agent" in result.stdout + result.stderr  # Its console still prints.
    assert "otel-attribution" not in result.stderr


def test_scrubbing_and_tail_sampling_still_apply_to_each_destination(run, sink, second_sink):
    run(
        CONFIGURE,
        """
        keep = lambda info: float(info.buffer.first_span.name != "dropped")
        configure(sampling=logfire.SamplingOptions(tail=keep))
        instrument(vendor="logfire")
        with logfire.span("dropped"):
            work()
        with logfire.span("request", password="hunter2"):
            work()
        assert logfire.force_flush()
        os._exit(0)
        """,
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=second_sink.endpoint,
    )

    for each in (sink, second_sink):
        assert sorted(span.name for span in each.spans) == ["agent", "request", "tool"]
        assert each.named("request").attributes["password"] == "[Scrubbed due to 'password']"
        assert each.named("agent").attributes["attribution.trace.anomalous"] is True


def test_pending_spans_are_not_steps_and_a_second_configure_loses_nothing(run, sink):
    run(
        CONFIGURE,
        """
        import time
        configure(pending=True)
        first = instrument(vendor="logfire")
        assert instrument(vendor="logfire") is first
        with logfire.span("slow", **{"gen_ai.operation.name": "invoke_agent"}):
            logfire.force_flush()
        configure()
        assert instrument(vendor="logfire") is not first
        work()
        """,
    )

    [pending] = without_pending(sink)
    assert "attribution.score" not in pending.attributes
    assert "attribution.score" in sink.named("slow").attributes
    sink.spans.remove(sink.named("slow"))
    assert_one_flagged_run(sink)


@pytest.mark.parametrize("call", ["instrument()", "instrument(OTLPSpanExporter())"])
def test_an_export_of_our_own_leaves_logfires_alone(run, sink, second_sink, call):
    run(
        CONFIGURE,
        f"""
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        configure()
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = {second_sink.url!r}
        assert {call} is instrument()
        work()
        """,
    )

    assert sorted(span.name for span in sink.spans) == ["agent", "tool"]
    assert_one_flagged_run(second_sink)


def test_without_a_token_the_app_runs_on(run, sink):
    result = run(
        """
        import logfire
        logfire.configure(send_to_logfire=False, console=False)
        instrument(vendor="logfire")
        work()
        """
    )

    assert "logfire exports nothing from this tracer provider" in result.stderr
    assert sink.spans == []
