"""What a report says of input that it can use only in part."""

import json

import pytest

from otel_attribution import analyze
from otel_attribution.ingest import hints
from otel_attribution.ingest.parsed_span import ATTRIBUTES_DROPPED
from otel_attribution.otlp import spans_from_json
from tests.support.spans import agent, llm, trace_of
from tests.support.trace_files import otlp_line, write


def run_with(**call):
    run_root = agent("a")
    return [run_root, llm(run_root, tokens=(10, 2), **call)]


def test_report_names_the_setting_that_turns_content_on(tmp_path):
    (report,) = analyze(write(tmp_path / "t", otlp_line(run_with())))
    (warning,) = report.warnings
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in warning


@pytest.mark.parametrize(
    "call",
    [{"prompt": "Hi"}, {"reply": "Hi"}, {"calls": {"t": {}}}, {"error": "E: no"}, {"end_ns": None}],
    ids=["prompt", "reply", "tool call", "failed", "open"],
)
def test_content_is_not_said_to_be_off_without_proof(call):
    assert hints.no_messages((), "python") not in trace_of(run_with(**call)).warnings


def test_content_lost_to_the_attribute_limit_gets_that_cure_alone():
    assert trace_of(run_with(dropped_attributes=3)).warnings == [ATTRIBUTES_DROPPED]


def otlp(kind, code):
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "kind": kind, "status": {"code": code}}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def jaeger(kind, code):
    tags = [{"key": "span.kind", "value": kind}, {"key": "otel.status_code", "value": code}]
    return {"traceID": "a" * 32, "spans": [{"traceID": "a" * 32, "spanID": "b" * 16, "tags": tags}]}


def console(kind, code):
    context = {"trace_id": "a" * 32, "span_id": "b" * 16}
    return {"context": context, "kind": kind, "status": {"status_code": code}}


def trail(kind, code):
    span = {"span_id": "b" * 16, "timestamp": 1, "span_kind": kind, "status_code": code}
    return {"trace_id": "a" * 32, "spans": [span]}


@pytest.mark.parametrize("document", [otlp, jaeger, console, trail])
def test_misspelled_keyword_is_named_and_its_span_is_kept(tmp_path, caplog, document):
    path = write(tmp_path / "t", json.dumps(document("SPAN_KIND_SEVER", "STATUS_CODE_EROR")))
    (report,) = analyze(path)
    assert f"{path} line 1: status code 'STATUS_CODE_EROR' is not one of" in report.warnings[0]
    assert "span kind 'SPAN_KIND_SEVER' is not one of" in caplog.text


@pytest.mark.parametrize("value", [None, "", 9, "9"])
def test_absent_keyword_or_a_later_versions_number_is_no_misspelling(value):
    (span,) = spans_from_json(otlp(value, value), pytest.fail)
    assert (span.kind, span.status) == (0, 0)
