"""Spans as the bytes that they came in, so that even unknown fields are exported."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_attribution._internal.errors import AttributionError
from otel_attribution.exporters.attributes import Values
from otel_attribution.otlp import fields
from otel_attribution.otlp.to_proto import fill_pairs
from otel_attribution.schemas.attributes import FEEDBACK_SPAN_NAME
from otel_attribution.schemas.span import Resource, Scope

_SPAN_OVERHEAD_BYTES = 450
_ORIGIN_OVERHEAD_BYTES = 2000
_RESOURCE_SPANS = trace_pb2.TracesData.RESOURCE_SPANS_FIELD_NUMBER
_SCOPE_SPANS = trace_pb2.ResourceSpans.SCOPE_SPANS_FIELD_NUMBER
_SPANS = trace_pb2.ScopeSpans.SPANS_FIELD_NUMBER
_LENGTH_DELIMITED = 2


@dataclass(slots=True)
class Origin:
    """A span's resource and scope, as they are exported again and as the analysis reads them."""

    resource_wire: bytes  # A `ResourceSpans` without spans.
    scope_wire: bytes  # A `ScopeSpans` without spans.
    resource: Resource
    scope: Scope


@dataclass(slots=True)
class WireSpan:
    wire: bytes
    origin: Origin
    size_bytes: int  # In memory, with a share of its origin.
    trace_id: str
    span_id: str
    parent_id: str | None
    is_root: bool
    end_ns: int
    has_error: bool
    is_feedback: bool
    spool_id: int = 0  # 0 if it is not in a spool.

    @property
    def alone_bytes(self) -> int:
        """About the size of a request that holds only this span."""
        return len(self.wire) + len(self.origin.resource_wire) + len(self.origin.scope_wire)

    @classmethod
    def of(cls, span: trace_pb2.Span, origin: Origin, origin_bytes: int) -> Self:
        """Decoding comes after the sender has had its answer, so find now what would fail it."""
        span_id, parent_id = fields.span_id(span.span_id), fields.parent_id(span.parent_span_id)
        for link in span.links:
            fields.link_ids(link.trace_id, link.span_id)
        ids = fields.trace_id(span.trace_id), span_id, parent_id
        is_root = not parent_id or span.flags & fields.REMOTE_PARENT == fields.REMOTE_PARENT
        wire = span.SerializeToString()
        size_bytes = len(wire) + _SPAN_OVERHEAD_BYTES + origin_bytes
        has_error = span.status.code == trace_pb2.Status.STATUS_CODE_ERROR
        end_ns, is_feedback = span.end_time_unix_nano, span.name == FEEDBACK_SPAN_NAME
        return cls(wire, origin, size_bytes, *ids, is_root, end_ns, has_error, is_feedback)

    def with_values(self, added: Values) -> Self:
        if not added:
            return self
        span = trace_pb2.Span.FromString(self.wire)
        # A processor upstream may have left its status on a span that it skipped.
        for index in reversed([i for i, pair in enumerate(span.attributes) if pair.key in added]):
            del span.attributes[index]
        fill_pairs(span.attributes, added)
        return replace(self, wire=span.SerializeToString())


def split_request(body: bytes) -> list[WireSpan]:
    """All the spans of a request, or `AttributionError`. Each trace's are in order of ending."""
    try:
        request = trace_pb2.TracesData.FromString(body)
    except DecodeError:
        raise AttributionError("not a valid OTLP protobuf trace request") from None
    found = [span for batch in request.resource_spans for span in _split_batch(batch)]
    return sorted(found, key=lambda span: (span.trace_id, span.end_ns))


def _split_batch(batch: trace_pb2.ResourceSpans) -> Iterator[WireSpan]:
    groups = [(group, list(group.spans)) for group in batch.scope_spans if group.spans]
    batch.ClearField("scope_spans")
    resource_wire, count = batch.SerializeToString(), sum(len(spans) for _, spans in groups)
    pairs = batch.resource.attributes  # The analysis reads only the strings.
    resource = Resource({pair.key: text for pair in pairs if (text := pair.value.string_value)})
    for group, spans in groups:
        group.ClearField("spans")
        scope = Scope(group.scope.name, group.scope.version)
        origin = Origin(resource_wire, group.SerializeToString(), resource, scope)
        share = _size(resource_wire) // count + _size(origin.scope_wire) // len(spans)
        yield from (WireSpan.of(span, origin, share) for span in spans)


def join_request(spans: Iterable[WireSpan]) -> bytes:
    """Framed by hand: through protobuf's messages, each span would be copied three times."""
    grouped: dict[bytes, dict[bytes, list[bytes]]] = {}
    for span in spans:
        scopes = grouped.setdefault(span.origin.resource_wire, {})
        scopes.setdefault(span.origin.scope_wire, []).extend(_field(_SPANS, [span.wire]))
    pieces: list[bytes] = []
    for resource, scopes in grouped.items():
        groups = [_field(_SCOPE_SPANS, [scope, *inner]) for scope, inner in scopes.items()]
        pieces += _field(_RESOURCE_SPANS, [resource, *chain.from_iterable(groups)])
    return b"".join(pieces)


def _field(number: int, pieces: list[bytes]) -> list[bytes]:
    """The pieces of a message, after their tag and their length as a varint."""
    head, size = [number << 3 | _LENGTH_DELIMITED], sum(map(len, pieces))
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return [bytes([*head, size]), *pieces]


def _size(origin_wire: bytes) -> int:
    return _ORIGIN_OVERHEAD_BYTES + 2 * len(origin_wire)
