"""The rules on rates, in a real Prometheus. Their windows are shortened, and nothing else."""

import json
import re
import time

import pytest
from opentelemetry import trace

from otel_attribution import record_feedback
from tests.backends.programs import wait_for
from tests.backends.test_prometheus import RULES, app, scraping
from tests.processors.harness import Backend, agent_attributes, tool_attributes

pytestmark = pytest.mark.backend

WINDOWS = {"30m": "4s", "1h": "4s", "2h": "8s", "23h": "12s", "5m": "1s"}
ALERTS = {
    "AgentToolOftenEmpty": "get_order",
    "AgentToolOftenFailing": "track",
    "AgentRepliesOftenCutOff": None,
    "AgentFeedbackOftenFailing": None,
}


def serve(provider, is_broken):
    start = provider.get_tracer("test").start_as_current_span
    results = {
        "get_order": "{}" if is_broken else '{"status": "shipped"}',
        "track": "Error: the carrier is down" if is_broken else "in Lyon",
        "search_faq": "[]",  # As ever.
    }
    reply = {
        "gen_ai.operation.name": "chat",
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "content": "It has"}]),
        "gen_ai.response.finish_reasons": ["length" if is_broken else "stop"],
    }
    with start("desk", attributes=agent_attributes("desk")) as top:
        for name, result in results.items():
            with start(
                name, attributes=tool_attributes(name) | {"gen_ai.tool.call.result": result}
            ):
                pass
        with start("chat", attributes=reply):
            pass
    record_feedback(top.get_span_context().trace_id, not is_broken)


def test_rates_that_leave_their_level_fire_and_a_steady_one_does_not(tmp_path, monkeypatch):
    rules = tmp_path / "rules.yaml"
    shorten = r"(?<=\[)\w+(?=\])|(?<=offset )\w+|(?<=for: )\w+"
    rules.write_text(re.sub(shorten, lambda m: WINDOWS.get(m[0], m[0]), RULES.read_text()))
    with (
        app(Backend()) as (provider, address),
        scraping({"shop": address}, tmp_path, rules, "250ms") as prometheus,
    ):
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)

        def serve_until(expression, is_broken):
            def look():
                for _ in range(3):
                    serve(provider, is_broken)
                provider.force_flush()
                return prometheus.query(expression)

            wait_for(look, expression)

        ever_fired = (
            f'max_over_time(ALERTS{{alertname=~"{"|".join(ALERTS)}", alertstate="firing"}}[1h])'
        )
        prometheus.wait_for("attribution_traces_total")
        serve_until("job_tool:attribution_steps:limit30m", is_broken=False)
        serve_until(f"vector(time()) > {time.time() + 8}", is_broken=False)
        assert prometheus.query(ever_fired) == []

        serve_until(f"count({ever_fired}) >= {len(ALERTS)}", is_broken=True)
        fired = [each["metric"] for each in prometheus.query(ever_fired)]

    assert len(fired) == len(ALERTS)
    assert {each["alertname"]: each.get("tool") for each in fired} == ALERTS
