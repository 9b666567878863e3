"""OTLP protobuf files: a request as it is sent, or the Collector's length-prefixed requests."""

from collections.abc import Iterator
from io import BufferedReader

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from otel_attribution._internal.errors import AttributionError
from otel_attribution.ingest.files import json_stream
from otel_attribution.otlp import spans_from_proto
from otel_attribution.otlp.fields import Warn
from otel_attribution.otlp.from_json import not_traces
from otel_attribution.schemas.span import Span

_BATCH_TAG = b"\n"  # Field 1, length-delimited: how every request starts.
_PREFIX_BYTES = 4


def requests_in(source: json_stream.Source, warn: Warn) -> Iterator[bytes]:
    """The file as a series of small requests, so that it need not fit in memory."""
    is_bare = source.head.startswith(_BATCH_TAG)
    is_framed = source.head < b"\x20" and source.head.startswith(_BATCH_TAG, _PREFIX_BYTES)
    if not (is_bare or is_framed):
        raise AttributionError("is neither JSON nor OTLP protobuf; give a trace file")
    stream = json_stream.as_stream(source.chunks)
    while stream.peek(1):
        header, size = _field_header(stream) if is_bare else (b"", _length_prefix(stream))
        if size > json_stream.MAX_DOCUMENT_BYTES:
            raise json_stream.too_large()
        request = header + stream.read(size)
        if not request.startswith(_BATCH_TAG):
            warn("its protobuf is cut off or damaged")
            return
        yield request


def _length_prefix(stream: BufferedReader) -> int:
    return int.from_bytes(stream.read(_PREFIX_BYTES), "big")


def _field_header(stream: BufferedReader) -> tuple[bytes, int]:
    header, size = stream.read(1), 0
    for shift in range(0, 35, 7):
        byte = stream.read(1)
        header += byte
        size |= (int.from_bytes(byte, "big") & 0x7F) << shift
        if byte < b"\x80":
            break
    return header, size


def read(request: bytes, reject: Warn) -> list[Span]:
    problems: list[str] = []
    try:
        spans = spans_from_proto(request, problems.append)
    except AttributionError:
        spans, problems = [], ["protobuf is cut off, or is not OTLP traces"]
    if not spans and (signal := _other_signal(request)):
        problems = [not_traces(signal)]
    for problem in problems:
        reject(problem)
    return spans


def _other_signal(request: bytes) -> str | None:
    """All signals share their outer fields, so only what is innermost tells them apart."""
    for signal, holds in (("logs", _holds_logs), ("metrics", _holds_metrics)):
        try:
            if holds(request):
                return signal
        except DecodeError:
            continue
    return None


def _holds_logs(request: bytes) -> bool:
    scopes = (s for batch in LogsData.FromString(request).resource_logs for s in batch.scope_logs)
    return any(r.time_unix_nano or r.observed_time_unix_nano for s in scopes for r in s.log_records)


def _holds_metrics(request: bytes) -> bool:
    batches = MetricsData.FromString(request).resource_metrics
    metrics = (m for batch in batches for scope in batch.scope_metrics for m in scope.metrics)
    return any(metric.name and metric.WhichOneof("data") for metric in metrics)
