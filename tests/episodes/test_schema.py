import json
from pathlib import Path

import jsonschema
import pytest
from pydantic import ValidationError

from otel_attribution.schemas.episode import Episode
from otel_attribution.schemas.graph import Edge, ErrorGraph
from otel_attribution.schemas.json_schemas import schema_files
from tests.support.episodes import analysis_of, episodes_of
from tests.support.trace_files import crashed_run

FOLDER = Path(__file__).parents[2] / "schemas"
# The fields of the article's example, with other values.
EXAMPLE = {
    "episode_id": "stale_fare_7",
    "timestamp": "2025-03-09T14:30:00Z",
    "task": {
        "input": "Book the cheapest train to Ghent.",
        "task_type": "planning",
        "constraints": {
            "latency_budget": None,
            "tool_constraints": ["fares"],
            "context_limits": 4096,
        },
    },
    "system_state": {
        "model": "small",
        "routing_policy_version": "r3",
        "bandit_weights_snapshot": {"cache": 0.6, "live": 0.4},
        "active_strategy": "cache",
        "memory_policy_version": "m2",
        "toolset_available": ["fares"],
        "context_window_snapshot": "two turns",
    },
    "decision_trace": [
        {
            "step": 1,
            "decision_type": "tool_choice",
            "options_considered": ["cache", "live"],
            "selected": "cache",
            "probabilities": {"cache": 0.6, "live": 0.4},
            "context_features": {"asks_for_price": True},
        }
    ],
    "execution_trace": [
        {
            "step": 1,
            "action": "cache",
            "input": "Ghent",
            "output": "9",
            "latency": 0.1,
            "error": None,
        }
    ],
    "memory_state": {
        "retrieved_memories": ["fare-2023"],
        "memory_updates_applied": [],
        "memory_conflicts": [],
        "recency_bias_indicators": {"recent_memory_available": False, "retrieval_skipped": False},
    },
    "evaluation": {
        "success": False,
        "score": 0.1,
        "rubric_scores": {"correctness": 0.0, "efficiency": 0.9},
        "failure_mode_label": "stale_memory",
    },
    "failure_annotation": {
        "primary_failure_mode": "stale_memory",
        "secondary_failure_modes": ["over_caching"],
        "suspected_cause": "memory",
        "human_interpretable_summary": "It quoted an old fare.",
        "confidence": 0.7,
    },
}


def validate(document, name):
    schema = json.loads(schema_files()[f"{name}.schema.json"])
    jsonschema.validate(json.loads(json.dumps(document)), schema)


def assert_round_trips(document):
    validate(document, "episode")
    written = json.loads(Episode.model_validate(document).to_line())
    # As text, so that 8000 cannot pass for 8000.0, nor 1 for true.
    assert json.dumps(written, sort_keys=True) == json.dumps(document, sort_keys=True)


def test_an_example_with_the_articles_fields_round_trips():
    assert_round_trips(EXAMPLE)


def test_the_articles_own_example_round_trips(shared):
    text = (shared / "papers" / "structured-failure-traces.txt").read_text(encoding="utf-8")
    assert_round_trips(json.JSONDecoder().raw_decode(text, text.index("\n{\n") + 1)[0])


def test_unknown_fields_round_trip():
    assert_round_trips(EXAMPLE | {"team": "rail", "task": {"input": "x", "locale": "nl"}})


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"failure_annotation": {"suspected_cause": "luck"}},
        {"failure_annotation": {"confidence": 1.5}},
        {"execution_trace": [{"step": 1}]},
    ],
)
def test_model_and_schema_refuse_the_same(change):
    with pytest.raises(ValidationError):
        Episode.model_validate(EXAMPLE | change)
    with pytest.raises(jsonschema.ValidationError):
        validate(EXAMPLE | change, "episode")


def test_what_the_product_writes_passes_its_schemas():
    edge = Edge(source="a", target="b", precedence=1, probability_raising=0.25, score=0.5)
    assert_round_trips(episodes_of(crashed_run())[0].to_dict())
    validate(analysis_of(crashed_run()).report.to_dict(), "report")
    validate(ErrorGraph(edges=[edge]).model_dump(), "graph")
    validate({"trace_id": "ab", "success": False, "errors": [{"category": "c"}]}, "label")


def test_schema_files_are_current():
    stored = {file.name: file.read_text(encoding="utf-8") for file in FOLDER.glob("*.json")}
    assert stored == schema_files(), "run: python -m otel_attribution.schemas.json_schemas schemas"
