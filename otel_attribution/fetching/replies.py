"""From a backend's reply to traces."""

from collections.abc import Iterable

from otel_attribution._internal.errors import InputError
from otel_attribution.fetching.query import Progress
from otel_attribution.ingest.files.formats import spans_in
from otel_attribution.otlp.fields import Json
from otel_attribution.schemas.span import Span


def read_traces(documents: Iterable[Json], progress: Progress) -> list[list[Span]]:
    """Each trace, with each span once. Of two copies, the one with more attributes is kept."""

    def skip(error: InputError) -> None:
        progress.warn(f"part of a reply cannot be read: {error.problem}")

    traces: dict[str, dict[str, Span]] = {}
    for document in documents:
        for span in spans_in(document, skip):
            trace = traces.setdefault(span.trace_id, {})
            if len(span.attributes) > len(trace.setdefault(span.span_id, span).attributes):
                trace[span.span_id] = span
    return [list(trace.values()) for trace in traces.values()]
