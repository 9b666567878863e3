from dataclasses import replace

from otel_attribution import analyze
from otel_attribution.otlp import spans_to_proto
from otel_attribution.schemas.span import Resource
from tests.backends.programs import request, wait_for
from tests.fetching.downloads import HOUR_NS, fetch, fetched_ids, ids, run_at, runs, spans_of
from tests.integrations.apps import assert_one_flagged_run
from tests.vendors.recipes import recipe


def stored_spans(phoenix, project):
    reply = request("GET", f"{phoenix}/v1/projects/{project}/spans", params={"limit": 1000})
    return reply.json()["data"] if reply.ok else []


def test_the_recipe_puts_verdicts_in_phoenix(run, phoenix):
    run(
        recipe("phoenix").replace("register()", "register(protocol='http/protobuf')"),
        "work()",
        PHOENIX_COLLECTOR_ENDPOINT=f"{phoenix}/v1/traces",
        PHOENIX_PROJECT_NAME="recipe",
    )

    wait_for(lambda: len(stored_spans(phoenix, "recipe")) >= 2, "Phoenix to store the spans")
    agent, tool = sorted(stored_spans(phoenix, "recipe"), key=lambda span: span["name"])
    assert agent["attributes"]["attribution.trace.anomalous"] is True
    assert agent["attributes"]["attribution.root_cause.span_id"] == tool["context"]["span_id"]
    assert tool["attributes"]["attribution.role"] == "root_cause"


def test_each_span_is_sent_once_and_hidden_and_unsampled_data_stays_out(run, sink):
    result = run(
        """
        from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, ParentBased, Sampler
        from phoenix.otel import register

        class ByName(Sampler):
            def should_sample(self, parent_context, trace_id, name, **options):
                chosen = ALWAYS_OFF if name == "unsampled" else ALWAYS_ON
                return chosen.should_sample(parent_context, trace_id, name, **options)

            def get_description(self):
                return "by name"

        sampler = ParentBased(ByName())
        register(endpoint=f"{URL}/v1/traces", batch=True, verbose=False, sampler=sampler)
        instrument(vendor="phoenix")
        work()
        tracer = trace.get_tracer("app")
        with tracer.start_as_current_span("unsampled"):
            work()
        with tracer.start_as_current_span("hidden") as span:
            span.set_attribute("input.value", "my address")
        """,
        OPENINFERENCE_HIDE_INPUTS="true",
    )

    assert sink.named("hidden").attributes["input.value"] == "__REDACTED__"
    sink.spans.remove(sink.named("hidden"))
    assert_one_flagged_run(sink)
    assert "sent twice" not in result.stderr


def test_an_export_of_our_own_leaves_phoenixs_alone(run, sink, second_sink):
    run(
        """
        from phoenix.otel import register
        register(endpoint=f"{URL}/v1/traces", verbose=False)
        instrument()
        work()
        """,
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=second_sink.endpoint,
    )

    assert sorted(span.name for span in sink.spans) == ["agent", "tool"]
    assert_one_flagged_run(second_sink)


def test_fetch_gets_whole_traces_across_pages(phoenix, tmp_path, monkeypatch):
    wanted, odd = runs(12, "fetched"), runs(1, "a/b?", 200)
    for project, spans in {"fetched": wanted + run_at(101, 30 * HOUR_NS), "a/b?": odd}.items():
        resource = Resource({"openinference.project.name": project})
        body = spans_to_proto([replace(span, resource=resource) for span in spans])
        headers = {"Content-Type": "application/x-protobuf"}
        request("POST", f"{phoenix}/v1/traces", data=body, headers=headers).raise_for_status()

    def counts():
        listed = request("GET", f"{phoenix}/v1/projects").json()["data"]
        return {each["name"]: len(stored_spans(phoenix, each["id"])) for each in listed}.items()

    wait_for(lambda: counts() >= {"fetched": 26, "a/b?": 2}.items(), "Phoenix to store the spans")
    assert fetched_ids("--phoenix", phoenix, "--service", "a/b?") == ids(odd)
    assert set(fetched_ids("--phoenix", phoenix)) >= set(ids(wanted + odd))
    assert "--service" in fetch("--phoenix", phoenix, "--service", "none", exit_code=2).stderr

    monkeypatch.setattr("otel_attribution.fetching.phoenix._TRACES_PER_PAGE", 5)
    monkeypatch.setattr("otel_attribution.fetching.phoenix._SPANS_PER_PAGE", 3)
    fetch("--phoenix", phoenix, "--service", "fetched", "--out", out := tmp_path / "runs.jsonl")

    assert ids(spans_of(out.read_text())) == ids(wanted)
    assert [len(report.steps) for report in analyze(out)] == [2] * 12
