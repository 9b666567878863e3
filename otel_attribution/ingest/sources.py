"""What the Python API takes as runs: a file, a folder, several of either, or SDK spans."""

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import TYPE_CHECKING, TypeAlias

from otel_attribution._internal.errors import Warn
from otel_attribution.ingest.files.spool import SpanGroup
from otel_attribution.ingest.files.traces import StrPath, read_traces
from otel_attribution.ingest.sdk import from_sdk

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

Source: TypeAlias = "StrPath | Iterable[StrPath] | Iterable[ReadableSpan]"


def read_source(source: Source, warn: Warn) -> Iterator[SpanGroup]:
    paths: list[StrPath] = []
    groups: dict[str, SpanGroup] = {}
    for item in [source] if isinstance(source, str | PathLike) else source:
        if isinstance(item, str | PathLike):
            paths.append(item)
        elif hasattr(item, "get_span_context"):
            span = from_sdk(item)
            groups.setdefault(span.trace_id, SpanGroup(span.trace_id)).spans.append(span)
        else:
            raise TypeError(f"runs are given as paths or SDK spans, not {type(item).__name__}")
    if paths:
        yield from read_traces(paths, warn)
    yield from groups.values()
