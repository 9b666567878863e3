import json

import pytest

from otel_attribution.ingest.files.traces import load_traces
from tests.support.spans import outline
from tests.support.trace_files import write

QUESTION = [{"role": "user", "content": "Where is 7?"}]


def observation(number, kind, name, parent=None, **fields):
    return {
        "id": f"observation-{number}",
        "traceId": "my-trace",
        "parentObservationId": parent and f"observation-{parent}",
        "type": kind,
        "name": name,
        "startTime": f"2025-06-15T10:00:0{number}.000Z",
        "endTime": f"2025-06-15T10:00:0{9 if kind == 'AGENT' else number}.500Z",
        "level": "DEFAULT",
    } | fields


def calls(parent):
    usage = {"input": 10, "input_cached_tokens": 90, "output": 5, "total": 105}
    model = {"input": json.dumps(QUESTION), "output": '"Looking."', "usageDetails": usage}
    failure = {"level": "ERROR", "statusMessage": "down", "input": {"id": 7}}
    return [
        observation(2, "GENERATION", "llm", parent, **model),
        observation(3, "TOOL", "track", parent, **failure),
    ]


OBSERVATIONS = [observation(1, "AGENT", "desk"), *calls(1)]
BARE = [each | {"input": None, "output": None} for each in OBSERVATIONS]


@pytest.fixture
def run_of(tmp_path):
    def load(document):
        (trace,) = load_traces(write(tmp_path / "t", document), pytest.fail)
        (run,) = trace.runs
        return run

    return load


@pytest.mark.parametrize(
    "document",
    [
        {"trace": {"id": "my-trace", "observations": BARE}, "observations": OBSERVATIONS},
        {"id": "my-trace", "observations": OBSERVATIONS},
        {"data": OBSERVATIONS, "meta": {"page": 1}},
        OBSERVATIONS,
    ],
    ids=["download", "API trace", "API page", "table export"],
)
def test_each_export_gives_the_same_run(run_of, document):
    desk, call, track = run_of(document).steps
    assert (desk.kind, desk.operator, call.parent, track.parent) == ("agent", "desk", 0, 0)
    assert (call.input, call.output) == ("Where is 7?", "Looking.")
    assert (call.input_tokens, call.output_tokens) == (100, 5)
    assert (track.input, track.error_message) == ('{"id": 7}', "down")


def test_the_trace_is_the_top_of_parentless_observations_and_its_scores_are_the_outcome(run_of):
    scores = [{"name": "correctness", "value": 0}, {"name": "x", "value": 1, "observationId": "2"}]
    trace = {"id": "my-trace", "name": "desk", "input": "Help", "sessionId": "s", "scores": scores}
    run = run_of(trace | {"observations": calls(None)})
    assert outline(run)[:2] == ["workflow desk desk", "  llm desk chat"]
    assert (run.task, run.conversation_id) == ("Help", "s")
    assert (run.outcome.success, run.outcome.rubric) == (False, {"correctness": 0})


def test_a_span_in_another_dialect_keeps_its_kind_and_gets_its_content_back(run_of):
    metadata = {"attributes": {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "track"}}
    sent = observation(2, "SPAN", "ai.toolCall", 1, metadata=json.dumps(metadata), output="sent")
    _, track = run_of([OBSERVATIONS[0], sent]).steps
    assert (track.kind, track.operator, track.output) == ("tool", "track", "sent")
