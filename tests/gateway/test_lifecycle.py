"""One gateway's life: it starts with no bundle, uses plugins and rules, and takes feedback."""

import json
import re
import shutil

from otel_attribution import analyze
from otel_attribution.bundle import load_bundle
from otel_attribution.demo.pipeline import BUNDLE
from tests.cli.test_extensions import PLUGIN
from tests.docs.pages import PAGES
from tests.gateway.harness import Backend, Gateway
from tests.support.spans import agent, span
from tests.support.trace_files import write


def test_plugins_rules_feedback_and_a_new_bundle_reach_the_gateway(own, tmp_path):
    plugin = write(tmp_path / "checks.py", PLUGIN)
    rules = write(tmp_path / "rules.toml", '[[mute]]\nsignal = "forbidden"\nagent = "admin"')
    options = (
        "--data-dir",
        tmp_path,
        "--plugin",
        plugin,
        "--rules",
        rules,
        "--max-hold-seconds",
        0.5,
    )
    backend = own(Backend().start())
    gateway = own(Gateway(backend.url, *options, OTEL_ATTRIBUTION_RELOAD_SECONDS=0.05))

    def verdict(name, **fields):
        spans = [top := agent(name, **fields), span("acme", top)]
        assert gateway.send(spans).ok
        return backend.named_in(top.trace_id, top.name).attributes

    assert verdict("support")["attribution.root_cause.signal"] == "forbidden"

    example = re.search(r"```json\n(.*?)```", PAGES["docs/guides/feedback.md"], re.S)[1]
    trace_id = json.loads(example)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"]
    assert verdict("admin", trace_id=trace_id)["attribution.trace.anomalous"] is False
    assert gateway.post(example, headers={"Content-Type": "application/json"}).ok
    late = backend.named_in(trace_id, "attribution.feedback").attributes
    assert (late["attribution.trace.anomalous"], late["attribution.source"]) == (True, "feedback")

    shutil.copytree(BUNDLE, tmp_path / "model")
    version = load_bundle(BUNDLE).manifest.version
    gateway.said(f"now scoring with bundle {version}")
    assert verdict("admin")["attribution.model.version"] == version

    gateway.drain()
    assert [each.trace_id for each in analyze(tmp_path / "runs") if each.anomalous] == [trace_id]
