import socket
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main
from otel_attribution.gateway.options import Address
from tests.gateway.harness import Backend


@pytest.fixture
def refused(own):
    """Runs `serve`, which must stop with one line, and gives that line."""
    url = own(Backend()).url

    def run(*arguments, **variables):
        command = ["serve", "--http", "127.0.0.1:0", "--forward", url, *map(str, arguments)]
        result = CliRunner().invoke(main, command, env=variables, catch_exceptions=False)
        assert (result.exit_code, result.output.count("\n")) == (2, 1), result.output
        assert "secret" not in result.output
        return result.output

    return run


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--http", "localhost"], "127.0.0.1:4318"),
        (["--http", "http://localhost:4318"], "127.0.0.1:4318"),
        (["--grpc", "localhost:70000"], "not an address"),
        (["--forward", "me:secret@localhost"], "not an HTTP URL"),
        (["--metrics", ""], "not an HTTP URL"),
        (["--tls-key", "key.pem"], "--tls-cert"),
        (["--tls-cert", "missing.pem"], "PEM"),
        (["--tls-cert", __file__], "PEM"),
        (["--max-hold-seconds", "nan"], "max_hold_seconds"),
        (["--max-memory-bytes", "1"], "max_memory_bytes"),
        (["--model", "nowhere"], "nowhere"),
    ],
)
def test_a_bad_option_gets_one_line(refused, arguments, advice):
    assert advice in refused(*arguments)


@pytest.mark.parametrize("name", ["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_ATTRIBUTION_GATEWAY_TOKEN"])
def test_a_malformed_secret_is_named_and_not_shown(refused, name):
    assert name in refused(**{name: "secret\x01é"})


@pytest.mark.parametrize("option", ["--http", "--grpc"])
def test_a_port_in_use_is_refused(refused, option):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        assert f"give {option} another" in refused(option, taken.getsockname()[1])


def test_forwarding_to_itself_is_refused(refused):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        port = ours.getsockname()[1]
        assert "itself" in refused("--http", port, "--forward", f"http://localhost:{port}")


def test_a_missing_extra_names_its_install_command(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    for name in ("server", "http_receiver"):  # Or an earlier test's import would let it serve.
        monkeypatch.delitem(sys.modules, f"otel_attribution.gateway.{name}", False)
    assert "otel-attribution[serve]" in refused()


@pytest.mark.parametrize(
    ("text", "shown", "is_loopback"),
    [
        ("4318", "127.0.0.1:4318", True),
        (":4318", "127.0.0.1:4318", True),
        ("[::1]:4318", "[::1]:4318", True),
        ("0.0.0.0:4318", "0.0.0.0:4318", False),
    ],
)
def test_only_a_named_host_leaves_loopback(text, shown, is_loopback):
    address = Address.parse(text)
    assert (str(address), address.is_loopback) == (shown, is_loopback)


def test_the_collector_routes_by_trace_id_and_retries_each_replica_alone():
    yaml = pytest.importorskip("yaml")
    path = Path(__file__).parents[2] / "integrations/collector/load-balancing.yaml"
    config = yaml.safe_load(path.read_text())
    pipelines = config["service"]["pipelines"]
    (name,) = pipelines["traces"]["exporters"]
    balancer = config["exporters"][name]
    assert balancer["routing_key"] == "traceID"
    assert balancer["protocol"]["otlp"]["retry_on_failure"]["enabled"]
    assert "retry_on_failure" not in balancer
    for pipeline in pipelines.values():
        assert all(set(used) <= config[kind].keys() for kind, used in pipeline.items())
