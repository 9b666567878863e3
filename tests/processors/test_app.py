"""What apps do to a span processor."""

import asyncio
import gc
import math
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from opentelemetry import context, trace
from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision, StaticSampler

from otel_attribution import record_outcome
from otel_attribution.schemas import attributes as names
from tests.processors.harness import WAIT, Backend, agent_attributes, tool_attributes


def assert_each_scored_once(app, backend, count):
    assert app.processor.force_flush(120_000)
    assert len({span.context.span_id for span in backend.spans}) == len(backend.spans) == count
    assert all(0 <= span.attributes[names.SCORE] <= 1 for span in backend.spans)


def test_parallel_tool_calls_from_threads(make_app, backend):
    app = make_app()
    with app.agent(), ThreadPoolExecutor(8) as pool:
        inside = context.get_current()
        list(pool.map(lambda number: app.tool(f"t{number}", context=inside), range(200)))
    assert_each_scored_once(app, backend, 201)
    assert backend.named("agent").attributes[names.TRACE_STATUS] == "complete"


def test_parallel_runs_and_tool_calls_from_asyncio(make_app, backend):
    app = make_app()

    async def call(name):
        with app.span(name, tool_attributes(name)):
            await asyncio.sleep(0)

    async def run(name):
        with app.agent(name):
            await asyncio.gather(*(call(f"{name}.{number}") for number in range(5)))
            record_outcome(name != "bad")

    async def main():
        await asyncio.gather(run("good"), run("bad"))

    asyncio.run(main())
    assert_each_scored_once(app, backend, 12)
    verdicts = [backend.named(name).attributes[names.TRACE_ANOMALOUS] for name in ("good", "bad")]
    assert verdicts == [False, True]


def test_chain_thousands_deep(make_app, backend):
    app = make_app(max_hold_seconds=600)
    with app.agent(), ExitStack() as stack:
        for depth in range(3000):
            stack.enter_context(app.span("t", tool_attributes(f"t{depth % 7}")))
    assert_each_scored_once(app, backend, 3001)


def test_run_longer_than_the_hold_is_exported_unprompted(make_app, backend):
    app = make_app(max_hold_seconds=0.1)
    with app.agent():
        app.tool()
        backend.wait_for(1)
    assert_each_scored_once(app, backend, 2)
    assert backend.named("agent").attributes[names.TRACE_STATUS] == "complete"


@pytest.mark.parametrize("decision", [Decision.DROP, Decision.RECORD_ONLY])
def test_unsampled_spans_are_ignored(make_app, backend, meters, decision):
    app = make_app(provider={"sampler": StaticSampler(decision)})
    app.run()
    assert app.processor.shutdown()
    assert (backend.spans, meters.totals("spans", "outcome")) == ([], {})


def test_abandoned_span_is_not_kept_alive_and_its_steps_are_still_scored(make_app, backend):
    app = make_app()
    run_root = app.tracer.start_span("agent", attributes=agent_attributes("agent"))
    inside = trace.set_span_in_context(trace.NonRecordingSpan(run_root.get_span_context()))
    reference = weakref.ref(run_root)
    del run_root
    assert app.processor.force_flush()
    gc.collect()
    assert reference() is None
    app.tool(context=inside)
    assert_each_scored_once(app, backend, 1)


def test_ten_thousand_abandoned_spans_cost_later_runs_nothing(make_app, backend, meters):
    app = make_app(max_memory_bytes=2**21)
    for _ in range(100):
        for _ in range(100):
            app.tracer.start_span("agent", attributes=agent_attributes("abandoned"))
        assert app.processor.force_flush()
    assert meters.totals("memory", None)[None] <= 2**21
    app.run()
    assert_each_scored_once(app, backend, 3)


def test_second_processor_sees_the_original_untouched(make_app, backend):
    app, other = make_app(), Backend()
    app.provider.add_span_processor(SimpleSpanProcessor(other))
    app.tool("cut \ud83d")
    assert_each_scored_once(app, backend, 1)
    assert dict(other.named("cut \ud83d").attributes) == tool_attributes("cut \ud83d")


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.usage.input_tokens": math.nan, "gen_ai.usage.output_tokens": math.inf},
        {"gen_ai.usage.input_tokens": "many", "gen_ai.usage.output_tokens": -5},
        {"gen_ai.usage.input_tokens": 10**400},
        {"gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "te'},
        {"gen_ai.output.messages": "[" * 100_000 + "]" * 100_000},
        {"gen_ai.output.messages": 7, "gen_ai.request.model": [1, 2]},
    ],
    ids=["nan", "text", "vast", "cut-off", "deep", "wrong types"],
)
def test_bad_values_still_get_a_score(make_app, backend, attributes):
    app = make_app()
    with app.agent(), app.span("chat", {"gen_ai.operation.name": "chat"} | attributes):
        pass
    assert_each_scored_once(app, backend, 2)


def test_garbage_collector_may_end_spans_anywhere(make_pipeline_app, backend):
    app = make_pipeline_app()

    class Leak:
        def __init__(self):
            self.span, self.cycle = (
                app.tracer.start_span("t", attributes=tool_attributes("t")),
                self,
            )

        def __del__(self):
            self.span.end()

    def work():
        for _ in range(300):
            Leak()
            app.tool()

    thresholds = gc.get_threshold()
    gc.freeze()  # So that a collection at nearly every allocation is affordable.
    gc.set_threshold(3, 2, 2)
    try:
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(WAIT)
        assert app.processor.force_flush()
    finally:
        gc.set_threshold(*thresholds)
        gc.collect()
        gc.unfreeze()
    assert not thread.is_alive()
    assert_each_scored_once(app, backend, 600)


def test_span_ended_in_the_middle_of_our_hook(make_pipeline_app, backend):
    app = make_pipeline_app()
    pending = [app.tracer.start_span("inner", attributes=tool_attributes("t"))]

    class Finalizing(str):
        def __sizeof__(self):
            while pending:
                pending.pop().end()
            return 1

    app.tool(Finalizing("outer"))
    assert not pending
    assert_each_scored_once(app, backend, 2)


def test_exporter_gets_an_ordinary_list_and_is_not_traced(make_app, backend):
    seen = []

    def export(spans):
        suppressed = context.get_value(_SUPPRESS_INSTRUMENTATION_KEY)
        seen.append((suppressed, isinstance(spans, list), spans[0].to_json()))
        spans.clear()
        pickle.dumps(spans)

    backend.export = export
    app = make_app()
    app.tool()
    assert app.processor.force_flush()
    ((suppressed, is_list, text),) = seen
    assert suppressed
    assert is_list
    assert names.SCORE in text


def test_hooks_swallow_what_is_not_a_span(make_app, backend):
    app = make_app()
    app.processor.on_start(None)
    app.processor.on_end(None)
    app.tool()
    assert_each_scored_once(app, backend, 1)
