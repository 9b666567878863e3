"""Flat lists of spans, and Phoenix's."""

import json

import pytest

from otel_attribution._internal.errors import AttributionError
from otel_attribution.schemas.span import Status
from tests.support.spans import only_run
from tests.support.trace_files import read, write

TRACE, ROOT, CHILD = "ab" * 16, "cd" * 8, "ef" * 8
START, END = 1_750_000_000_250_000_000, 1_750_000_001_000_000_000
TOOL = {"gen_ai.tool.name": "track"}
TYPED = [{"key": "gen_ai.tool.name", "value": {"string_value": "track"}}]
SHAPES = {
    "integer ids": {
        "context": {"trace_id": int(TRACE, 16), "span_id": int(CHILD, 16)},
        "parent": {"trace_id": int(TRACE, 16), "span_id": int(ROOT, 16)},
        "kind": "client",
        "start_time": START,
        "end_time": END,
        "status": {"status_code": "error", "description": "down"},
    },
    "JavaScript's spans": {
        "_spanContext": {"traceId": TRACE, "spanId": CHILD},
        "parentSpanContext": {"spanId": ROOT},
        "kind": 2,
        "startTime": [1_750_000_000, 250_000_000],
        "endTime": [1_750_000_001, 0],
        "status": {"code": 2, "message": "down"},
    },
    "JavaScript's console exporter": {
        "traceId": TRACE,
        "id": CHILD,
        "parentId": ROOT,
        "kind": 2,
        "timestamp": START // 1000,
        "duration": 750_000.0,
        "status": {"code": 2, "message": "down"},
    },
    "OTLP's spans without their request": {
        "trace_id": "q6urq6urq6urq6urq6urqw==",
        "span_id": CHILD,
        "parent_span_id": ROOT,
        "kind": 3,
        "start_time_unix_nano": str(START),
        "end_time_unix_nano": str(END),
        "attributes": TYPED,
        "status": {"code": "STATUS_CODE_ERROR", "message": "down"},
    },
    "a database's rows": {
        "TraceId": TRACE,
        "SpanId": CHILD,
        "ParentSpanId": ROOT,
        "SpanKind": "Client",
        "Timestamp": "2025-06-15 15:06:40.250",
        "Duration": 750_000_000,
        "attributes": json.dumps(TOOL),
        "StatusCode": "Error",
        "StatusMessage": "down",
    },
    "seconds": {
        "trace_id": "tr-" + TRACE,
        "span_id": CHILD,
        "parent_id": ROOT,
        "kind": "CLIENT",
        "start_time": 1_750_000_000.25,
        "duration_ms": 750,
        "status": "ERROR",
        "status_message": "down",
    },
}


@pytest.fixture
def spans_of(tmp_path):
    def load(document):
        spans, warnings = read(write(tmp_path / "spans.json", document))
        assert warnings == []
        return spans

    return load


@pytest.mark.parametrize("shape", SHAPES)
def test_every_spelling_gives_the_same_span(spans_of, shape):
    (span,) = spans_of([{"name": "track", "attributes": TOOL} | SHAPES[shape]])
    assert (span.trace_id, span.span_id, span.parent_id) == (TRACE, CHILD, ROOT)
    assert (span.start_ns, span.end_ns, span.kind, span.attributes) == (START, END, 3, TOOL)
    assert (span.status, span.status_message) == (Status.ERROR, "down")


def test_an_envelope_lends_its_trace_id_and_other_ids_keep_their_links(spans_of):
    spans = [{"span_id": "step one", "name": "a"}, {"span_id": "x", "name": "b"}]
    spans[1]["parent_id"] = "step one"
    log = {"span_id": "x", "body": "hello"}
    parent, child = spans_of({"traces": [{"trace_id": TRACE, "data": {"spans": [*spans, log]}}]})
    assert (parent.trace_id, child.trace_id, child.parent_id) == (TRACE, TRACE, parent.span_id)


def test_a_bad_span_costs_only_itself(tmp_path):
    good = {"name": "track"} | SHAPES["seconds"]
    document = {"spans": [good | {"span_id": ROOT, "start_time": "soon"}, good]}
    spans, (warning,) = read(write(tmp_path / "t", document))
    assert [span.span_id for span in spans] == [CHILD]
    assert "'soon'" in warning


def test_an_id_that_was_rounded_is_refused(tmp_path):
    with pytest.raises(AttributionError, match="has lost digits; export ids as strings"):
        read(write(tmp_path / "t", [{"name": "a", "trace_id": 3.9e37, "span_id": 1}]))


def phoenix_span(span_id, kind, **fields):
    times = {"start_time": "2025-06-15T15:06:40+00:00", "end_time": "2025-06-15T15:06:41+00:00"}
    parent = None if span_id == ROOT else ROOT
    return (
        {"name": "desk", "span_kind": kind, "parent_id": parent, "status_code": "OK"}
        | times
        | fields
    )


MESSAGES = [{"message.role": "user", "message.content": "Hi"}]
FLAT = {f"llm.input_messages.0.{key}": value for key, value in MESSAGES[0].items()}
FLAT |= {"llm.token_count.prompt": 5, "metadata.lc_agent_name": "helper"}
NESTED = {"llm": {"input_messages": MESSAGES, "token_count": {"prompt": 5}}}
NESTED["metadata"] = {"lc_agent_name": "helper"}
COLUMNS = {"attributes.llm.input_messages": MESSAGES, "attributes.llm.token_count.prompt": 5.0}
COLUMNS["attributes.metadata"] = NESTED["metadata"]


def page(attributes):
    def record(span_id, kind, attributes):
        context = {"trace_id": TRACE, "span_id": span_id}
        return phoenix_span(span_id, kind, id="U3Bhbjox", context=context, attributes=attributes)

    return {"data": [record(ROOT, "AGENT", {}), record(CHILD, "LLM", attributes)]}


ROWS = [
    phoenix_span(span_id, kind) | {"context.trace_id": TRACE, "context.span_id": span_id} | cells
    for span_id, kind, cells in [(ROOT, "AGENT", dict.fromkeys(COLUMNS)), (CHILD, "LLM", COLUMNS)]
]
BY_COLUMN = {name: {row["context.span_id"]: row[name] for row in ROWS} for name in ROWS[0]}


@pytest.mark.parametrize("document", [page(FLAT), page(NESTED), ROWS, BY_COLUMN])
def test_phoenix_spans_get_their_kinds_and_flat_attributes_back(spans_of, document):
    run = only_run(spans_of(document))

    desk, call = run.steps
    assert (desk.kind, desk.operator) == ("agent", "desk")
    assert (call.kind, call.input, call.input_tokens, call.agent) == ("llm", "Hi", 5, "helper")
