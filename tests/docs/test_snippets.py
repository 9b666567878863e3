"""Each Python block of these pages runs as written, in a process of its own."""

import re
import shutil

import pytest

from otel_attribution.demo.pipeline import BUNDLE
from otel_attribution.schemas.settings import VARIABLE_PREFIX, Settings
from tests.integrations.apps import ROOT, run_app
from tests.support.receiver import HttpReceiver

PAGES = ["README.md", "docs/metrics.md", "docs/processor.md", "docs/setup.md"]
SNIPPETS = {
    f"{page}-{number}": code
    for page in PAGES
    for number, code in enumerate(
        re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M), 1
    )
}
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
work(success="judge=" in SNIPPET)  # A healthy run calls no judge.
"""


@pytest.mark.parametrize("code", SNIPPETS.values(), ids=SNIPPETS)
def test_snippet_runs_and_any_set_up_in_it_scores_spans(code, tmp_path):
    assert "endpoint=" not in code, "leave it to the variable, which this test points at itself"
    for folder in re.findall(r'\bmodel="([\w-][\w/-]*)"', code):
        shutil.copytree(BUNDLE, tmp_path / folder, dirs_exist_ok=True)
    with HttpReceiver() as receiver:
        result = run_app(f"SNIPPET = {code!r}{BEFORE}{code}{AFTER}", receiver, cwd=tmp_path)
    assert result.stderr == ""
    if re.search(r"^instrument\(|AttributionSpan\w+\(", code, re.M):
        assert ["attribution.score" in span.attributes for span in receiver.spans] == [True, True]


def test_every_setting_is_documented():
    page = (ROOT / "docs/processor.md").read_text("utf-8")
    for name in Settings.model_fields:
        assert f"| `{name}` | `{VARIABLE_PREFIX}{name.upper()}` |" in page
