"""Each Python block of the manual runs as written."""

import re

import pytest

from otel_attribution import analyze
from tests.docs.pages import PAGES
from tests.integrations.apps import run_app
from tests.support.receiver import HttpReceiver
from tests.support.spans import agent, span, tool
from tests.support.trace_files import crashed_run, otlp_line, write

SNIPPETS = {
    f"{page}-{number}": code
    for page, text in PAGES.items()
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", text, re.S | re.M), 1)
    if page != "docs/guides/vendors.md"  # tests/vendors runs those.
}
# These set a global provider, so each needs a process of its own.
SET_UPS = {
    name: code
    for name, code in SNIPPETS.items()
    if re.search(r"^instrument\(|AttributionSpan\w+\(|set_meter_provider", code, re.M)
}
OTHERS = {name: code for name, code in SNIPPETS.items() if name not in SET_UPS}

# What a snippet may assume of the reader's app.
BEFORE = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
provider = TracerProvider()
"""
AFTER = """
if "AttributionSpanExporter" in dir():
    provider.add_span_processor(BatchSpanProcessor(exporter))
if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
    trace.set_tracer_provider(provider)
work()
"""


@pytest.mark.parametrize("code", SET_UPS.values(), ids=SET_UPS)
def test_set_up_snippet_runs_and_scores_spans(code, tmp_path):
    assert "endpoint=" not in code, "leave it to the variable, which this test points at itself"
    assert "judge=" not in code, "the failed run would be sent to a real provider"
    code = code.replace("start_http_server(9464", "start_http_server(0")  # Any free port.

    with HttpReceiver() as receiver:
        result = run_app(BEFORE + code + AFTER, receiver, cwd=tmp_path)

    assert result.stderr == ""
    if "otel_attribution" in code:
        assert ["attribution.score" in each.attributes for each in receiver.spans] == [True, True]


@pytest.mark.parametrize("code", OTHERS.values(), ids=OTHERS)
def test_other_snippet_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "traces").mkdir()
    write(tmp_path / "traces/run.jsonl", otlp_line(crashed_run()))
    own = write(tmp_path / "own.jsonl", otlp_line([span("call", None, {"acme.tool": "track"})]))
    names = {}

    exec(code, names)

    if "causes" in names:
        assert [cause.category for cause in names["causes"]] == ["Service Errors"]
    if "unregister" in names:
        top = agent("support")
        refund = write(
            tmp_path / "refund.jsonl", otlp_line([top, tool(top, "refund", {"amount": 900})])
        )
        try:
            assert analyze(refund)[0].root_cause.signal == "unapproved_refund"
        finally:
            names["unregister"]()
    if "undo" in names:
        try:
            assert [step.operator for step in analyze(own)[0].steps] == ["track"]
        finally:
            names["undo"]()
