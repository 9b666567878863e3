"""Tempo's API. A search gives an arbitrary few of the matches, and only their ids."""

import json
import re
from collections.abc import Iterator
from functools import partial

from otel_attribution.fetching.api import Api, RefusedError
from otel_attribution.fetching.query import (
    SECOND,
    Progress,
    Query,
    RangeTooLongError,
    Window,
    search_range,
)
from otel_attribution.fetching.replies import read_traces
from otel_attribution.llm.runner import run_each
from otel_attribution.otlp import fields
from otel_attribution.schemas.span import Span

TENANT_HEADER = "x-scope-orgid"
_LIMIT = 500
_LONGEST_SEARCH = 168 * 3600 * SECOND  # By default. A server with a lower limit says so.
_THREADS = 4
_LITERAL = re.compile(r"true|false|-?(0|[1-9]\d{0,17})(\.\d+)?", re.ASCII)
_TOO_LARGE = "over Tempo's max_bytes_per_trace, 5 MB by default"


def traces(api: Api, query: Query, progress: Progress) -> Iterator[list[Span]]:
    start, end = query.window.start // SECOND * SECOND, -(-query.window.end // SECOND) * SECOND
    search, download = partial(_search, api, traceql(query)), partial(_download, api, progress)
    for ids in search_range(search, Window(start, end), progress, limit=_LIMIT, unit=SECOND):
        new = [each for each in dict.fromkeys(ids) if each not in progress.seen]
        for found in run_each(download, new, _THREADS):
            yield from found


def traceql(query: Query) -> str:
    conditions = []
    if query.service is not None:
        conditions.append(f"resource.service.name = {_string(query.service)}")
    for key, value in query.attributes.items():
        # Tempo compares by type, which the text does not give.
        forms = [_string(value), value] if _LITERAL.fullmatch(value) else [_string(value)]
        conditions.append(f"({' || '.join(f'.{_string(key)} = {form}' for form in forms)})")
    return f"{{ {' && '.join(conditions)} }}" if conditions else "{}"


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # Go reads each of these escapes.


def _search(api: Api, expression: str, window: Window, limit: int) -> list[str]:
    if window.width > _LONGEST_SEARCH:
        raise RangeTooLongError
    times = {"start": window.start // SECOND, "end": window.end // SECOND}
    try:
        reply = api.get("/api/search", {"q": expression, "limit": limit, **times})
    except RefusedError as error:
        if "range specified by start and end exceeds" in str(error):
            raise RangeTooLongError(str(error)) from None
        raise
    # It leaves out an id's leading zeros.
    return [fields.trace_id(each["traceID"].zfill(32)) for each in reply.get("traces") or ()]


def _download(api: Api, progress: Progress, trace_id: str) -> list[list[Span]]:
    reply = _first_found(api, f"/api/v2/traces/{trace_id}", f"/api/traces/{trace_id}")
    if reply.get("status") in ("PARTIAL", 1):
        progress.partial[trace_id] = _TOO_LARGE
    # An unknown id can be an empty 200.
    found = read_traces([reply], progress) if reply.get("trace") or reply.get("batches") else []
    if not found:
        progress.seen.add(trace_id)
        progress.partial[trace_id] = "found by the search, but Tempo gave no span"
    return found


def _first_found(api: Api, *paths: str) -> fields.Json:
    """Older versions have only the second route."""
    for path in paths:
        try:
            return api.get(path)
        except RefusedError as error:
            if error.status != 404:
                raise
    return {}
