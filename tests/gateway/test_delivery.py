"""An acknowledged span reaches the backend once, through outages, overload and shutdown."""

import signal
import socket
import time
from urllib.parse import urlsplit

import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_attribution.analysis import Analyzer
from otel_attribution.gateway import queue
from otel_attribution.gateway.spans import WIRE_FORMAT
from otel_attribution.gateway.wire import join_request, split_request
from otel_attribution.otlp import spans_from_proto, spans_to_proto
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.processors.pipeline import Pipeline
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.settings import Settings
from tests.gateway.harness import PROTOBUF, Backend, Gateway, eventually, export, run_of, span_ids
from tests.processors.harness import Stall
from tests.support.spans import agent, span, tool

NO_SPANS = b"\x0a\x00"


def test_a_backend_that_stumbles_gets_each_span_once(gateway, backend):
    stumbles = [(None, {}, b""), (503, {}, b""), (429, {"Retry-After": "0"}, b"")]
    backend.script = lambda post: stumbles and stumbles.pop()
    gateway.send(spans := run_of())
    assert span_ids(backend.of(spans)) == span_ids(spans)
    assert not stumbles


def test_a_batch_that_the_backend_finds_too_large_is_halved(gateway, backend):
    backend.script = lambda post: len(post.body) > 30_000 and (413, {}, b"")
    spans = [each for _ in range(4) for each in run_of(padding=10_000)]
    gateway.send(spans)
    assert span_ids(backend.of(spans)) == span_ids(spans)


def test_a_final_refusal_is_not_retried_and_holds_up_nothing(gateway, backend):
    backend.script = lambda post: b"poison" in post.body and (400, {}, b"")
    gateway.send([span("poison")])
    gateway.said(r"warning: http://\S+ rejected 1 spans: it answered 400")
    gateway.send(spans := run_of())
    backend.of(spans)
    assert sum(b"poison" in post.body for post in backend.posts) == 1


def test_an_outage_fills_the_cap_then_senders_wait_and_nothing_is_lost(own):
    backend = own(Backend())
    gateway = own(Gateway(backend.url, "--grpc", "0", "--max-memory-bytes", 2**20))
    taken = []

    def refusal():
        reply = gateway.send(spans := run_of(padding=10_000))
        if reply.ok:
            taken.extend(spans)
            return None
        return reply, spans

    eventually(lambda: refusal() and "the connection failed" in gateway.log)
    # Full for good once the pipeline has taken in all that it can.
    error = eventually(lambda: refusal() and export(gateway, b""))
    reply, refused = eventually(refusal)
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "2")
    details = Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"]).details
    assert error.code().name == "UNAVAILABLE"
    assert RetryInfo.FromString(details[0].value).retry_delay.seconds == 2
    assert len(spans_to_proto(taken)) < 2**20
    health = gateway.request("GET", "/healthz")
    assert (health.status_code, health.json()["backend"]) == (200, "failing")
    backend.start()
    eventually(lambda: gateway.send(refused).ok)
    huge = [each for _ in range(100) for each in run_of(padding=10_000)]  # Twice the cap.
    eventually(lambda: gateway.send(huge).ok)
    gateway.drain()
    arrived = [each for each in backend.spans if each.name != names.LATE_SPAN_NAME]
    assert span_ids(arrived) == span_ids(taken + refused + huge)


def test_sigterm_refuses_new_spans_and_delivers_the_held_ones_with_verdicts(own, tmp_path):
    backend, watcher, episodes = own(Backend()), own(Backend().start()), tmp_path / "episodes"
    options = "--max-hold-seconds", 600, "--drain-seconds", 60, "--metrics", watcher.url
    gateway = own(Gateway(backend.url, *options, OTEL_ATTRIBUTION_EPISODE_FILE=episodes))
    failed, unfinished = run_of("KeyError: no such order"), run_of()[1:]
    gateway.send(failed + unfinished).raise_for_status()
    gateway.terminate()
    assert gateway.send(run_of()).status_code == 503
    assert gateway.request("GET", "/healthz").status_code == 503
    gateway.said("retrying")
    backend.start()
    assert gateway.wait() == 0
    assert span_ids(backend.spans) == span_ids(failed + unfinished)
    assert all(names.SCORE in each.attributes for each in backend.spans)
    assert failed[0].trace_id in episodes.read_text()
    (batch,) = ExportMetricsServiceRequest.FromString(watcher.posts[-1].body).resource_metrics
    totals = {
        (metric.name, *sorted(pair.value.string_value for pair in point.attributes)): point.as_int
        for scope in batch.scope_metrics
        for metric in scope.metrics
        for point in metric.sum.data_points
    }
    assert totals["attribution.gateway.requests", "accepted", "traces"] == 1
    assert totals["attribution.gateway.requests", "draining", "traces"] == 1
    assert totals["attribution.gateway.spans", "received"] == 5
    assert totals["attribution.gateway.spans", "delivered"] == 5
    assert totals[("attribution.gateway.retries",)] >= 1
    assert totals["attribution.processor.spans", "analyzed", "scored"] == 5


def test_a_drain_that_runs_out_of_time_says_what_it_lost(own):
    gateway = own(Gateway(own(Backend()).url, "--drain-seconds", 1))
    gateway.send(run_of())
    gateway.terminate()
    assert gateway.wait() == 1
    assert "0 spans delivered, 3 lost" in gateway.log
    assert "Traceback" not in gateway.log


def test_a_partial_success_is_reported_and_not_retried(own):
    backend = own(Backend().start())
    reply = ExportTraceServiceResponse(
        partial_success={"rejected_spans": 1, "error_message": "old"}
    )
    backend.script = lambda post: (200, {}, reply.SerializeToString())
    gateway = own(Gateway(backend.url))
    gateway.send([span("GET /", parent_id="ab" * 8)])
    gateway.said("rejected 1 spans: old")
    gateway.drain()
    assert len(backend.posts) == 1


def test_a_second_signal_ends_the_drain(own):
    gateway = own(Gateway(own(Backend()).url, "--drain-seconds", 600))
    gateway.send(run_of())
    gateway.terminate()
    gateway.process.send_signal(signal.SIGINT)
    assert gateway.wait() == -signal.SIGINT


def test_the_hold_counts_from_a_spans_end(own):
    backend = own(Backend().start())
    gateway = own(Gateway(backend.url, "--max-hold-seconds", 600))
    assert gateway.url
    fresh, old = (
        tool(agent("unfinished"), "lookup", start_ns=0, end_ns=time.time_ns() - age * 10**9)
        for age in (0, 599)
    )
    gateway.send([fresh, old])
    assert names.SCORE in backend.of([old])[0].attributes
    assert span_ids(backend.spans) == [old.span_id]


@pytest.mark.parametrize(
    ("age", "hold", "used"),
    [(5, 20, 5), (19, 20, 13), (29, 20, 13), (3600, 20, 0), (-60, 20, 0), (1, 0.5, 0)],
)
def test_replays_and_wrong_clocks_get_a_whole_hold(age, hold, used):
    assert queue.hold_used_seconds(age, hold) == used


def test_a_stalled_upload_holds_its_share_of_memory_until_it_hangs_up(own):
    backend = own(Backend().start())
    gateway = own(Gateway(backend.url, "--max-memory-bytes", 2**20))
    body = spans_to_proto(run_of(padding=100_000))
    head = f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: {PROTOBUF}\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port)) as upload:
        # What does arrive would be a valid request.
        upload.sendall(f"{head}Content-Length: {len(body) + 1}\r\n\r\n".encode() + body)
        eventually(lambda: gateway.post(NO_SPANS).status_code == 503)
        assert gateway.post(NO_SPANS, "/v1/logs").ok
    eventually(lambda: gateway.post(NO_SPANS).ok)
    gateway.drain()
    assert not backend.spans


class Relay:
    """A gateway's pipeline and queue, without the network."""

    may_resend = False

    def __init__(self, format=WIRE_FORMAT, clock=time.monotonic, **settings):
        self.spans, settings = [], Settings(**settings)
        self.pipeline = Pipeline(
            self, format, Analyzer().analyze, settings, source=SpanSource.GATEWAY, clock=clock
        )
        self.queue = queue.SpanQueue(self.pipeline, settings)
        self.force_flush = self.shutdown = lambda timeout_seconds: True
        self.pipeline.start()

    def send(self, spans):
        self.queue.add(split_request(spans_to_proto(spans)))
        self.queue.feed_rest()

    def wire_bytes(self, outgoing):
        return outgoing.size_bytes

    def export(self, batch, health):
        request = join_request(each.span.with_values(each.added) for each in batch)
        self.spans += spans_from_proto(request)
        return True


def test_a_trace_is_not_closed_while_a_span_of_it_is_queued():
    root, *steps = run_of("KeyError: no such order")
    relay = Relay(max_hold_seconds=0.1)
    relay.queue.add([*split_request(spans_to_proto([root])), *split_request(spans_to_proto(steps))])
    relay.queue._feed_one()
    (first,) = eventually(lambda: relay.spans)
    assert first.attributes[names.TRACE_STATUS] == "partial"
    relay.queue.feed_rest()
    assert relay.pipeline.shutdown()
    assert sum(names.TRACE_SCORE in each.attributes for each in relay.spans) == 1


def test_a_late_span_is_under_the_blamed_one_with_its_resource_and_scope():
    root, *steps = run_of("KeyError: no such order")
    relay = Relay()
    for part in (steps, [root]):
        relay.send(part)
        assert relay.pipeline.force_flush()
    assert relay.pipeline.shutdown()
    (late,) = [each for each in relay.spans if each.name == names.LATE_SPAN_NAME]
    (blamed,) = [each for each in relay.spans if each.span_id == late.parent_id]
    assert late.attributes[names.ROOT_CAUSE_SPAN_ID] == blamed.span_id
    assert (late.trace_id, late.resource, late.scope) == (root.trace_id, root.resource, root.scope)


def called_service():
    caller = agent("desk", error="TimeoutError: no answer")
    entry = span("POST /pay", caller, parent_is_remote=True)
    return caller, entry, tool(entry, "charge_card", error="TimeoutError: no answer")


def test_a_callee_waits_for_its_caller_beyond_the_quiet_time():
    caller, entry, step = called_service()
    relay = Relay(clock=(clock := Stall()), max_hold_seconds=600)
    relay.send([step, entry])
    relay.send(later := run_of())
    eventually(lambda: not relay.pipeline.queue.size_bytes)
    clock.end(60)
    relay.send([span("wakes the worker", parent_id="ab" * 8)])
    # So the callee's part has been quiet for as long.
    eventually(lambda: set(span_ids(later)) <= set(span_ids(relay.spans)))
    relay.send([caller])
    assert relay.pipeline.shutdown()
    verdict = next(each.attributes for each in relay.spans if each.span_id == caller.span_id)
    assert verdict[names.ROOT_CAUSE_SPAN_ID] == step.span_id


def test_a_callee_whose_caller_has_not_come_is_partial(own):
    _, entry, step = called_service()
    backend = own(Backend().start())
    gateway = own(Gateway(backend.url, "--max-hold-seconds", 600))
    gateway.send([step, entry])
    gateway.drain()
    assert backend.named_in(entry.trace_id, entry.name).attributes[names.TRACE_STATUS] == "partial"


def test_a_span_that_we_fail_to_read_is_exported_whole_and_marked():
    request = spans_to_proto(run_of()[:1])
    relay = Relay(WIRE_FORMAT._replace(read=lambda span: 1 / 0))
    relay.queue.add(split_request(request))
    relay.queue.feed_rest()
    assert relay.pipeline.shutdown()
    assert relay.spans[0].attributes.pop(names.TRACE_STATUS) == "skipped"
    assert relay.spans == spans_from_proto(request)
