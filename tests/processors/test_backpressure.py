"""Backends that fail or hang, overload, and the count of every span."""

import gc
import logging
import threading
import tracemalloc

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult

from otel_attribution.exporters.health import LOG_INTERVAL_SECONDS, Health, SpanOutcome
from otel_attribution.exporters.span_size import span_bytes
from otel_attribution.schemas import attributes as names
from tests.processors.harness import HOLD, WAIT, App, Stall, blame_first_tool

CAP = 2**20


def let_the_worker_catch_up(app):
    reached = threading.Event()
    app.processor.queue.put_urgently(reached.set)
    assert reached.wait(WAIT)


def test_flush_and_shutdown_reach_the_exporter_once(make_app, backend):
    app = make_app()
    assert app.processor.force_flush()
    assert backend.flushes == 1
    assert [app.processor.shutdown(), app.processor.shutdown()] == [True, True]
    assert backend.shutdowns == 1
    assert not app.processor.force_flush()


def test_flush_is_false_if_the_exporters_own_is(make_app, backend):
    backend.force_flush = lambda timeout_millis: False
    assert not make_app().processor.force_flush()


@pytest.mark.parametrize("result", [SpanExportResult.FAILURE, OSError(), SystemExit()])
def test_failed_export_is_reported_and_the_next_one_works(make_app, backend, meters, result):
    app = make_app()
    backend.result = result
    app.run()
    assert not app.processor.force_flush()
    backend.result = SpanExportResult.SUCCESS
    app.run(tools=1)
    assert app.processor.force_flush()
    assert meters.totals("spans", "outcome") == {"dropped": 3, "scored": 2}


def test_flush_times_out_on_a_slow_backend_and_loses_nothing(make_app, backend):
    app = make_app()
    backend.responding.clear()
    app.run()
    assert not app.processor.force_flush(50)
    backend.responding.set()
    assert app.processor.force_flush()
    assert len(backend.spans) == 3


def test_shutdown_times_out_on_a_hung_backend_and_counts_the_rest_as_dropped(
    make_app, backend, meters
):
    app = make_app()
    backend.responding.clear()
    backend.shutdown = backend.responding.wait
    app.run()
    assert not app.processor.shutdown(50)
    app.tool()
    assert meters.totals("spans", "reason") == {"shutdown": 4}


def test_hung_backend_does_not_stop_assembly(make_pipeline_app, backend):
    analysed = threading.Semaphore(0)
    app = make_pipeline_app(
        observers=[lambda _: analysed.release()], settings={"max_hold_seconds": 0}
    )
    backend.responding.clear()
    for _ in range(2):
        app.run(tools=0)
        assert analysed.acquire(timeout=WAIT)
        assert backend.called.wait(WAIT)


def test_hung_backend_costs_scores_then_spans_and_never_the_cap(
    make_pipeline_app, backend, meters, caplog
):
    app = make_pipeline_app(settings={"max_memory_bytes": CAP})
    backend.responding.clear()
    for number in range(100):
        app.tool(str(number), {"note": "x" * 20_000})
        assert not app.processor.force_flush(0)
        let_the_worker_catch_up(app)
        assert app.processor.size_bytes <= CAP
    backend.responding.set()
    assert app.processor.shutdown()  # Each loss has been reported by a flush.
    reasons = meters.totals("spans", "reason")
    assert set(reasons) == {"analyzed", "overload", "memory_full"}
    assert reasons.total() == 100
    assert len(backend.spans) == 100 - reasons["memory_full"]
    marks = [span.attributes[names.TRACE_STATUS] for span in backend.spans]
    assert marks.count("skipped") == reasons["overload"]
    assert meters.totals("memory", None)[None] == 0
    assert "dropped spans (memory_full" in caplog.text
    assert "unscored spans (overload: spans came faster than the backend took" in caplog.text


@pytest.mark.parametrize("part", ["name", "key", "value"])
def test_cap_holds_whichever_part_of_a_span_is_large(make_pipeline_app, backend, part):
    app, large = make_pipeline_app(settings={"max_memory_bytes": CAP}), "x" * 50_000
    backend.responding.clear()
    parts = {"name": "tool", "key": "key", "value": "value"} | {part: large}
    for _ in range(100):
        app.tool(parts["name"], {parts["key"]: parts["value"]})
    let_the_worker_catch_up(app)
    backend.responding.set()
    assert not app.processor.force_flush()
    assert 0 < len(backend.spans) * len(large) <= CAP


def test_hung_analysis_blocks_neither_the_app_nor_its_flush(make_pipeline_app, meters):
    released = threading.Event()

    def analyze(traces):
        released.wait()
        return blame_first_tool(traces)

    app = make_pipeline_app(analyze, {"max_memory_bytes": CAP})
    app.run()
    assert not app.processor.force_flush(50)
    for _ in range(200):
        app.tool("t", {"note": "x" * 20_000})
    assert app.processor.size_bytes <= CAP
    released.set()
    app.processor.shutdown()
    assert meters.totals("spans", "outcome").total() == 203


@pytest.mark.parametrize("error", [MemoryError, SystemExit])
def test_error_in_the_analysis_sends_spans_unscored_and_marked(make_pipeline_app, backend, error):
    def analyze(traces):
        raise error

    app = make_pipeline_app(analyze)
    app.run()
    assert app.processor.force_flush()
    assert [span.attributes[names.TRACE_STATUS] for span in backend.spans] == ["skipped"] * 3


def test_error_in_attaching_sends_the_original(make_app, backend, meters, monkeypatch):
    monkeypatch.setattr("otel_attribution.exporters.attaching.with_attributes", lambda *_: 1 / 0)
    app = make_app()
    app.run()
    assert app.processor.force_flush()
    assert len(backend.spans) == 3
    assert meters.totals("spans", "reason") == {"internal_error": 3}
    assert meters.totals("errors", "stage") == {"attach": 3}


def test_every_span_is_counted_and_a_good_day_logs_nothing(make_app, meters, caplog):
    app = make_app()
    with app.agent(), app.span("SELECT"):
        app.tool()
        app.tool("scored upstream", {names.SCORE: 0.5})
    assert app.processor.shutdown()
    assert meters.totals("spans", "reason") == {"analyzed": 2, "not_a_step": 1, "already_scored": 1}
    assert not [record for record in caplog.records if record.name == "otel_attribution"]


def test_losses_are_logged_once_a_minute_and_none_is_left_out(caplog):
    now = [0.0]
    health = Health(clock=lambda: now[0])
    with caplog.at_level(logging.WARNING, "otel_attribution"):
        for _ in range(5):
            health.count(SpanOutcome.MEMORY_FULL, 2)
            health.publish()
        now[0] += LOG_INTERVAL_SECONDS
        health.publish()
    first, second = [record.message for record in caplog.records if "memory_full" in record.message]
    assert "2 dropped spans" in first
    assert "8 dropped spans" in second
    assert "max_memory_bytes" in first


def test_loss_behind_a_flush_that_timed_out_is_reported_by_the_next(make_pipeline_app, backend):
    app, answered = make_pipeline_app(), threading.Event()
    backend.force_flush = lambda timeout_millis: answered.set()
    backend.result = SpanExportResult.FAILURE
    backend.responding.clear()
    app.run()
    assert not app.processor.force_flush(50)
    backend.responding.set()
    assert answered.wait(WAIT)
    assert [app.processor.force_flush(), app.processor.force_flush()] == [False, True]


@pytest.mark.parametrize("place", ["output.export", "trace_buffer.TraceBuffer.hold"])
def test_error_in_assembly_loses_no_span_and_no_memory(
    make_pipeline_app, backend, meters, monkeypatch, place
):
    app = make_pipeline_app()
    with monkeypatch.context() as broken:
        broken.setattr(f"otel_attribution.processors.assembly.{place}", lambda *_, **__: 1 / 0)
        app.run("unlucky")
        assert app.processor.force_flush()
    assert [span.attributes[names.TRACE_STATUS] for span in backend.spans] == ["skipped"] * 3
    app.run("next")
    assert app.processor.shutdown()
    assert meters.totals("spans", "reason") == {"internal_error": 3, "analyzed": 3}
    assert (len(backend.spans), app.processor.size_bytes) == (6, 0)


def test_span_that_cannot_be_measured_is_still_scored(make_pipeline_app, backend, monkeypatch):
    monkeypatch.setattr("otel_attribution.processors.hooks.span_bytes", lambda span: 1 / 0)
    app = make_pipeline_app()
    app.tool()
    assert app.processor.force_flush()
    assert names.SCORE in backend.named("tool").attributes


@pytest.mark.parametrize(
    "make",
    [
        lambda number: {"text": f"{number}" + "😀" * 5000},
        lambda number: {f"key.{number}.{each}": number * each + 0.5 for each in range(100)},
        lambda number: {"list": [f"{number} {each}" for each in range(500)]},
    ],
    ids=["wide text", "many attributes", "long list"],
)
def test_bytes_that_count_towards_the_cap_are_the_real_ones(backend, make):
    app = App(SimpleSpanProcessor(backend))
    tracemalloc.start()
    try:
        for number in range(50):
            app.tool("t", make(number))
        gc.collect()
        real, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 0.9 * real <= sum(map(span_bytes, backend.spans)) <= 2 * real


def test_metrics_that_raise_cost_no_span(make_pipeline_app, backend, monkeypatch):
    monkeypatch.setattr(Health, "_record", lambda *_: 1 / 0)
    app = make_pipeline_app()
    app.run()
    assert app.processor.force_flush()
    assert len(backend.spans) == 3


@pytest.mark.parametrize(("lag", "reason"), [(HOLD / 4, "analyzed"), (HOLD / 2, "overload")])
def test_worker_that_is_far_behind_sheds_scores_and_no_span(
    make_pipeline_app, backend, meters, lag, reason
):
    app = make_pipeline_app(clock=(stall := Stall()))
    stall.begin(app)
    app.run()
    stall.end(lag)
    assert app.processor.force_flush()
    assert (len(backend.spans), meters.totals("spans", "reason")) == (3, {reason: 3})
