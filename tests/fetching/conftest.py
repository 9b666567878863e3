from contextlib import ExitStack
from functools import partial

import pytest

from otel_attribution.fetching import api
from tests.fetching.servers import JaegerV3, Phoenix, Tempo


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(params=[JaegerV3, Tempo, Phoenix])
def each_backend(request, start):
    """Starts each kind of server with the given spans."""
    return lambda spans: start(request.param(spans))


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The waits between retries, which take no time."""
    monkeypatch.setattr(api, "Api", partial(api.Api, sleep=(waits := []).append))
    monkeypatch.delenv(api.HEADERS_VARIABLE, raising=False)
    monkeypatch.delenv("PHOENIX_API_KEY", raising=False)
    return waits
