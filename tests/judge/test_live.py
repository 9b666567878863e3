"""The public processor, real litellm, and a model on loopback."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from opentelemetry import context, trace

from otel_attribution import AttributionSpanProcessor, record_outcome
from tests.judge.scripts import EDGE, MODEL, both_stages, error, prompt, verdict_json
from tests.processors.harness import App, Backend, Meters
from tests.support.scripted_model import Fail, Hang

BLAME = verdict_json(error(1, evidence="it looked up Ada's order"))
OVERFLOW = Fail(400, message="This model's maximum context length is 2048 tokens.")


class JudgedApp(App):
    def __init__(self, **settings):
        self.backend, self.meters = Backend(), Meters()
        settings |= {"judge": MODEL, "meter_provider": self.meters.provider}
        super().__init__(AttributionSpanProcessor(self.backend, **settings))

    def fail(self, name="agent", result="A-1"):
        with self.agent(name):
            self.tool(f"{name}.lookup", {"gen_ai.tool.call.result": result})
            self.tool(f"{name}.track", error="carrier is down")
            record_outcome(success=False)

    def flushed_verdict(self):
        """Without waiting for spans that may yet follow the root."""
        assert self.processor.force_flush(60_000)
        return self.verdict()

    def verdict(self, spans=3):
        """The root's attributes, once each span has been exported exactly once."""
        self.backend.wait_for(spans)
        assert self.processor.shutdown(2000)
        assert list(Counter(span.name for span in self.backend.spans).values()) == [1] * spans
        return self.backend.named("agent").attributes


@pytest.fixture
def start(serve, request):
    def make(script, **settings):
        model, app = serve(script), JudgedApp(**settings)
        request.addfinalizer(lambda: app.processor.shutdown(100))
        return model, app

    return make


def test_both_stages_land_on_the_spans(start):
    model, app = start(lambda request: both_stages(request.body))
    app.fail()
    root = app.verdict()
    lookup, track = (app.backend.named(f"agent.{name}") for name in ("lookup", "track"))
    cause = trace.format_span_id(lookup.context.span_id)
    assert len(model.requests) == 2
    assert (root["attribution.source"], root["attribution.root_cause.span_id"]) == ("judge", cause)
    assert root["attribution.chain"] == (EDGE.source, EDGE.target)
    assert lookup.attributes["attribution.role"] == "root_cause"
    assert track.attributes["attribution.caused_by"] == cause
    assert app.meters.totals("attribution.judge.tokens", "type") == {"input": 200, "output": 20}
    assert app.meters.totals("attribution.judge.cost", "")[None] == pytest.approx(0.0015)


@pytest.mark.parametrize("quotes", [False, True])
def test_the_judges_words_reach_spans_only_by_opt_in(start, monkeypatch, quotes):
    monkeypatch.setenv("OTEL_ATTRIBUTION_JUDGE_QUOTES", str(quotes))
    _, app = start([BLAME])
    app.fail()
    assert app.flushed_verdict()["attribution.source"] == "judge"
    assert ("Ada" in str([dict(span.attributes) for span in app.backend.spans])) == quotes


@pytest.mark.parametrize(
    ("script", "source"),
    [
        pytest.param([Fail(500), BLAME], "judge", id="one 500"),
        pytest.param([Fail(429, {"Retry-After": "3600"})], "model", id="429 past the deadline"),
        pytest.param([Fail(401)], "model", id="wrong key"),
        pytest.param(["It was the tool.", BLAME], "judge", id="prose once"),
        pytest.param(["It was the tool."] * 2, "model", id="prose"),
        pytest.param([verdict_json(error(77)), BLAME], "judge", id="invented id once"),
        pytest.param([verdict_json(error(77))] * 2, "model", id="invented ids"),
    ],
)
def test_trouble_costs_at_most_the_judges_verdict(start, script, source):
    model, app = start(script)
    app.fail()
    root = app.flushed_verdict()
    assert (root["attribution.source"], root["attribution.trace.anomalous"]) == (source, True)
    assert "attribution.root_cause.span_id" in root
    assert len(model.requests) == len(script)


def test_an_overflow_is_met_with_a_shorter_prompt(start):
    model, app = start([OVERFLOW, BLAME])
    app.fail(result="a long page " * 300)
    assert app.flushed_verdict()["attribution.source"] == "judge"
    first, second = (prompt(request.body) for request in model.requests)
    assert len(second) < len(first)


def test_a_model_that_always_overflows_leaves_the_models_verdict(start):
    _, app = start(lambda request: OVERFLOW)
    app.fail()
    assert app.flushed_verdict()["attribution.source"] == "model"


def test_a_hang_ends_at_the_deadline(start, monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTION_JUDGE_TIMEOUT_SECONDS", "1")
    _, app = start([Hang()], max_hold_seconds=600)
    app.fail()
    assert app.verdict()["attribution.source"] == "model"


def test_healthy_traces_pass_a_hung_judge(start):
    model, app = start([Hang(BLAME)], max_hold_seconds=600)
    app.fail()
    model.wait_for(1)
    app.run("healthy")
    app.backend.wait_for(3)
    assert all(span.name.startswith("healthy") for span in app.backend.spans)
    model.release()
    assert app.verdict(spans=6)["attribution.source"] == "judge"
    assert len(model.requests) == 1


def test_a_late_verdict_is_a_new_span_under_the_blamed_one(start):
    model, app = start([Hang(BLAME)], max_hold_seconds=1)
    app.fail()
    app.backend.wait_for(3)
    model.release()
    assert app.verdict(spans=4)["attribution.source"] == "model"
    late = app.backend.named("attribution")
    assert late.parent.span_id == app.backend.named("agent.lookup").context.span_id
    assert late.attributes["attribution.source"] == "judge"


def test_shutdown_in_mid_call_loses_no_span(start):
    model, app = start([Hang()], max_hold_seconds=600)
    app.fail()
    model.wait_for(1)
    assert app.processor.shutdown(3000)
    assert app.verdict()["attribution.source"] == "model"


def test_its_own_calls_are_never_traced(start, monkeypatch):
    """As an instrumentor of the client would trace them, or one of litellm's own callbacks."""
    _, app = start([BLAME])
    litellm, seen = sys.modules["litellm"], []
    completion = litellm.completion

    def instrumented(**arguments):
        is_suppressed = context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY)
        seen.append((is_suppressed, trace.get_current_span().get_span_context().is_valid))
        return completion(**arguments)

    monkeypatch.setattr(litellm, "completion", instrumented)
    monkeypatch.setattr(litellm, "success_callback", [lambda *_: app.tool("callback")])
    app.fail()
    assert app.verdict()["attribution.source"] == "judge"
    assert seen == [(True, False)]


EXITING_APP = """
import json, sys
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter
from otel_attribution import AttributionSpanProcessor, record_outcome

def line(span):
    return json.dumps([span.name, span.attributes.get("attribution.source")]) + "\\n"

provider = TracerProvider()
exporter = ConsoleSpanExporter(formatter=line)
provider.add_span_processor(AttributionSpanProcessor(exporter, judge="openai/scripted"))
span = provider.get_tracer("app").start_as_current_span
with span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
    with span("tool", attributes={"gen_ai.operation.name": "execute_tool"}):
        record_outcome(success=False)
sys.stdin.read()
"""


@pytest.mark.parametrize("source", ["judge", "model"])
def test_exit_loses_no_span(serve, monkeypatch, source):
    """The judge is first asked while the process exits, or hangs in a call from before."""
    model = serve([BLAME if source == "judge" else Hang()])
    monkeypatch.setenv("OTEL_ATTRIBUTION_JUDGE_TIMEOUT_SECONDS", "60" if source == "judge" else "4")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", EXITING_APP]
    with subprocess.Popen(command, cwd=Path(__file__).parent, text=True, **pipes) as child:
        if source == "model":
            model.wait_for(1, timeout=180)
        printed, complaints = child.communicate(timeout=180)
    assert child.returncode == 0
    assert sorted(map(json.loads, printed.splitlines())) == [["agent", source], ["tool", None]]
    assert "Traceback" not in complaints
