"""`fetch` against a real Jaeger, through both of its APIs."""

import math

import pytest

from otel_attribution.otlp import spans_to_proto
from tests.backends.jaeger import jaeger_with
from tests.backends.programs import request
from tests.fetching.downloads import HOUR_NS, fetch, fetched_ids, ids, run_at, runs, spans_of
from tests.fetching.servers import NO_ROUTE, Server
from tests.support.receiver import HttpReceiver

pytestmark = pytest.mark.backend

FLAGGED = run_at(300, 2 * HOUR_NS, flag=True)
SHOP = runs(250) + FLAGGED
WITH_NAN = run_at(400, 30 * HOUR_NS, "odd", ratio=math.nan)
OTHERS = runs(2, 'a "b" & c', 500)


@pytest.fixture(scope="module")
def jaeger():
    with HttpReceiver() as receiver:
        request("POST", receiver.endpoint, data=spans_to_proto(SHOP + FLAGGED + WITH_NAN + OTHERS))
    with jaeger_with(receiver.spans) as jaeger:
        yield jaeger.url


@pytest.fixture(params=["v1", "v3"])
def url(request, jaeger):
    if request.param == "v1":
        yield jaeger
        return
    with Server() as without_v1:
        without_v1.script = lambda asked: _relay_v3(jaeger, asked)
        yield without_v1.url


def _relay_v3(jaeger, asked):
    if not asked.path.startswith("/api/v3/"):
        return NO_ROUTE
    reply = request("GET", jaeger + asked.path, params=asked.lists)
    return reply.status_code, reply.content


def test_each_trace_of_a_service_comes_whole_and_each_span_once(url):
    assert fetched_ids("--jaeger", url, "--service", "shop") == ids(SHOP)


def test_without_a_service_all_are_fetched(url):
    assert fetched_ids("--jaeger", url) == ids(SHOP + OTHERS)


def test_an_attribute_narrows_the_search(url):
    assert fetched_ids("--jaeger", url, "--service", "shop", "--where", "flag=true") == ids(FLAGGED)


def test_no_match_is_not_an_error(url):
    assert fetched_ids("--jaeger", url, "--service", "unknown") == []


def test_a_nan_that_fails_the_v1_search_is_fetched_through_v3(jaeger):
    top, _ = spans_of(fetch("--jaeger", jaeger, "--service", "odd", "--since", "2d").stdout)
    assert math.isnan(top.attributes["ratio"])
