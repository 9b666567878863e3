"""Spans as the bytes that they came in, so that even fields that we do not know go out again."""

from collections.abc import Iterable
from dataclasses import dataclass

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from otel_attribution._internal.errors import AttributionError
from otel_attribution.exporters.attributes import Value, Values
from otel_attribution.otlp import fields

# The numbers of the repeated fields that nest OTLP's messages.
_RESOURCE_SPANS, _SCOPE_SPANS, _SPANS = 1, 2, 2
_SPAN_OVERHEAD_BYTES = 250
_ORIGIN_OVERHEAD_BYTES = 2000


class WireResource(Resource):
    """`wire` is a `ResourceSpans` without spans. The analysis reads only the strings."""

    def __init__(self, emptied: trace_pb2.ResourceSpans) -> None:
        pairs = emptied.resource.attributes
        strings = {
            pair.key: text for pair in pairs if pair.key and (text := pair.value.string_value)
        }
        super().__init__(strings, emptied.schema_url)
        self.wire = emptied.SerializeToString()


class WireScope(InstrumentationScope):
    """`wire` is a `ScopeSpans` without spans."""

    def __init__(self, emptied: trace_pb2.ScopeSpans) -> None:
        super().__init__(emptied.scope.name, emptied.scope.version, emptied.schema_url)
        self.wire = emptied.SerializeToString()


@dataclass(slots=True)
class WireSpan:
    wire: bytes
    resource: WireResource
    scope: WireScope
    size_bytes: int = 0  # In memory, with a share of its resource and scope.
    trace_id: str = ""


def split_request(body: bytes) -> list[WireSpan]:
    """All the spans of a request, or `AttributionError`. Each trace's are in order of ending."""
    try:
        request = trace_pb2.TracesData.FromString(body)
    except DecodeError:
        raise AttributionError("not a valid OTLP protobuf trace request") from None
    found: list[tuple[tuple[str, int], WireSpan]] = []
    for batch in request.resource_spans:
        groups = [_emptied(group) for group in batch.scope_spans if group.spans]
        if not groups:
            continue
        batch.ClearField("scope_spans")
        resource = WireResource(batch)
        resource_share = _origin_bytes(resource) // sum(len(spans) for _, spans in groups)
        for scope, spans in groups:
            extra = _SPAN_OVERHEAD_BYTES + resource_share + _origin_bytes(scope) // len(spans)
            found += (
                (order, WireSpan(wire, resource, scope, len(wire) + extra, trace_id=order[0]))
                for order, wire in spans
            )
    return [span for _, span in sorted(found, key=lambda pair: pair[0])]


def join_request(spans: Iterable[WireSpan]) -> bytes:
    batches: dict[bytes, dict[bytes, list[bytes]]] = {}
    for span in spans:
        group = batches.setdefault(span.resource.wire, {}).setdefault(span.scope.wire, [])
        group.append(span.wire)
    return b"".join(_batch(resource, groups) for resource, groups in batches.items())


def lone_request(wire: bytes) -> bytes:
    """A request of one span, with no resource and no scope."""
    return _batch(b"", {b"": [wire]})


def ids_of(wire: bytes) -> bytes:
    span = trace_pb2.Span.FromString(wire)
    bare = trace_pb2.Span(
        trace_id=span.trace_id, span_id=span.span_id, parent_span_id=span.parent_span_id
    )
    return bare.SerializeToString()


def with_values(wire: bytes, added: Values) -> bytes:
    if not added:
        return wire
    span = trace_pb2.Span.FromString(wire)
    # A processor upstream may have left its status on a span that it skipped.
    for index in reversed([i for i, pair in enumerate(span.attributes) if pair.key in added]):
        del span.attributes[index]
    span.attributes.extend(KeyValue(key=key, value=_any(value)) for key, value in added.items())
    return span.SerializeToString()


def _any(value: Value) -> AnyValue:
    match value:
        case str():
            return AnyValue(string_value=value)
        case bool():
            return AnyValue(bool_value=value)
        case tuple():
            return AnyValue(array_value=ArrayValue(values=map(_any, value)))
    return AnyValue(double_value=value)


def _emptied(group: trace_pb2.ScopeSpans) -> tuple[WireScope, list[tuple[tuple[str, int], bytes]]]:
    spans = [
        ((_checked_trace_id(span), span.end_time_unix_nano), span.SerializeToString())
        for span in group.spans
    ]
    group.ClearField("spans")
    return WireScope(group), spans


def _checked_trace_id(span: trace_pb2.Span) -> str:
    """Decoding comes after the sender has had its answer, so find now what would fail it."""
    fields.span_id(span.span_id)
    fields.parent_id(span.parent_span_id)
    for link in span.links:
        fields.link_ids(link.trace_id, link.span_id)
    return fields.trace_id(span.trace_id)


def _origin_bytes(origin: WireResource | WireScope) -> int:
    return _ORIGIN_OVERHEAD_BYTES + 2 * len(origin.wire)


def _batch(resource: bytes, groups: dict[bytes, list[bytes]]) -> bytes:
    scopes = (
        _field(_SCOPE_SPANS, scope + b"".join(_field(_SPANS, span) for span in spans))
        for scope, spans in groups.items()
    )
    return _field(_RESOURCE_SPANS, resource + b"".join(scopes))


def _field(number: int, message: bytes) -> bytes:
    """A message inside another: its tag, its length in groups of seven bits, and itself."""
    head, length = bytearray([number << 3 | 2]), len(message)
    while length >= 0x80:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + message
