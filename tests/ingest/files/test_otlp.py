import base64
import json
import math

import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider

from otel_attribution._internal.errors import AttributionError
from otel_attribution.otlp import (
    spans_from_json,
    spans_from_proto,
    spans_to_json,
    spans_to_proto,
)
from otel_attribution.schemas.span import Event, Link, Resource, Scope, Span, Status

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)

words = st.text(max_size=6)
counts = st.integers(0, 2**32 - 1)
times = st.integers(1, 2**64 - 1)
trace_ids = st.integers(1, 2**128 - 1).map("{:032x}".format)
span_ids = st.integers(1, 2**64 - 1).map("{:016x}".format)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats()
    | words
    | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=4,
)
attributes = st.dictionaries(words, values, max_size=3)


@st.composite
def any_span(draw):
    flags = draw(st.sampled_from([0, 1, 0x101, 0x301]))
    links = st.builds(Link, trace_ids, span_ids, attributes, words, counts, counts)
    return Span(
        trace_id=draw(trace_ids),
        span_id=draw(span_ids),
        parent_id=draw(st.none() | span_ids),
        name=draw(words),
        start_ns=draw(times),
        end_ns=draw(st.none() | times),
        attributes=draw(attributes),
        events=tuple(
            draw(st.lists(st.builds(Event, words, times, attributes, counts), max_size=2))
        ),
        status=draw(st.sampled_from(Status)),
        status_message=draw(words),
        parent_is_remote=flags == 0x301,
        kind=draw(st.integers(0, 5)),
        links=tuple(draw(st.lists(links, max_size=1))),
        resource=draw(st.builds(Resource, attributes, words, counts)),
        scope=draw(st.builds(Scope, words, words, attributes, words, counts)),
        trace_state=draw(words),
        flags=flags,
        dropped_attributes=draw(counts),
        dropped_events=draw(counts),
        dropped_links=draw(counts),
    )


span_lists = st.lists(any_span(), min_size=1, max_size=2)


def exactly(spans):
    """Unlike ==, this tells 1 from 1.0 and True, and finds NaN equal to itself."""
    return sorted(map(repr, spans))


def request_with(**span):
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8} | span
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def with_base64_ids(message):
    for key in message.keys() & {"traceId", "spanId", "parentSpanId"}:
        message[key] = base64.b64encode(bytes.fromhex(message[key])).decode()
    return message


@seeded
@given(span_lists)
def test_round_trips_lose_nothing(spans):
    text = json.dumps(spans_to_json(spans), allow_nan=False)
    assert exactly(spans_from_json(text)) == exactly(spans)
    assert exactly(spans_from_proto(spans_to_proto(spans))) == exactly(spans)


@seeded
@given(span_lists, st.booleans(), st.booleans())
def test_our_json_and_protobufs_own_read_each_other(spans, snake_case, numbered_enums):
    # Hex ids are the one way in which OTLP/JSON departs from protobuf's mapping.
    ours = json.loads(json.dumps(spans_to_json(spans)), object_hook=with_base64_ids)
    request = json_format.ParseDict(ours, ExportTraceServiceRequest())
    theirs = json_format.MessageToJson(
        request, preserving_proto_field_name=snake_case, use_integers_for_enums=numbered_enums
    )
    assert exactly(spans_from_json(theirs)) == exactly(spans)


def test_reads_what_the_sdk_encodes():
    tracer = TracerProvider().get_tracer("library", "1.2")
    with tracer.start_as_current_span("work", attributes={"sizes": [1, 2]}) as live:
        live.add_event("retry", {"after": 0.5})
    (span,) = spans_from_proto(encode_spans([live]).SerializeToString())
    assert span.span_id == f"{live.context.span_id:016x}"
    assert (span.name, span.parent_id, span.end_ns) == ("work", None, live.end_time)
    assert (span.attributes, span.events[0].attributes) == ({"sizes": [1, 2]}, {"after": 0.5})
    assert (span.scope.name, span.scope.version) == ("library", "1.2")


@pytest.mark.parametrize(
    "written",
    ["00FBFF00000000AB", "0x00fbff00000000ab", "fbff00000000ab", "APv/AAAAAKs=", "APv_AAAAAKs"],
)
def test_every_spelling_of_an_id_is_the_same_id(written):
    (span,) = spans_from_json(request_with(spanId=written))
    assert span.span_id == "00fbff00000000ab"


@pytest.mark.parametrize("written", ["", None, "0000000000000000", "AAAAAAAAAAA="])
def test_an_empty_or_zero_parent_is_no_parent(written):
    (span,) = spans_from_json(request_with(parentSpanId=written))
    assert span.parent_id is None


@pytest.mark.parametrize(
    "written", [1750000000000000001, "1750000000000000001", "1750000000000000001.0"]
)
def test_times_keep_every_nanosecond(written):
    (span,) = spans_from_json(request_with(startTimeUnixNano=written))
    assert span.start_ns == 1750000000000000001


def test_numbers_and_booleans_may_be_strings():
    written = {"a": {"intValue": "7"}, "b": {"doubleValue": "NaN"}, "c": {"boolValue": "false"}}
    pairs = [{"key": key, "value": value} for key, value in written.items()]
    (span,) = spans_from_json(request_with(attributes=pairs, kind="3", status={"code": "2"}))
    assert (span.attributes["a"], span.attributes["c"]) == (7, False)
    assert math.isnan(span.attributes["b"])
    assert (span.kind, span.status) == (3, Status.ERROR)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"traceId": ""}, "span has no traceId"),
        ({"spanId": "step one"}, "spanId 'step one' is not 8 bytes"),
        ({"startTimeUnixNano": "-1"}, "out of range"),
        ({"startTimeUnixNano": "1e999999999"}, "not a whole number"),
        ({"attributes": 3}, "wrong type"),
    ],
)
def test_a_bad_span_fails_the_request_unless_the_caller_takes_rejections(fields, problem):
    request = request_with(**fields)
    request["resourceSpans"] += request_with(name="good")["resourceSpans"]
    with pytest.raises(AttributionError, match=problem):
        spans_from_json(request)
    rejected = []
    assert [span.name for span in spans_from_json(request, rejected.append)] == ["good"]
    assert len(rejected) == 1


@pytest.mark.parametrize("body", [b"{", b"\xff\xfe\xfd", b"[]", b"null", b"[" * 100_000])
def test_a_malformed_request_is_an_attribution_error(body):
    for parse in (spans_from_json, spans_from_proto):
        with pytest.raises(AttributionError):
            parse(body)


def test_values_that_otlp_cannot_hold_become_ones_that_it_can():
    span = Span("ab" * 16, "cd" * 8, "ef" * 8, "cut \ud83d", 1, 2, {"big": 2**70, "pair": (1, 2)})
    span.parent_is_remote = True
    for (back,) in spans_from_json(spans_to_json([span])), spans_from_proto(spans_to_proto([span])):
        assert back.name == "cut \ufffd"
        assert back.attributes == {"big": str(2**70), "pair": [1, 2]}
        assert back.parent_is_remote


def test_spans_with_equal_resources_share_one_entry():
    spans = [
        Span("ab" * 16, f"{n + 1:016x}", None, "", 1, 2, resource=Resource({"shard": shard}))
        for n, shard in enumerate([1, True, 1])
    ]
    batches = spans_to_json(spans)["resourceSpans"]
    assert [len(batch["scopeSpans"][0]["spans"]) for batch in batches] == [2, 1]
