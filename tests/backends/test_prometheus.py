"""The shipped rules and dashboard, in a real Prometheus that scrapes real span processors."""

import json
import re
import time
from contextlib import ExitStack, contextmanager

import pytest
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from prometheus_client import CollectorRegistry, start_http_server

from otel_attribution import AttributionSpanProcessor
from otel_attribution.demo.app import new_provider, play
from otel_attribution.demo.pipeline import BUNDLE
from otel_attribution.demo.script import FAULTS, HEALTHY, LOOP, SWALLOWED_ERROR
from otel_attribution.exporters.drift import MIN_RUNS
from tests.backends.programs import INTEGRATIONS, find, free_addresses, get_data, serving, wait_for
from tests.support.receiver import HttpReceiver
from tests.support.scripted_model import ScriptedModel

pytestmark = pytest.mark.backend

RULES = INTEGRATIONS / "prometheus/rules.yaml"
DASHBOARD = json.loads((INTEGRATIONS / "grafana/dashboard.json").read_text())
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    for target in panel["targets"]
    if panel["datasource"]["type"] == "prometheus"
}
# What Grafana puts in place of its variables.
VARIABLES = {"$job": ".*", "$__range": "10800s", "$__rate_interval": "240s"}
RUNS = {
    "healthy": [HEALTHY] * MIN_RUNS,
    "one-in-a-hundred": [LOOP] + [HEALTHY] * 99,
    "faulty": [*FAULTS, SWALLOWED_ERROR] * (MIN_RUNS // 4),
    # It has a judge, a backend that refuses its spans, and a callback that raises.
    "troubled": [LOOP],
}


class Prometheus:
    def __init__(self, address):
        self.url = f"http://{address}/api/v1"

    def query(self, expression):
        return get_data(f"{self.url}/query", query=expression)["result"]

    def wait_for(self, expression):
        return wait_for(lambda: self.query(expression), expression)

    def alert(self, name, job):
        wanted = {"alertname": name, "job": job}.items()
        alerts = get_data(f"{self.url}/alerts")["alerts"]
        return next((alert for alert in alerts if wanted <= alert["labels"].items()), None)


@contextmanager
def app(exporter, **settings):
    """A tracer provider under the span processor, and the address of its metrics."""
    registry = CollectorRegistry()
    meters = MeterProvider([PrometheusMetricReader(registry=registry)], shutdown_on_exit=False)
    settings["max_hold_seconds"] = 120  # Or a slow machine would shed the scores of a burst.
    provider = new_provider(
        AttributionSpanProcessor(exporter, model=BUNDLE, meter_provider=meters, **settings)
    )
    server, _ = start_http_server(0, "127.0.0.1", registry)
    try:
        yield provider, f"127.0.0.1:{server.server_port}"
    finally:
        provider.shutdown()
        server.shutdown()
        server.server_close()


@contextmanager
def scraping(targets, folder, rules=RULES, interval="1s"):
    config = {
        "global": {"scrape_interval": interval, "evaluation_interval": "500ms"},
        "rule_files": [str(rules)],
        "scrape_configs": [
            {"job_name": job, "static_configs": [{"targets": [target]}]}
            for job, target in targets.items()
        ],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    [address] = free_addresses(1)
    command = [find("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with serving(
        [*command, f"--web.listen-address={address}"], f"http://{address}/-/ready", cwd=folder
    ):
        yield Prometheus(address)


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    with ExitStack() as stack:
        enter = stack.enter_context
        backend, refusing = enter(HttpReceiver()), enter(HttpReceiver())
        refusing.refusing = True
        judge = enter(ScriptedModel(lambda _: "{}"))
        environment = enter(pytest.MonkeyPatch.context())
        environment.setenv("OPENAI_BASE_URL", judge.url)
        environment.setenv("OPENAI_API_BASE", judge.url)
        environment.setenv("OPENAI_API_KEY", "unused")
        apps = {job: enter(app(backend.exporter())) for job in RUNS if job != "troubled"}
        apps["troubled"] = enter(
            app(refusing.exporter(), judge="openai/scripted", on_anomaly=lambda _: 1 / 0)
        )
        targets = {job: address for job, (_, address) in apps.items()}
        prometheus = enter(scraping(targets, tmp_path_factory.mktemp("prometheus")))

        for job, (provider, _) in apps.items():
            prometheus.wait_for(f'attribution_traces_total{{job="{job}"}}')
            for seed, scenario in enumerate(RUNS[job]):
                play(provider.get_tracer("test"), scenario, seed)
        for job, runs in RUNS.items():
            prometheus.wait_for(f'sum(attribution_traces_total{{job="{job}"}}) == {len(runs)}')
        # Silence proves nothing until the rules have been through with these totals.
        later = time.time() + 1
        prometheus.wait_for(f"min(timestamp(job:attribution_traces:increase15m)) > {later}")
        yield prometheus


def test_faulty_runs_page_with_their_commonest_cause(prometheus):
    alert = wait_for(lambda: prometheus.alert("AgentRunsAnomalous", "faulty"), "the page")

    assert alert["state"] == "firing"
    assert alert["labels"]["severity"] == "critical"
    assert re.match(
        r"Commonest root cause: [\w -]+ in billing\. Search", alert["annotations"]["description"]
    )


def test_healthy_runs_and_a_false_alarm_in_a_hundred_raise_nothing(prometheus):
    assert prometheus.query(
        'job:attribution_traces_anomalous:increase15m{job="one-in-a-hundred"} > 0'
    )
    assert prometheus.query('count_over_time(ALERTS{job=~"healthy|one-in-a-hundred"}[1h])') == []


@pytest.mark.parametrize(
    ("name", "job", "state"),
    [
        ("AgentRunsOftenAnomalous", "faulty", "pending"),
        ("AgentScoresDrifting", "faulty", "pending"),
        ("AttributionDroppingSpans", "troubled", "firing"),
    ],
)
def test_warnings_respond_to_the_real_metrics(prometheus, name, job, state):
    assert wait_for(lambda: prometheus.alert(name, job), name)["state"] == state


@pytest.mark.parametrize("expression", QUERIES.values(), ids=QUERIES)
def test_each_dashboard_query_gives_numbers(prometheus, expression):
    for variable, value in VARIABLES.items():
        expression = expression.replace(variable, value)

    series = prometheus.wait_for(expression)

    assert all(float(each["value"][1]) >= 0 for each in series)


def test_the_dashboard_offers_every_job(prometheus):
    [query] = [each["query"] for each in DASHBOARD["templating"]["list"] if each["name"] == "job"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", query).groups()

    assert set(get_data(f"{prometheus.url}/label/{label}/values", **{"match[]": metric})) == set(
        RUNS
    )
