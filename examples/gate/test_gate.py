"""Fail a pull request that makes the agent worse than its stored baseline.

pytest examples/gate                      compare with the baseline
UPDATE_BASELINE=1 pytest examples/gate    accept today's behaviour as the baseline
"""

import gzip
import os
from pathlib import Path

import agent
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from otel_attribution import compare

BASELINE = Path(__file__).with_name("baseline.json.gz")
LATEST = Path(__file__).with_name("latest.json.gz")
QUESTIONS = [f"Where is order {order_id}?" for order_id in agent.ORDERS]


def record(path: Path) -> None:
    with gzip.open(path, "wt", encoding="utf-8") as file:
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=file)))
        for question in QUESTIONS:
            agent.answer(provider.get_tracer("gate"), question)
        provider.shutdown()


def test_the_agent_is_no_worse_than_its_baseline():
    if os.environ.get("UPDATE_BASELINE"):
        record(BASELINE)
    record(LATEST)
    comparison = compare(BASELINE, LATEST)
    assert not comparison.regressed, str(comparison)
