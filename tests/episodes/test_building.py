import json
from dataclasses import replace

import numpy as np
import pytest
from pydantic import BaseModel

from otel_attribution.episodes.building import build_episodes
from otel_attribution.schemas import attributes as names
from otel_attribution.schemas.span import Event, Resource
from tests.support.episodes import analysis_of, episodes_of
from tests.support.spans import agent, llm, message, outcome, span, tool
from tests.support.trace_files import crashed_run, healthy_run

OFFERED = {"gen_ai.tool.definitions": json.dumps([{"name": "track"}, {"name": "refund"}])}


def failed_top(*events, **fields):
    return agent("desk", task="Where is it?", events=[outcome(False), *events], **fields)


def retrieval(parent, documents, query="returns", **fields):
    attributes = {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.data_source.id": "handbook",
        "gen_ai.retrieval.query.text": query,
        "gen_ai.retrieval.documents": None if documents is None else json.dumps(documents),
    }
    return span("retrieval handbook", parent, attributes, **fields)


def looping_run():
    top = agent("desk", task="Where is it?")
    return [top, *(tool(top, "track", {"id": 7}, "in transit") for _ in range(5))]


def run_full_of(text):
    top = agent(
        "desk",
        task=text,
        answer=text,
        error=f"ValueError: {text}",
        events=[
            Event(names.DECISION_EVENT, 0, {"selected": "a", "context.query": text}),
            Event(names.MEMORY_EVENT, 0, {"operation": "updated", "key": text}),
        ],
    )
    prompt = [message("system", text), message("user", text)]
    return [
        top,
        llm(top, prompt, text, calls={"track": {text: text}}),
        tool(top, "track", {text: text}, text),
        retrieval(top, [{"id": text, "content": text}], query=text),
        tool(top, "pay", {}, f"Error: {text}"),
        tool(top, "refund", {}, error=f"ValueError: {text}"),
    ]


def test_a_healthy_run_gives_no_episode():
    assert episodes_of(healthy_run()) == []


def test_a_crash_is_a_failure_with_its_steps_and_suspected_cause():
    spans = crashed_run()
    (episode,) = episodes_of(spans)
    annotation = episode.failure_annotation
    assert episode.episode_id == f"{spans[0].trace_id}-{spans[0].span_id}"
    assert episode.timestamp.timestamp() == pytest.approx(spans[0].start_ns / 1e9, abs=1e-3)
    assert (episode.task.input, episode.evaluation.success) == ("Where is order 7?", False)
    assert [(s.step, s.parent_step, s.action) for s in episode.execution_trace] == [
        (1, None, "support"),
        (2, 1, "chat"),
        (3, 1, "track"),
    ]
    last = episode.execution_trace[-1]
    assert (last.input, last.latency) == ('{"id": 7}', 0.005)
    assert last.error == "ConnectionError: carrier is down"
    assert (annotation.root_cause_step, annotation.suspected_cause) == (3, "tool")
    assert annotation.primary_failure_mode == "Service Errors"
    assert (3, "crash") in {(item.step, item.signal) for item in annotation.evidence}


def test_an_anomaly_is_not_an_outcome():
    (episode,) = episodes_of(looping_run())
    assert set(episode.to_dict()["evaluation"].values()) == {None}
    assert episode.failure_annotation.suspected_cause == "routing"


def test_what_the_spans_do_not_say_is_null():
    top = failed_top(start_ns=0, end_ns=0)
    written = episodes_of([top])[0].to_dict()
    assert written["timestamp"] is written["task"]["task_type"] is None
    assert written["execution_trace"][0]["latency"] is None
    for layer in (written["system_state"], written["memory_state"], written["task"]["constraints"]):
        assert set(layer.values()) == {None}


def test_every_field_is_written():
    def unset(value):
        if isinstance(value, BaseModel):
            yield from type(value).model_fields.keys() - value.model_fields_set
            value = list(dict(value).values())
        for item in value if isinstance(value, list) else ():
            yield from unset(item)

    assert list(unset(episodes_of(run_full_of("hello")))) == []


def test_each_failed_run_of_a_trace_is_an_episode():
    request = span("POST /chat")
    tops = [agent("desk", request, events=[outcome(passed)]) for passed in (False, True, False)]
    episodes = episodes_of([request, *tops])
    assert [e.execution_trace[0].span_id for e in episodes] == [tops[0].span_id, tops[2].span_id]


def test_tool_and_model_choices_are_decisions():
    top = failed_top(resource=Resource({"service.name": "shop", "service.version": "1.4"}))
    spans = [
        top,
        llm(top, calls={"track": {}}, attributes=OFFERED),
        tool(top, "track"),
        llm(top, calls={"refund": {}}),
        llm(
            top,
            reply="Done.",
            attributes=OFFERED
            | {"gen_ai.request.model": "large", "gen_ai.response.finish_reasons": ["stop"]},
        ),
    ]
    (episode,) = episodes_of(spans)
    seen = [
        (d.step, d.decision_type, d.selected, d.options_considered) for d in episode.decision_trace
    ]
    assert seen == [
        (2, "model_choice", "test-model", None),
        (2, "tool_choice", "track", ["track", "refund"]),
        (4, "tool_choice", "refund", None),
        (5, "model_choice", "large", None),
        (5, "tool_choice", "reply", ["track", "refund"]),
    ]
    state = episode.system_state
    assert (state.model, state.service, state.service_version) == ("test-model", "shop", "1.4")
    assert state.toolset_available == ["refund", "track"]


def test_without_content_a_tools_span_shows_the_choice():
    top = failed_top()
    (episode,) = episodes_of([top, tool(top, "track")])
    assert [(d.step, d.selected) for d in episode.decision_trace] == [(2, "track")]


@pytest.mark.parametrize(
    ("documents", "ids"),
    [
        ([{"id": "a"}, {"id": "b"}], ["a", "b"]),
        ([{"content": "x"}], [None]),
        ([], []),
        (None, None),
    ],
)
def test_retrievals_fill_the_memory_state(documents, ids):
    top = failed_top()
    found = episodes_of([top, retrieval(top, documents)])[0].memory_state.retrieved_memories
    assert (found and [entry.id for entry in found]) == ids


def test_evaluation_events_fill_the_evaluation():
    result = {"name": "correctness", "score.value": 0.25, "score.label": "fail"}
    event = Event(
        names.EVALUATION_EVENT, 0, {f"gen_ai.evaluation.{k}": v for k, v in result.items()}
    )
    assert episodes_of([agent("desk", events=[event])])[0].to_dict()["evaluation"] == {
        "success": False,
        "score": 0.25,
        "rubric_scores": {"correctness": 0.25},
        "failure_mode_label": "fail",
    }


@pytest.mark.parametrize("junk", [float("nan"), 7, "\ud800", b"\xff", [None, {}], {"a": [1]}, ""])
def test_notes_may_hold_anything(junk):
    keys = "type selected options probabilities weights routing operation key score context.\ud800"
    kinds = (names.DECISION_EVENT, names.POLICY_EVENT, names.MEMORY_EVENT)
    top = failed_top(*(Event(kind, 0, dict.fromkeys(keys.split(), junk)) for kind in kinds))
    line = episodes_of([top])[0].to_line()
    assert len(json.loads(line, parse_constant=pytest.fail)["decision_trace"]) == 1


def test_embeddings_are_versioned_unit_vectors():
    fields = episodes_of(run_full_of("the returns policy"))[0].embedding_fields.model_dump()
    versions = fields.pop("versions")
    assert versions.keys() == fields.keys()
    assert np.linalg.norm(list(fields.values()), axis=1) == pytest.approx(1, abs=1e-3)
    assert versions["trajectory_embedding"] != versions["task_embedding"]


def test_like_tasks_have_near_embeddings():
    tasks = ("refund my order", "I want a refund for this order", "translate the poem")
    first, like, unlike = (
        episodes_of([agent("desk", task=task, events=[outcome(False)])])[
            0
        ].embedding_fields.task_embedding
        for task in tasks
    )
    assert np.dot(first, like) > np.dot(first, unlike) + 0.3


def test_no_text_is_kept_without_the_opt_in():
    spans = run_full_of("canary")
    assert episodes_of(spans)[0].to_line().count("canary") >= 12
    (episode,) = episodes_of(spans, include_text=False)
    assert "canary" not in episode.to_line().lower()
    # A mean of word vectors gives its words away.
    fields = episode.embedding_fields
    assert fields.task_embedding is fields.memory_embedding is None
    assert [step.error for step in episode.execution_trace[-2:]] == ["returned", "raised"]


def test_a_judges_words_count_as_text():
    analysis = analysis_of(crashed_run())
    verdict = analysis.report.runs[0]
    verdict.source, verdict.root_cause = "judge", replace(verdict.root_cause, summary="canary")
    analysis.report.steps[-1].reason = "canary"
    assert "canary" not in build_episodes(analysis)[0].to_line()
    annotation = build_episodes(analysis, include_text=True)[0].failure_annotation
    assert (annotation.human_interpretable_summary, annotation.source) == ("canary", "judge")


def test_text_is_redacted_in_every_field():
    line = episodes_of(run_full_of("write to ada@example.com"))[0].to_line()
    assert "example.com" not in line
    assert "write to [EMAIL_" in line


def test_a_secret_named_in_one_step_is_removed_from_the_others():
    top = failed_top()
    spans = [
        top,
        tool(top, "login", {"password": "tr0ub4dor"}, "ok"),
        llm(top, reply="Use tr0ub4dor"),
    ]
    assert "tr0ub4dor" not in episodes_of(spans)[0].to_line()


@pytest.mark.parametrize("include_text", [False, True])
def test_a_decisions_features_are_redacted_by_their_keys(include_text):
    given = {"password": "sunshine", "pin": 482913, "paid_with": 4111111111111111, "turns": 3}
    attributes = {f"context.{key}": value for key, value in given.items()}
    analysis = analysis_of([failed_top(Event(names.DECISION_EVENT, 0, attributes))])
    (decision,) = build_episodes(analysis, include_text=include_text)[0].decision_trace
    masked = ["[SECRET_0001]", "[SECRET_0002]", "[CARD_0001]"] if include_text else [None] * 3
    assert list(decision.context_features.values()) == [*masked, 3]
