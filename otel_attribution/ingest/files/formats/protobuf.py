"""OTLP protobuf files: a request as it is sent, or the Collector's length-prefixed requests."""

from collections.abc import Iterator
from contextlib import suppress
from io import BufferedReader

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from otel_attribution._internal.errors import InputError, OnError
from otel_attribution.ingest.files.source import LENGTH_PREFIXED, Source, check_document_size
from otel_attribution.otlp import spans_from_proto
from otel_attribution.otlp.errors import not_traces
from otel_attribution.schemas.span import Span

_BATCH_TAG = b"\n"  # Field 1, length-delimited: how every request starts.


def requests_in(source: Source, on_error: OnError) -> Iterator[bytes]:
    """The file as a series of small requests, so that it need not fit in memory."""
    is_bare = source.head.startswith(_BATCH_TAG)
    if not (is_bare or LENGTH_PREFIXED.match(source.head)):
        raise InputError("is neither JSON nor OTLP protobuf", "give a trace file")
    stream = source.buffered()
    while stream.peek(1):
        header, size = _field_header(stream) if is_bare else (b"", int.from_bytes(stream.read(4)))
        check_document_size(size)
        request = header + stream.read(size)
        if not request.startswith(_BATCH_TAG):
            on_error(InputError("its protobuf is cut off or damaged"))
            return
        yield request


def _field_header(stream: BufferedReader) -> tuple[bytes, int]:
    header, size = stream.read(1), 0
    for shift in range(0, 35, 7):
        byte = stream.read(1)
        header += byte
        size |= (int.from_bytes(byte, "big") & 0x7F) << shift
        if byte < b"\x80":
            break
    return header, size


def read(request: bytes) -> tuple[list[Span], list[InputError]]:
    errors: list[InputError] = []
    try:
        spans = spans_from_proto(request, errors.append)
    except InputError:
        spans, errors = [], [InputError("protobuf is cut off, or is not OTLP traces")]
    if not spans and (signal := _other_signal(request)):
        errors = [not_traces(signal)]
    return spans, errors


def _other_signal(request: bytes) -> str | None:
    """All signals share their outer fields, so only what is innermost tells them apart."""
    with suppress(DecodeError):
        logs = LogsData.FromString(request).resource_logs
        records = (r for batch in logs for scope in batch.scope_logs for r in scope.log_records)
        if any(record.time_unix_nano or record.observed_time_unix_nano for record in records):
            return "logs"
    with suppress(DecodeError):
        batches = MetricsData.FromString(request).resource_metrics
        metrics = (m for batch in batches for scope in batch.scope_metrics for m in scope.metrics)
        if any(metric.name and metric.WhichOneof("data") for metric in metrics):
            return "metrics"
    return None
