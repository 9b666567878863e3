"""The example, with the real Vercel AI SDK and OpenTelemetry's JavaScript exporter."""

import shutil

import pytest

from otel_attribution.schemas import attributes as names
from tests.backends.programs import ROOT, TOOLS, run
from tests.gateway.harness import Backend, Gateway

pytestmark = pytest.mark.backend


def test_the_gateway_flags_the_failing_run_and_blames_its_tool(tmp_path):
    modules = TOOLS / "vercel_ai/node_modules"
    assert modules.is_dir(), "the Vercel AI SDK is missing; run .ci/install-backends"
    (tmp_path / "node_modules").symlink_to(modules)
    script = shutil.copy(ROOT / "examples/vercel_ai/agent.js", tmp_path / "agent.mjs")

    with Backend().start() as backend, Gateway(backend.url, "--max-hold-seconds", 3) as gateway:
        printed = run("node", script, env={"OTEL_EXPORTER_OTLP_ENDPOINT": gateway.url})
        spans = {span.span_id: span for span in backend.wait_for(4 + 13)}

    assert "Order A17 has shipped." in printed
    roots = [span for span in spans.values() if not span.parent_id]
    healthy, failing = sorted(roots, key=lambda span: span.proto.start_time_unix_nano)
    assert [root.attributes[names.TRACE_ANOMALOUS] for root in (healthy, failing)] == [False, True]
    assert healthy.attributes[names.TRACE_STATUS] == "complete"
    assert failing.attributes[names.ROOT_CAUSE_AGENT] == "support"
    cause = spans[failing.attributes[names.ROOT_CAUSE_SPAN_ID]]
    assert cause.attributes["ai.toolCall.name"] == "get_order"
    assert all(names.SCORE in span.attributes for span in spans.values())
