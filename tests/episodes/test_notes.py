import subprocess
import sys
from enum import Enum

import numpy as np
import pytest
from opentelemetry.sdk.trace import TracerProvider

from otel_attribution import record_decision, record_memory, record_outcome, record_policy
from otel_attribution.ingest.sdk import from_sdk
from tests.support.episodes import episodes_of

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "desk"}


class Route(Enum):
    SEARCH = "search"


class Unprintable:
    def __str__(self):
        raise RuntimeError("private")


def episode_after(*calls):
    with TracerProvider().get_tracer("app").start_as_current_span("run", attributes=AGENT) as span:
        for call in calls:
            call()
        record_outcome(False)
    return episodes_of([from_sdk(span)])[0].to_dict()


def test_a_decision_reaches_the_episode_with_plain_values():
    context = {"long": np.bool_(True), "turns": np.int64(3), "heat": np.float32(0.5), "tier": "pro"}
    options = {Route.SEARCH: np.float32(0.25), "answer": 0.75}
    episode = episode_after(lambda: record_decision(Route.SEARCH, options, context=context))
    assert episode["decision_trace"] == [
        {
            "step": 1,
            "decision_type": "strategy_choice",
            "options_considered": ["search", "answer"],
            "selected": "search",
            "probabilities": {"search": 0.25, "answer": 0.75},
            "context_features": {"long": True, "turns": 3, "heat": 0.5, "tier": "pro"},
        }
    ]
    assert episode["decision_trace"][0]["context_features"]["long"] is True


@pytest.mark.parametrize("options", [["a", "b"], {"a": float("nan"), "b": 1}, {"a": None, "b": 1}])
def test_options_survive_without_usable_probabilities(options):
    (decision,) = episode_after(lambda: record_decision("a", options))["decision_trace"]
    assert (decision["options_considered"], decision["probabilities"]) == (["a", "b"], None)


def test_a_later_policy_replaces_only_what_it_names():
    state = episode_after(
        lambda: record_policy(routing="r1", memory="m1", weights={"a": 1, "b": 3}),
        lambda: record_policy(routing="r2", strategy="direct"),
    )["system_state"]
    assert (state["routing_policy_version"], state["memory_policy_version"]) == ("r2", "m1")
    assert state["active_strategy"] == "direct"
    assert state["bandit_weights_snapshot"] == {"a": 1, "b": 3}


def test_memory_events_fill_the_memory_state():
    state = episode_after(
        lambda: record_memory("retrieved", "note-1", store="notes", score=0.5),
        lambda: record_memory("updated", "note-2"),
        lambda: record_memory("conflict", "note-3"),
        lambda: record_memory("skipped"),
    )["memory_state"]
    assert state["retrieved_memories"] == [
        {"step": 1, "source": "notes", "id": "note-1", "score": 0.5}
    ]
    assert [entry["id"] for entry in state["memory_updates_applied"]] == ["note-2"]
    assert [entry["id"] for entry in state["memory_conflicts"]] == ["note-3"]
    assert state["recency_bias_indicators"] == {"retrieval_skipped": True}


def test_bad_arguments_are_logged_and_never_raised(caplog):
    episode = episode_after(
        lambda: record_decision(Unprintable()),
        lambda: record_policy(weights=3),
        lambda: record_memory("read"),
    )
    assert episode["decision_trace"] == []
    assert len(caplog.records) == 3
    assert "one of retrieved, updated, conflict, skipped" in caplog.text
    assert "private" not in caplog.text


def test_outside_a_span_they_do_nothing_and_load_nothing_heavy():
    code = (
        "import sys, otel_attribution as a\n"
        "a.record_decision('x'); a.record_policy(routing='r'); a.record_memory('skipped')\n"
        "print({'numpy', 'pydantic', 'onnxruntime', 'opentelemetry.sdk'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")
