"""OTLP export requests, in JSON and protobuf, to and from `Span`. A round trip loses nothing."""

from otel_attribution.otlp.from_json import spans_from_json
from otel_attribution.otlp.from_proto import spans_from_proto
from otel_attribution.otlp.to_json import spans_to_json
from otel_attribution.otlp.to_proto import spans_to_proto

__all__ = ["spans_from_json", "spans_from_proto", "spans_to_json", "spans_to_proto"]
