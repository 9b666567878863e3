import json
import time

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution.demo.app import play
from otel_attribution.demo.script import HEALTHY, LOOP, SCRIPTS, SWALLOWED_ERROR, TOKEN_BLOW_UP


def record(scenario, seed=0, **options):
    exporter = InMemorySpanExporter()
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    played = play(provider.get_tracer("test"), scenario, seed, **options)
    return played, {f"{s.context.span_id:016x}": s for s in exporter.get_finished_spans()}


@pytest.mark.parametrize("scenario", SCRIPTS)
def test_a_run_is_one_nested_trace_that_has_just_ended(scenario):
    before = time.time_ns()
    played, spans = record(scenario)
    *children, top = spans.values()
    assert {f"{span.context.trace_id:032x}" for span in spans.values()} == {played.trace_id}
    assert before <= top.end_time <= time.time_ns()
    assert top.end_time - top.start_time > 0.2e9 * len(children)
    for span in children:
        parent = spans[f"{span.parent.span_id:016x}"]
        assert parent.start_time < span.start_time < span.end_time < parent.end_time
    assert bool(played.fault_span_ids) == (scenario != HEALTHY)


def test_a_seed_fixes_a_run_and_other_seeds_vary_it():
    def contents(seed):
        _, spans = record(HEALTHY, seed, end_ns=10**18)
        return [(s.name, s.start_time, s.end_time, dict(s.attributes)) for s in spans.values()]

    assert contents(1) == contents(1)
    assert len({tuple(name for name, *_ in contents(seed)) for seed in range(30)}) > 3


def test_the_loop_repeats_one_call():
    played, spans = record(LOOP)
    calls = [spans[i].attributes["gen_ai.tool.call.arguments"] for i in played.fault_span_ids]
    assert len(calls) >= 3
    assert len(set(calls)) == 1


def test_the_swallowed_error_marks_no_span_and_corrupts_the_answer():
    played, spans = record(SWALLOWED_ERROR)
    assert all(span.status.is_ok for span in spans.values())
    refund = next(span for span in spans.values() if span.name == "execute_tool issue_refund")
    amount = json.loads(refund.attributes["gen_ai.tool.call.arguments"])["amount"]
    assert amount in played.answer
    assert all(
        amount not in s.attributes.get("gen_ai.tool.call.result", "") for s in spans.values()
    )


def test_the_token_blow_up_far_exceeds_every_other_reply():
    played, spans = record(TOKEN_BLOW_UP)
    tokens = {i: span.attributes.get("gen_ai.usage.output_tokens", 0) for i, span in spans.items()}
    (culprit,) = played.fault_span_ids
    assert tokens.pop(culprit) > 10 * max(tokens.values())


def test_an_unknown_scenario_names_the_choices():
    with pytest.raises(ValueError, match="swallowed error"):
        record("meltdown")
