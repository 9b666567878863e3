"""Jaeger's v1 API, which was removed after 2.20, and its v3 API. Both reply with whole traces."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from otel_attribution.fetching.api import NOT_A_NUMBER, Api, RefusedError
from otel_attribution.fetching.query import Progress, Query, Window, rfc3339, search_range
from otel_attribution.fetching.replies import read_traces
from otel_attribution.schemas.span import Span

T = TypeVar("T")

TENANT_HEADER = "x-tenant"
_LIMIT = 100  # A reply is held in memory, and an agent's trace can take megabytes.
_OWN_SERVICES = {"jaeger", "jaeger-query", "jaeger-all-in-one"}


def traces(api: Api, query: Query, progress: Progress) -> Iterator[list[Span]]:
    jaeger = _Jaeger(api, query, progress)
    services = jaeger.services() if query.service is None else [query.service]
    for service in services:
        search, share = partial(jaeger.search, service), 1 / len(services)
        for found in search_range(
            search, query.window, progress, limit=_LIMIT, unit=1, share=share
        ):
            # The v3 API ignores attributes before 2.19.
            yield from filter(query.has_attributes, found) if jaeger.uses_v3 else found


class _Jaeger:
    """Prefers v1, in which every version honours attributes."""

    def __init__(self, api: Api, query: Query, progress: Progress) -> None:
        self._api, self._query, self._progress = api, query, progress
        self.uses_v3 = False
        self._v3_attributes = query.attributes

    def services(self) -> list[str]:
        names = self._either(
            lambda: self._api.get("/api/services")["data"],
            lambda: self._api.get("/api/v3/services").get("services"),
        )
        return sorted(set(names or ()) - _OWN_SERVICES)

    def search(self, service: str, window: Window, limit: int) -> list[list[Span]]:
        return self._either(
            partial(self._search_v1, service, window, limit),
            partial(self._search_v3, service, window, limit),
        )

    def _either(self, v1: Callable[[], T], v3: Callable[[], T]) -> T:
        if not self.uses_v3:
            try:
                return v1()
            except RefusedError as error:
                # One NaN makes a whole search fail in v1.
                is_gone = error.is_unknown_route or error.status == 404
                if not (is_gone or NOT_A_NUMBER in str(error)):
                    raise
                self.uses_v3 = True
        return v3()

    def _search_v1(self, service: str, window: Window, limit: int) -> list[list[Span]]:
        parameters = {"service": service, "start": window.start, "end": window.end, "limit": limit}
        if self._query.attributes:
            parameters["tags"] = json.dumps(self._query.attributes)
        reply = self._api.get("/api/traces", parameters)
        for error in reply.get("errors") or ():
            self._progress.warn(f"Jaeger reports {self._api.quote(error.get('msg'))}")
        return read_traces(reply["data"] or (), self._progress)

    def _search_v3(self, service: str, window: Window, limit: int) -> list[list[Span]]:
        parameters = {
            "query.service_name": service,
            "query.start_time_min": rfc3339(window.start),
            "query.start_time_max": rfc3339(window.end),
            "query.num_traces": limit,
        }
        if self._v3_attributes:
            parameters["query.attributes"] = json.dumps(self._v3_attributes)
        try:
            replies = self._api.get_stream("/api/v3/traces", parameters)
        except RefusedError as error:
            if error.status == 404 and not error.is_unknown_route:  # Nothing matches.
                return []
            if error.status == 400 and self._v3_attributes:  # The earliest versions refuse them.
                self._v3_attributes = {}
                return self._search_v3(service, window, limit)
            raise
        for reply in replies:
            if "error" in reply:
                raise self._api.error(f"its search failed with {self._api.quote(reply['error'])}")
        return read_traces([reply for reply in replies if reply.get("result")], self._progress)
