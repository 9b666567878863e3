"""Apps in processes of their own, since OpenTelemetry's global providers can be set only once."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]

# Defines `work()`: a run that the app reports as failed, under the global provider.
WORK = """
import os
from opentelemetry import trace
from otel_attribution import record_outcome

def work(success=False):
    start = trace.get_tracer("app").start_as_current_span
    with start("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
        with start("tool", attributes={"gen_ai.operation.name": "execute_tool"}) as span:
            span.set_attribute("gen_ai.tool.call.result", f"Error: process {os.getpid()} is down")
        record_outcome(success)
"""


def base_url(receiver):
    return f"http://127.0.0.1:{receiver.port}"


def run_python(arguments, receiver, launcher=(), cwd=ROOT, exit_code=0, **variables):
    """Every OTLP exporter of the process is pointed at `receiver`."""
    inherited = {key: text for key, text in os.environ.items() if not key.startswith("OTEL_")}
    result = subprocess.run(
        [*launcher, sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=inherited | {"OTEL_EXPORTER_OTLP_ENDPOINT": base_url(receiver)} | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == exit_code, result.stderr
    return result


def run_app(code, receiver, **options):
    return run_python(["-c", WORK + dedent(code)], receiver, **options)


def assert_one_flagged_run(receiver):
    """Each span of `work` came once, with the verdict on the whole run."""
    assert sorted(span.name for span in receiver.spans) == ["agent", "tool"]
    agent, tool = sorted(receiver.spans, key=lambda span: span.name)
    assert agent.attributes["attribution.trace.anomalous"] is True
    assert agent.attributes["attribution.trace.status"] == "complete"
    assert agent.attributes["attribution.root_cause.span_id"] == tool.span_id
