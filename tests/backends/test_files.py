"""Checks of the files in integrations/, with their makers' tools where those can be had."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.fetching.query import Query, Window
from otel_attribution.fetching.tempo import traceql
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.settings import Settings
from tests.backends.programs import INTEGRATIONS, ROOT, TOOLS, run


def read(name):
    return (INTEGRATIONS / name).read_text()


@pytest.mark.backend
def test_promtool_accepts_the_rules_and_their_tests_pass():
    run("promtool", "check", "config", INTEGRATIONS / "prometheus/prometheus.yaml")
    run("promtool", "test", "rules", INTEGRATIONS / "prometheus/rules.test.yaml")


@pytest.mark.backend
def test_grafanas_parser_accepts_every_traceql_query():
    searches = re.sub(r"(?m)^//.*\n", "", read("tempo/searches.traceql")).strip().split("\n\n")
    panels = json.loads(read("grafana/dashboard.json"))["panels"]
    shown = [each["query"] for panel in panels for each in panel["targets"] if "query" in each]
    documented = re.findall(r"`(\{ .*?)`", (ROOT / "docs/guides/backends.md").read_text())
    fetched = [traceql(Query(Window(0, 1), 'a"\\b', {"a b": "true", "n": "-1.5"}))]
    wrong = ["{ span.attribution.anomalous == true }", "{ attribution.anomalous = true }"]
    assert all([searches, shown, documented])

    rejected = run(
        "node",
        Path(__file__).with_name("traceql_errors.cjs"),
        input=json.dumps(searches + shown + documented + fetched + wrong),
        env=os.environ | {"NODE_PATH": str(TOOLS / "traceql/node_modules")},
    )

    assert json.loads(rejected) == wrong


@pytest.mark.backend
@pytest.mark.parametrize("stack", ["jaeger", "tempo"])
def test_compose_files_are_valid_and_publish_on_loopback_only(stack):
    file = INTEGRATIONS / stack / "compose.yaml"

    config = json.loads(run("docker-compose", "--file", file, "config", "--format", "json"))

    for service in config["services"].values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert all(Path(volume["source"]).exists() for volume in service.get("volumes", []))


@pytest.mark.parametrize(
    "name",
    [
        "collector/tail-sampling.yaml",
        "grafana/dashboard.json",
        "jaeger/searches.txt",
        "prometheus/rules.yaml",
        "tempo/searches.traceql",
    ],
)
def test_files_name_only_attributes_that_we_write(name):
    used = set(re.findall(r"attribution(?:\.\w+)+", read(name)))

    assert used
    assert used <= {value for value in vars(names).values() if isinstance(value, str)}


def test_rules_name_only_span_outcomes_that_we_count():
    pattern = r'processor_spans_total\{(outcome|reason)[=!~]+"(.*?)"'
    matchers = re.findall(pattern, read("prometheus/rules.yaml"))

    assert matchers
    for label, values in matchers:
        assert set(values.split("|")) <= {getattr(fate, label) for fate in SpanOutcome}


@pytest.mark.parametrize("name", ["tempo/tempo.yaml", "grafana/datasources.yaml"])
def test_files_that_no_program_here_reads_are_yaml(name):
    assert isinstance(yaml.safe_load(read(name)), dict)


def test_tail_sampler_keeps_both_flags_and_outwaits_a_run_and_its_hold():
    sampler = yaml.safe_load(read("collector/tail-sampling.yaml"))["processors"]["tail_sampling"]
    kept = [policy.get("boolean_attribute") for policy in sampler["policies"]]

    assert {"key": names.TRACE_ANOMALOUS, "value": True} in kept
    assert {"key": names.ANOMALOUS, "value": True} in kept
    assert int(sampler["decision_wait"].removesuffix("s")) > 90 + Settings().max_hold_seconds


def test_tempo_keeps_long_prompts_large_traces_and_spans_that_were_held():
    tempo = yaml.safe_load(read("tempo/tempo.yaml"))
    sampler = yaml.safe_load(read("collector/tail-sampling.yaml"))["processors"]["tail_sampling"]
    delay = int(sampler["decision_wait"].removesuffix("s")) + Settings().max_hold_seconds
    slack = tempo["metrics_generator"]["metrics_ingestion_time_range_slack"]
    trace_bytes = tempo["overrides"]["defaults"]["global"]["max_bytes_per_trace"]

    assert int(slack.removesuffix("m")) * 60 > delay
    assert tempo["distributor"]["max_attribute_bytes"] >= 2**20
    assert 5_000_000 < trace_bytes < tempo["server"]["grpc_server_max_recv_msg_size"]


@pytest.mark.parametrize("name", ["load-balancing", "tail-sampling"])
def test_collector_files_use_the_exporters_that_they_define_by_current_names(name):
    config = yaml.safe_load(read(f"collector/{name}.yaml"))

    assert config["service"]["pipelines"]["traces"]["exporters"] == list(config["exporters"])
    assert set(config["exporters"]) <= {"otlp_http", "otlp_grpc", "load_balancing"}
