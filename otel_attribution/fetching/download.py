"""Write each trace of a query once, as OTLP/JSON lines, and say which are not whole."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TextIO

from otel_attribution._internal import http
from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.text import plural
from otel_attribution.exporters.otlp_file import write_spans
from otel_attribution.fetching import jaeger, phoenix, tempo
from otel_attribution.fetching.api import HEADERS_VARIABLE, Api
from otel_attribution.fetching.query import Progress, Query
from otel_attribution.otlp.errors import MALFORMED
from otel_attribution.schemas.attributes import FEEDBACK_SPAN_NAME
from otel_attribution.schemas.span import Span

_NO_PARENT = "a span's parent is missing, as when a run is still going or spans were dropped"
_SHOWN_IDS = 3


@dataclass(frozen=True, slots=True)
class Backend:
    name: str
    traces: Callable[[Api, Query, Progress], Iterator[list[Span]]]  # It may repeat a trace.
    tenant_header: str | None = None
    key_variable: str | None = None

    def headers(self, given: Mapping[str, str], tenant: str | None) -> dict[str, str]:
        """Arguments take precedence over variables."""
        headers = {}
        if key := os.environ.get(self.key_variable or "", "").strip():
            problem = f"{self.key_variable} cannot go in a header; write it in ASCII"
            headers = http.checked_headers([("authorization", f"Bearer {key}")], problem)
        headers |= http.parse_headers(os.environ.get(HEADERS_VARIABLE, ""), HEADERS_VARIABLE)
        if tenant is not None:
            if self.tenant_header is None:
                raise AttributionError(f"{self.name} has no tenants; leave out --tenant")
            problem = "the tenant cannot go in a header; write it in ASCII"
            headers |= http.checked_headers([(self.tenant_header, tenant)], problem)
        return headers | dict(given)


BACKENDS = {
    "jaeger": Backend("Jaeger", jaeger.traces, jaeger.TENANT_HEADER),
    "tempo": Backend("Tempo", tempo.traces, tempo.TENANT_HEADER),
    "phoenix": Backend("Phoenix", phoenix.traces, key_variable=phoenix.KEY_VARIABLE),
}


def download(
    backend: Backend, api: Api, query: Query, progress: Progress, stream: TextIO
) -> Iterator[int]:
    """Write the traces that `progress` has not seen. After each, yields its number of spans."""
    for spans in _read(backend, api, query, progress):
        if (trace_id := spans[0].trace_id) in progress.seen:
            continue
        write_spans(stream, sorted(spans, key=lambda span: span.start_ns))
        stream.flush()
        progress.seen.add(trace_id)
        ids = {None, *(span.span_id for span in spans)}
        # A feedback span's parent may be made up, and not every backend says that it is remote.
        local = [s for s in spans if not s.parent_is_remote and s.name != FEEDBACK_SPAN_NAME]
        if any(span.parent_id not in ids for span in local):
            progress.partial.setdefault(trace_id, _NO_PARENT)
        yield len(spans)


def partial_warnings(progress: Progress) -> Iterator[str]:
    by_reason = defaultdict(list)
    for trace_id, reason in progress.partial.items():
        by_reason[reason].append(trace_id)
    for reason, ids in by_reason.items():
        shown = ", ".join(ids[:_SHOWN_IDS]) + (", …" if ids[_SHOWN_IDS:] else "")
        yield f"{plural(len(ids), 'partial trace')} ({shown}): {reason}"


def _read(backend: Backend, api: Api, query: Query, progress: Progress) -> Iterator[list[Span]]:
    try:
        yield from backend.traces(api, query, progress)
    except MALFORMED:
        raise api.error(f"its reply is not {backend.name}'s; check the URL") from None
