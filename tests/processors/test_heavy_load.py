"""Large spans, long runs and slow outputs: what is given up, in what order, and what is said."""

import gc
import threading
import weakref

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult

from otel_attribution.analysis import Analyzer
from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.exporters.span_size import encoded_bytes
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.processors.observers import Delivery, Observer
from otel_attribution.schemas import attributes as names
from tests.processors.harness import HOLD, WAIT, App, Backend, FakeHost, Stall
from tests.support.spans import agent, llm, outcome, span, tool

GRPC_LIMIT = 4 * 2**20
TEXTS = {
    "ascii": "x" * 400_000,
    "one emoji": "x" * 399_996 + "😀",
    "latin": "é" * 200_000,
    "chinese": "字" * 133_333,
}


class LimitedBackend(Backend):
    def __init__(self, max_bytes):
        super().__init__()
        self.max_bytes = max_bytes
        self.request_bytes = []

    def export(self, spans):
        self.responding.wait()
        self.request_bytes.append(encode_spans(spans).ByteSize())
        if self.request_bytes[-1] > self.max_bytes:
            return SpanExportResult.FAILURE
        return super().export(spans)


def send_backlog(make_app, backend, count, text, **settings):
    app = make_app(backend, **settings)
    backend.responding.clear()
    for number in range(count):
        with app.span(str(number), {"note": text}):
            pass
    app.processor.force_flush(0)
    caught_up = threading.Event()
    next(iter(app.processor._pipelines.values())).queue.put_urgently(caught_up.set)
    assert caught_up.wait(WAIT)
    backend.responding.set()
    assert app.processor.force_flush(WAIT * 1000)
    assert len({each.name for each in backend.spans}) == len(backend.spans) == count


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_batches_are_cut_by_their_size_on_the_wire(make_app, text):
    backend = LimitedBackend(GRPC_LIMIT)
    send_backlog(make_app, backend, 19, text)
    assert 0.8 * GRPC_LIMIT < max(backend.request_bytes) <= GRPC_LIMIT


def test_requests_grow_while_a_working_backend_is_behind(make_app):
    backend = LimitedBackend(20 * 2**20)
    send_backlog(make_app, backend, 90, TEXTS["ascii"], max_memory_bytes=64 * 2**20)
    assert 3 * GRPC_LIMIT < max(backend.request_bytes) <= backend.max_bytes


def test_backend_that_refuses_a_grown_request_loses_nothing_and_gets_no_other(make_app):
    backend = LimitedBackend(GRPC_LIMIT)
    send_backlog(make_app, backend, 110, TEXTS["ascii"], max_memory_bytes=64 * 2**20)
    assert sum(size > GRPC_LIMIT for size in backend.request_bytes) == 1


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"é" * 50: ["字" * 900] * 20},
        {str(n): n * 10**15 for n in range(100)},
        {"b": b"x" * 999},
    ],
)
def test_encoded_size_is_never_underestimated(backend, attributes):
    app = App(SimpleSpanProcessor(backend))
    with app.span("é" * 300, attributes) as live:
        live.add_event("event", attributes)
        live.add_link(live.get_span_context(), attributes)
    message = encode_spans(backend.spans).resource_spans[0].scope_spans[0].spans[0]
    assert message.ByteSize() <= encoded_bytes(backend.spans[0], {})


def play_calls(host, run_root, count, instructions):
    for number in range(count):
        attributes = {"gen_ai.system_instructions": instructions.encode().decode()}
        host.play(llm(run_root, f"step {number}", "ok", attributes=attributes))
        host.flush()


def test_text_that_steps_repeat_is_kept_and_charged_once():
    sizes = []
    for instructions in ("Be brief.", "🚫 " + "Follow the rules. " * 200):
        host, run_root = FakeHost(), agent("a")
        host.start(run_root)
        play_calls(host, run_root, 50, instructions)
        sizes.append(host.size_bytes)
        host.end(run_root)
        host.wait(1)
        assert host.size_bytes == 0
    steps = host.observed[0].trace.runs[0].steps[1:]
    assert len({id(step.instructions) for step in steps}) == 1
    assert 14_000 < sizes[1] - sizes[0] < 20_000


def test_shared_text_is_freed_with_the_last_run_that_has_it():
    host, root = FakeHost(), span("worker")
    host.start(root)
    sizes = []
    for _ in range(3):
        run_root = agent("a", root)
        host.start(run_root)
        play_calls(host, run_root, 3, "é" * 3000)
        host.end(run_root)
        host.wait(3 * HOLD)
        sizes.append(host.size_bytes)
    assert sizes[0] == sizes[-1] < 5000


@pytest.mark.parametrize("source", SpanSource)
@pytest.mark.parametrize("held_bytes", [60_000, 1_500_000])
def test_long_runs_that_outgrow_the_memory_still_have_their_crashes_flagged(source, held_bytes):
    host = FakeHost(source, held_bytes)
    roots = [agent("a", error="RuntimeError: x") for _ in range(3)]
    start = host.start if source is SpanSource.PROCESSOR else lambda *_: None
    start(*roots)
    for number in range(100):
        for run_root in roots:
            start(step := tool(run_root, "read", {"n": number}, f"line {number} " * 400))
            host.end(step)
            assert host.size_bytes <= held_bytes
    host.end(*roots)
    host.wait(HOLD)
    assert [host.added(each)[names.TRACE_ANOMALOUS] for each in roots] == [True] * 3
    assert host.outcomes() == {SpanOutcome.SCORED: 303}
    assert host.traces_trimmed


def test_trimming_keeps_an_early_error_and_spares_a_short_run():
    host = FakeHost(held_bytes=800_000)
    short, long = agent("short"), agent("long")
    host.start(short, long)
    host.play(tool(short, "t"))
    for number in range(150):
        error = "TimeoutError: db" if number == 10 else None
        host.play(tool(long, "read", {"n": number}, f"line {number} " * 400, error=error))
    host.end(short, long)
    host.wait(1)
    statuses = [host.added(each)[names.TRACE_STATUS] for each in (short, long)]
    assert statuses == ["complete", "partial"]
    steps = max((each.trace.runs[0].steps for each in host.observed), key=len)
    assert len(steps) < 150
    assert sum(step.failed for step in steps) == 1


@pytest.mark.parametrize("is_in_request", [False, True])
def test_crash_is_flagged_even_while_scoring_is_skipped(is_in_request):
    host, request = FakeHost(), [span("POST /ask")] * is_in_request
    run_root = agent("a", *request, error="RuntimeError: x")
    step = tool(run_root, "t", error="RuntimeError: x")
    host.start(*request, run_root, step)
    host.end(step, run_root, *request, overloaded=True)
    host.wait(HOLD)
    assert host.added(step) == {names.TRACE_STATUS: "skipped"}
    assert host.added(run_root)[names.TRACE_STATUS] == "partial"
    assert [each.report.anomalous for each in host.observed] == [True]
    assert host.size_bytes == 0


@pytest.mark.parametrize("loss", [None, "shed", "dropped", "trimmed"])
def test_claim_is_not_called_false_when_its_call_may_have_been_lost(loss):
    host = FakeHost(held_bytes=200_000 if loss == "trimmed" else 2**30, analyze=Analyzer().analyze)
    run_root = agent("desk", task="Cancel order 4417.")
    host.start(run_root)
    for number in range(40):
        host.play(tool(run_root, "get_order", {"page": number}, f"page {number} " * 400))
    if loss == "shed":
        host.start(step := tool(run_root, "cancel_order", {"id": 4417}, "cancelled"))
        host.end(step, overloaded=True)
        host.wait(2 * HOLD)
    elif loss == "dropped":
        host.assembler.mark_lost(run_root.trace_id, host.now)
    host.play(tool(run_root, "get_order", {"id": 4417}, "open"))
    host.play(llm(run_root, "Cancel order 4417.", "I have cancelled your order."))
    host.end(run_root)
    host.wait(1)
    assert host.added(run_root)[names.TRACE_ANOMALOUS] == (loss is None)


def test_run_that_starts_after_a_gap_in_its_trace_is_whole():
    host, root = FakeHost(), span("worker")
    host.start(root, before := agent("before", root), step := tool(before, "t"))
    host.end(step, overloaded=True)
    host.wait(2 * HOLD)
    host.end(before)
    host.play(agent("after", root))
    host.wait(2 * HOLD)
    gaps = {run.steps[0].agent: run.has_gaps for each in host.observed for run in each.trace.runs}
    assert gaps == {"before": True, "after": False}


def test_run_is_partial_if_a_span_of_it_was_dropped_unseen(make_pipeline_app, backend):
    app = make_pipeline_app()
    with app.agent():
        app.processor.refuse(App(SimpleSpanProcessor(Backend())).tool(), 0)
    app.processor.force_flush()
    assert backend.named("agent").attributes[names.TRACE_STATUS] == "partial"


def test_flood_of_crashes_is_not_all_scored_under_overload():
    host = FakeHost()
    host.end(*(agent("a", error="RuntimeError: x") for _ in range(300)), overloaded=True)
    assert host.outcomes() == {SpanOutcome.SCORED: 100, SpanOutcome.OVERLOAD: 200}


def test_warning_blames_the_memory_for_a_trimmed_run(make_pipeline_app, meters, caplog):
    app = make_pipeline_app(settings={"max_memory_bytes": 2**19})
    with app.agent():
        for number in range(80):
            app.tool("read", {"gen_ai.tool.call.result": f"line {number} " * 400})
            assert app.processor.force_flush()
    assert meters.totals("omitted", "output") == {"early_steps": 1}
    assert "raise max_memory_bytes" in caplog.text
    assert "overload" not in caplog.text


def test_warning_blames_the_scoring_when_the_worker_is_behind(make_pipeline_app, caplog):
    app = make_pipeline_app(clock=(stall := Stall()))
    stall.begin(app)
    app.run()
    stall.end(HOLD)
    assert app.processor.force_flush()
    assert "faster than they could be scored" in caplog.text


def test_held_span_leaves_the_garbage_collector_few_objects(make_pipeline_app, backend):
    app, counts = make_pipeline_app(settings={"max_hold_seconds": 600}), []
    with app.agent():
        for _ in range(2):
            for _ in range(200):
                app.tool()
            app.processor.queue.put_urgently((caught_up := threading.Event()).set)
            assert caught_up.wait(WAIT)
            gc.collect()
            counts.append(len(gc.get_objects()))
        assert not backend.spans
    assert counts[1] - counts[0] < 200


def test_open_run_leaves_the_garbage_collector_no_table():
    def tables():
        gc.collect()
        return sum(type(each) in (dict, list) for each in gc.get_objects())

    host, roots = FakeHost(), [agent("a") for _ in range(300)]
    steps = [tool(root, "read") for root in roots]
    before = tables()
    host.start(*roots, *steps)
    host.end(*steps)
    assert not host.sent
    assert tables() - before < len(roots)


def test_what_the_garbage_collector_does_not_see_is_still_freed(make_app, backend):
    class Text(str):
        pass

    app, texts = make_app(), []
    for _ in range(3):
        with app.agent():
            app.tool("t", {"gen_ai.tool.call.result": (text := Text("result " * 99))})
        texts.append(weakref.ref(text))
        assert app.processor.force_flush()
    backend.spans.clear()
    gc.collect()
    assert texts[0]() is None
    assert texts[-1]() is text


def crash(app):
    with app.agent() as run:
        app.tool("read", {"gen_ai.tool.call.result": "word " * 800})
        run.add_event(names.OUTCOME_EVENT, {"success": False})


def test_hung_file_costs_no_alert_and_no_metric_and_is_counted(make_pipeline_app, meters, caplog):
    released, alerts, written, counted = threading.Event(), threading.Semaphore(0), [], []
    observers = [
        Observer("record_file", Delivery.FILE, lambda each: written.append(released.wait())),
        Observer("on_anomaly", Delivery.ALERT, lambda _: alerts.release()),
        Observer("metrics", Delivery.INLINE, counted.append),
    ]
    app = make_pipeline_app(observers=observers, settings={"max_memory_bytes": 2**20})
    for _ in range(30):
        crash(app)
        app.processor.force_flush(0)
        assert alerts.acquire(timeout=WAIT)
    assert len(counted) == 30
    released.set()
    assert app.processor.shutdown()
    assert 0 < len(written) < 30
    assert meters.totals("omitted", "output") == {"record_file": 30 - len(written)}
    assert "left out of record_file" in caplog.text


def test_flush_reports_alerts_that_were_lost_behind_a_hung_callback(make_pipeline_app, meters):
    released, alerts, counted = threading.Event(), [], threading.Semaphore(0)
    observers = [
        Observer("on_anomaly", Delivery.ALERT, lambda _: alerts.append(released.wait())),
        Observer("metrics", Delivery.INLINE, lambda _: counted.release()),
    ]
    settings = {"max_memory_bytes": 2**20, "max_hold_seconds": 0.01}
    app = make_pipeline_app(observers=observers, settings=settings)
    for _ in range(40):
        with app.agent():
            pass
        assert counted.acquire(timeout=WAIT)
    released.set()
    assert [app.processor.force_flush(), app.processor.force_flush()] == [False, True]
    assert meters.totals("omitted", "output") == {"on_anomaly": 40 - len(alerts)}


@pytest.mark.parametrize("age", [0, 10, 13])
@pytest.mark.parametrize("caller_delay", [5, 15])
def test_callee_whose_spans_look_old_is_still_joined_to_its_caller(age, caller_delay):
    gateway, caller = FakeHost(SpanSource.GATEWAY), agent("desk", events=[outcome(False)])
    entry = span("POST /pay", caller, parent_is_remote=True)
    step = tool(callee := agent("pay", entry), "t")
    gateway.end(step, callee, entry, age=age)
    gateway.wait(caller_delay)
    gateway.end(caller)
    gateway.wait(HOLD)
    assert gateway.added(caller)[names.ROOT_CAUSE_SPAN_ID] == step.span_id
    assert len(gateway.observed) == 1
