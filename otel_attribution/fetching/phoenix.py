"""Phoenix's REST API. Its pages and time filters split traces, so spans are asked for by trace."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from otel_attribution.fetching.api import Api
from otel_attribution.fetching.query import Progress, Query, rfc3339
from otel_attribution.fetching.replies import read_traces
from otel_attribution.otlp.fields import Json, time_ns
from otel_attribution.schemas.span import Resource, Span

KEY_VARIABLE = "PHOENIX_API_KEY"
_TRACES_PER_PAGE = 50  # Their ids must fit in one URL.
_SPANS_PER_PAGE = 1000  # The most that it allows.


def traces(api: Api, query: Query, progress: Progress) -> Iterator[list[Span]]:
    projects = _projects(api, query.service)
    for name, project_id in projects.items():
        # Phoenix keeps no resource.
        resource = Resource({"service.name": name, "openinference.project.name": name})
        path = f"/v1/projects/{quote(project_id, safe='')}"
        for spans in _project_traces(api, path, query, progress, 1 / len(projects)):
            for span in spans:
                span.resource = resource
            if query.has_attributes(spans):
                yield spans


def _projects(api: Api, wanted: str | None) -> dict[str, str]:
    """Each name, with what stands for it in a path."""
    if wanted and wanted.strip(".") and not set("/?#") & set(wanted):
        return {wanted: wanted}
    ids = {each["name"]: each["id"] for page in _pages(api, "/v1/projects") for each in page}
    if wanted is not None and wanted not in ids:
        raise api.error(f"it has no project {wanted!r}; check --service")
    return ids if wanted is None else {wanted: ids[wanted]}


def _project_traces(
    api: Api, path: str, query: Query, progress: Progress, share: float
) -> Iterator[list[Span]]:
    window = query.window
    times = {"start_time": rfc3339(window.start), "end_time": rfc3339(window.end)}
    reached = window.end  # The newest come first.
    for page in _pages(api, f"{path}/traces", limit=_TRACES_PER_PAGE, **times):
        if new := [each["trace_id"] for each in page if each["trace_id"] not in progress.seen]:
            pages = _pages(api, f"{path}/spans", limit=_SPANS_PER_PAGE, trace_id=new)
            yield from read_traces(({"data": spans} for spans in pages), progress)
        oldest = max(min(time_ns(page[-1].get("start_time")) // 1000, reached), window.start)
        progress.advance(share * (reached - oldest) / window.width)
        reached = oldest
    progress.advance(share * (reached - window.start) / window.width)


def _pages(api: Api, path: str, **parameters: Any) -> Iterator[list[Json]]:
    cursors: set[str] = set()
    while True:
        reply = api.get(path, parameters)
        if reply["data"]:
            yield reply["data"]
        if not (cursor := reply.get("next_cursor")):
            return
        if cursor in cursors:
            raise api.error("it gives the same page again; check any cache in front of it")
        cursors.add(cursor)
        parameters["cursor"] = cursor
