"""What comes out is what went in, with our attributes and nothing else."""

import gzip
import json
import math
import zlib

import pytest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otel_attribution.otlp import spans_to_json, spans_to_proto
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.span import Event, Link, Resource, Scope, Status
from tests.gateway.harness import run_of, span_ids
from tests.support.spans import span

# Field 1000, a string, which no version of OTLP defines.
FUTURE_FIELD = b"\xc2\x3e\x03new"
VALUES = {
    "bytes": b"\x00\xff",
    "nested": {"list": [1, 2.5, "x", {"deep": [True, None]}], "empty": {}},
    "nan": math.nan,
    "big": -(2**63),
    "text": "naïve 雪",
    "none": None,
}


def rich_run():
    spans = run_of("KeyError: no such order")
    spans.append(span("SELECT", spans[2], kind=3))
    for number, each in enumerate(spans):
        each.attributes = each.attributes | VALUES | {"attribution.team": "mine"}
        each.resource = Resource({"service.name": f"s{number % 2}"} | VALUES, "urn:resource", 3)
        each.scope = Scope("lib", f"{number // 2}.0", VALUES, "urn:scope", 4)
        each.events = [*each.events, Event("note", 5, VALUES, 6)]
        each.links = [Link("ab" * 16, "cd" * 8, VALUES, "a=b", 0x301, 7)]
        each.trace_state, each.flags = "Not A Valid=state,x=y", 0x100
        each.dropped_attributes, each.dropped_events, each.dropped_links = 8, 9, 10
    spans[1].status, spans[1].status_message = Status.OK, "kept although it is not an error"
    return spans


def flattened(bodies):
    """Each span as a serialised request of its own, without our attributes, in order of id."""
    found = []
    for batch in TracesData.FromString(b"".join(bodies)).resource_spans:
        for group in batch.scope_spans:
            for one in group.spans:
                alone = TracesData(resource_spans=[batch]).resource_spans[0]
                del alone.scope_spans[:]
                alone.scope_spans.append(group)
                del alone.scope_spans[0].spans[:]
                alone.scope_spans[0].spans.append(one)
                pairs = alone.scope_spans[0].spans[0].attributes
                while pairs and pairs[-1].key in vars(names).values():
                    del pairs[-1]
                found.append((one.span_id, alone.SerializeToString()))
    return sorted(found)


def forwarded(backend, spans):
    backend.of(spans)
    wanted = {bytes.fromhex(each.span_id) for each in spans}
    bodies = [post.body for post in backend.at("/v1/traces")]
    return [pair for pair in flattened(bodies) if pair[0] in wanted]


def test_protobuf_comes_out_byte_for_byte_even_with_fields_from_the_future(gateway, backend):
    spans = rich_run()
    request = TracesData.FromString(spans_to_proto(spans))
    for batch in request.resource_spans:
        for group in batch.scope_spans:
            for message in (batch, batch.resource, group, group.scope, *group.spans):
                message.MergeFromString(FUTURE_FIELD)
            group.spans[0].attributes.extend([KeyValue(key="twice"), KeyValue(key="twice")])
            group.spans[0].kind = 99
    body = request.SerializeToString()
    assert gateway.post(body).status_code == 200
    assert forwarded(backend, spans) == flattened([body])
    root = next(each for each in backend.of(spans) if each.parent_id is None)
    assert root.attributes[names.TRACE_ANOMALOUS] is True
    assert isinstance(root.attributes[names.TRACE_SCORE], float)
    assert root.attributes[names.ROOT_CAUSE_SPAN_ID] in span_ids(spans)


def two_members(body):
    return gzip.compress(body[:50]) + gzip.compress(body[50:])


@pytest.mark.parametrize(
    ("encoding", "pack"), [("identity", bytes), ("gzip", two_members), ("deflate", zlib.compress)]
)
def test_json_comes_out_as_the_same_spans_in_protobuf(gateway, backend, encoding, pack):
    spans = rich_run()
    headers = {"Content-Type": "application/json; charset=utf-8", "Content-Encoding": encoding}
    reply = gateway.post(pack(json.dumps(spans_to_json(spans)).encode()), headers=headers)
    assert (reply.status_code, reply.json()) == (200, {})
    assert reply.headers["Content-Type"] == "application/json"
    assert forwarded(backend, spans) == flattened([spans_to_proto(spans)])


def test_spans_that_a_processor_has_scored_keep_their_scores(gateway, backend):
    spans = run_of()
    for each in spans:
        each.attributes[names.SCORE] = 0.123
    gateway.send(spans)
    assert [each.attributes[names.SCORE] for each in backend.of(spans)] == [0.123] * 3


def test_a_run_that_a_processor_skipped_gets_one_status(gateway, backend):
    spans = run_of()
    spans[0].attributes[names.TRACE_STATUS] = "skipped"
    gateway.send(spans)
    root = next(each for each in backend.of(spans) if each.parent_id is None)
    said = [p.value.string_value for p in root.proto.attributes if p.key == names.TRACE_STATUS]
    assert said == ["complete"]


def test_a_late_verdict_comes_from_the_blamed_spans_service(gateway, backend):
    run_root, *steps = spans = rich_run()[:3]
    gateway.send(steps)
    backend.of(steps)
    gateway.send([run_root])
    backend.of(spans)
    late = backend.named_in(run_root.trace_id, names.LATE_SPAN_NAME)
    blamed = next(each for each in backend.of(spans) if each.span_id == late.parent_id)
    assert repr(late.resource) == repr(blamed.resource)
    assert late.attributes[names.ROOT_CAUSE_SPAN_ID] == blamed.span_id
