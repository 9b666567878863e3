"""Vendors' real SDKs, each in a process of its own. They need the `vendors` extra."""

import json
from importlib.util import find_spec
from textwrap import dedent

import pytest

from tests.integrations.apps import run_app
from tests.support.receiver import HttpReceiver
from tests.vendors.phoenix_server import NO_TELEMETRY, phoenix_server

collect_ignore_glob = [] if find_spec("logfire") else ["test_*.py"]
# As Logfire and MLflow each describe one.
PROJECT = {
    "project_name": "shop",
    "project_url": "/shop",
    "experiment": {"experiment_id": "1", "name": "shop", "lifecycle_stage": "active"},
}


class Sink(HttpReceiver):
    """Takes traces at any path that ends as OTLP's does, and agrees to all else that SDKs ask."""

    def __init__(self):
        super().__init__()
        self.url = f"http://127.0.0.1:{self.port}"
        handler = self._server.RequestHandlerClass

        class Handler(handler):
            def answer(self, body):
                if self.path.endswith("/v1/traces"):
                    self.path = "/v1/traces"
                    return super().answer(body)
                # MLflow's start of a trace, whose spans this server has stored.
                info = json.loads(body or "{}").get("trace", {}).get("trace_info", {})
                info["tags"] = {"mlflow.trace.spansLocation": "TRACKING_STORE"}
                return 200, {}, json.dumps({"trace": {"trace_info": info}}).encode()

            def do_GET(self):
                body = b"3.18.2" if self.path == "/version" else json.dumps(PROJECT).encode()
                self.send_response(200)
                self.send_header("Content-Length", len(body))
                self.end_headers()
                self.wfile.write(body)

        self._server.RequestHandlerClass = Handler

    def named(self, name):
        [span] = [span for span in self.spans if span.name == name]
        return span


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def second_sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def run(sink, tmp_path):
    """Runs an app in which `URL` is the sink's, and `instrument` is imported."""

    def run(*parts, **variables):
        code = f"from otel_attribution import instrument\nURL = {sink.url!r}\n"
        # Logfire and MLflow would export to the general endpoint too.
        variables = NO_TELEMETRY | {"OTEL_EXPORTER_OTLP_ENDPOINT": ""} | variables
        variables["LOGFIRE_SEND_TO_LOGFIRE"] = "true"  # Under pytest its default is not to.
        return run_app(code + "\n".join(map(dedent, parts)), sink, cwd=tmp_path, **variables)

    return run


@pytest.fixture(scope="session")
def phoenix(tmp_path_factory):
    """The URL of a real Phoenix."""
    with phoenix_server(tmp_path_factory.mktemp("phoenix")) as url:
        yield url
