import base64

from tests.integrations.apps import assert_one_flagged_run
from tests.vendors.recipes import recipe

KEYS = {"LANGFUSE_PUBLIC_KEY": "pk", "LANGFUSE_SECRET_KEY": "sk"}


def test_the_recipe_puts_verdicts_on_langfuses_spans_at_exit(run, sink):
    result = run(recipe("langfuse"), "work()", LANGFUSE_BASE_URL=sink.url, **KEYS)

    assert_one_flagged_run(sink)
    assert sink.headers[0]["Authorization"] == f"Basic {base64.b64encode(b'pk:sk').decode()}"
    assert result.stderr == ""


def test_its_filter_and_mask_still_apply_and_a_filtered_span_does_not_split_the_run(run, sink):
    run(
        """
        from langfuse import Langfuse
        from langfuse.types import MaskOtelSpansResult, OtelSpanPatch

        def mask(*, params):
            patch = OtelSpanPatch(delete_attributes=("gen_ai.tool.call.result",))
            return MaskOtelSpansResult(span_patches=dict.fromkeys(params.spans, patch))

        langfuse = Langfuse(base_url=URL, mask_otel_spans=mask)
        instrument(vendor="langfuse")
        with trace.get_tracer("web").start_as_current_span("GET /"):
            work()
        langfuse.flush()
        os._exit(0)
        """,
        **KEYS,
    )

    assert_one_flagged_run(sink)
    assert "gen_ai.tool.call.result" not in sink.named("tool").attributes


def test_each_project_gets_only_its_own_sampled_observations(run, sink, second_sink):
    run(
        f"""
        from langfuse import Langfuse
        first = Langfuse(public_key="a", secret_key="a", base_url=URL, sample_rate=0.5)
        second = Langfuse(public_key="b", secret_key="b", base_url={second_sink.url!r})
        instrument(vendor="langfuse")
        for client, name in [(first, "first"), (second, "second")] * 60:
            with client.start_as_current_observation(name=name, as_type="agent"):
                record_outcome(False)
        """
    )

    for each, name in [(sink, "first"), (second_sink, "second")]:
        assert {span.name for span in each.spans} == {name}
        assert 5 < len(each.spans) == len({span.span_id for span in each.spans}) < 55
        assert all(span.attributes["attribution.trace.anomalous"] for span in each.spans)
