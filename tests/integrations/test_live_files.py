"""The recording and the episode file of a running app."""

import os
import shutil
from dataclasses import replace

import pytest

from otel_attribution import AttributionError, AttributionSpanProcessor, analyze, record_outcome
from otel_attribution._internal.rotating_file import LineFile
from otel_attribution.demo.app import play
from otel_attribution.demo.script import FAULTS, HEALTHY
from otel_attribution.exporters import recording
from otel_attribution.ingest.files.episodes import read_episodes
from otel_attribution.ingest.files.traces import load_traces
from otel_attribution.scoring.parsed_run import parse_run
from otel_attribution.scoring.redacted_run import comparable, run_texts
from tests.processors.harness import blame
from tests.support import spans

EMAIL, PASSWORD = "ada@example.com", "c0rrect-horse"


def private_run(app, success=False):
    with app.agent("billing") as span:
        span.set_attribute("http.request.header.cookie", "unknown to us")
        arguments = f'{{"user": "{EMAIL}", "password": "{PASSWORD}"}}'
        app.tool("log_in", {"gen_ai.tool.call.arguments": arguments})
        app.tool("refund", error=f"ValueError: {PASSWORD} does not open the ledger of {EMAIL}")
        record_outcome(success)


def recorded(path):
    return [run for trace in load_traces(path, pytest.fail) for run in trace.runs]


def read_back(run):
    return spans.only_run(list(recording.to_spans("ab" * 16, run)))


def essence(run):
    """All that scoring reads."""
    steps = [replace(step, tool_definitions=()) for step in run.steps]
    return steps, run.task, run.success, run.service, run.conversation_id


def test_recording_is_private_redacted_and_leaves_the_spans_alone(make_app, backend, tmp_path):
    path = tmp_path / "runs" / "runs.jsonl"
    app = make_app(record_file=path)
    private_run(app)
    private_run(app, success=True)
    assert app.processor.force_flush()
    assert [run.success for run in recorded(path.parent)] == [False, True]
    assert "does not open the ledger of [EMAIL_" in path.read_text()
    assert not any(each in path.read_text() for each in (EMAIL, PASSWORD, "unknown to us"))
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600
    assert EMAIL in str([dict(span.attributes) for span in backend.spans])


def test_recorded_runs_score_as_they_did_live(make_app, backend, tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTION_RECORD_FILE", str(tmp_path / "runs.jsonl"))
    app = make_app()
    for scenario in (HEALTHY, *FAULTS):
        play(app.tracer, scenario)
    assert app.processor.force_flush()
    live = {f"{s.context.span_id:016x}": s.attributes["attribution.score"] for s in backend.spans}
    again = {step.span_id: step.score for report in analyze(tmp_path) for step in report.steps}
    assert again == pytest.approx(live, abs=0.01)


def test_every_framework_reads_back_as_it_ran(shared):
    captures = sorted((shared / "data" / "frameworks").glob("*.jsonl"))
    runs = [run for path in captures for trace in load_traces(path, print) for run in trace.runs]
    assert len(runs) > 30
    for run in runs:
        assert essence(read_back(run)) == essence(run)


def test_run_with_an_email_address_is_compared_as_its_recording_is():
    root = spans.agent("mail", task=f"Write to {EMAIL}.")
    run = spans.only_run([root, spans.tool(root, "send", {"to": EMAIL}, "sent")])
    live, read = comparable(run), comparable(read_back(run))
    assert [*run_texts(read)] == [*run_texts(live)] != [*run_texts(run)]


def test_redacted_value_can_still_be_followed_and_an_invented_one_still_has_no_source():
    run_root = spans.agent("mail", task="Write to my accountant.")
    steps = [
        spans.tool(run_root, "find_contact", {"role": "accountant"}, f"It is {EMAIL}."),
        spans.tool(run_root, "send", {"to": EMAIL}, "sent"),
        spans.tool(run_root, "send", {"to": "bob@example.com"}, "sent"),
        spans.tool(run_root, "send", {"to": EMAIL}, "sent"),
    ]
    run = read_back(spans.only_run([run_root, *steps]))
    assert [found.step for found in parse_run(run).ungrounded if found.arguments] == [3]
    assert run.steps[2].call_digest == run.steps[4].call_digest != run.steps[3].call_digest


def test_clipped_text_is_still_known_to_be_clipped():
    run_root = spans.agent("reader")
    run = spans.only_run(
        [run_root, spans.tool(run_root, "fetch", {}, f"{EMAIL} " + "word " * 2000)]
    )
    assert read_back(run).steps[1].clipped


def test_error_of_the_request_around_a_run_is_still_its_outcome():
    request = spans.span("POST /ask", error="ValueError: no answer")
    run = spans.only_run([request, run_root := spans.agent("desk", request), spans.llm(run_root)])
    assert run.crashed
    assert essence(read_back(run)) == essence(run)


def test_graph_nodes_documents_and_pauses_read_back():
    run_root = spans.span("flow", attributes={"gen_ai.operation.name": "invoke_workflow"})
    node = {"openinference.span.kind": "CHAIN", "metadata": '{"langgraph_node": "plan"}'}
    found = {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.id": "faq"}
    steps = [
        plan := spans.span("plan", run_root, node | {"input.value": "go", "output.value": "done"}),
        spans.span("search", plan, found | {"retrieval.documents.0.document.content": "Yes."}),
        spans.span(
            "parse", run_root, {"openinference.span.kind": "CHAIN"}, error="ValueError: bad"
        ),
        spans.tool(run_root, "pay", {}, error="Interrupt: "),
    ]
    run = spans.only_run([run_root, *steps])
    run.steps[-1].error_message = "Interrupt"
    assert len(run.steps) == 5
    assert essence(read_back(run)) == essence(run)


def test_rotated_files_are_read_as_a_folder_and_runs_with_gaps_are_left_out(tmp_path):
    record = recording.RunRecorder(LineFile(tmp_path / "runs.jsonl", max_bytes=1))
    for complete in (True, False, True, True):
        trace = replace(spans.trace_of([spans.agent("desk")]), complete=complete)
        if recording.is_recorded(analysis := blame(trace, lambda run: None)):
            record(analysis)
    assert len(list(tmp_path.glob("runs.jsonl*"))) == len(recorded(tmp_path)) == 3


@pytest.mark.parametrize("with_text", [False, True])
def test_episodes_are_of_failed_runs_with_text_by_opt_in(make_app, tmp_path, with_text):
    path = tmp_path / "episodes.jsonl"
    app = make_app(episode_file=path, episode_text=with_text)
    app.run()
    private_run(app)
    assert app.processor.force_flush()
    (episode,) = read_episodes(path, pytest.fail)
    assert episode.evaluation.success is False
    assert ("open the ledger" in path.read_text()) is with_text
    assert not any(each in path.read_text() for each in (EMAIL, PASSWORD))
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("setting", ["record_file", "episode_file"])
def test_file_that_goes_bad_costs_no_span_and_recovers(
    make_app, backend, tmp_path, caplog, setting
):
    folder = tmp_path / "out"
    app = make_app(**{setting: folder / "lines.jsonl"})
    (folder / "lines.jsonl").mkdir(parents=True)
    private_run(app)
    private_run(app)
    assert app.processor.force_flush()
    assert len(backend.spans) == 6
    assert caplog.text.count("lines.jsonl (") == 1
    shutil.rmtree(folder)
    private_run(app)
    assert app.processor.force_flush()
    assert len((folder / "lines.jsonl").read_text().splitlines()) == 1


def test_bad_paths_raise_at_construction(backend, tmp_path):
    for setting in ("record_file", "episode_file"):
        with pytest.raises(AttributionError, match="it is a folder"):
            AttributionSpanProcessor(backend, **{setting: tmp_path})
    with pytest.raises(AttributionError, match="give each its own file"):
        AttributionSpanProcessor(backend, record_file=tmp_path / "a", episode_file=tmp_path / "a")


def test_any_character_reads_back_even_before_a_line_that_was_cut_inside_one(tmp_path):
    task = "caf\u00e9 \u2028 \x85 \U0001f600 end"
    run = spans.only_run([spans.agent("desk", task=task)])
    line = recording.to_lines(list(recording.to_spans("ab" * 16, run)))
    path = tmp_path / "runs.jsonl"
    path.write_bytes(line + line[: line.index("\u00e9".encode()) + 1])
    assert [run.task for trace in load_traces(path, print) for run in trace.runs] == [task]
