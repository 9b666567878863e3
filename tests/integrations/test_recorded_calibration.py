"""Record, calibrate and deploy, with text that the recording redacts."""

import json
from dataclasses import replace

import pytest

from otel_attribution._internal.rotating_file import LineFile
from otel_attribution.exporters.recording import RunRecorder
from otel_attribution.ingest.files.traces import load_traces
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.steps import Outcome, Trace
from otel_attribution.scoring.parsed_run import parse_run
from tests.support.shop import fitted, reports, shop_run
from tests.support.spans import agent, llm, message, only_run, tool

EMAIL = "ada@example.com"


@pytest.fixture
def recorded(tmp_path):
    def recorded(runs):
        record = RunRecorder(LineFile(tmp_path / "runs.jsonl"))
        for number, run in enumerate(runs, 1):
            record(Analysis(Trace(f"{number:032x}", [run]), None))
        return [trace.runs[0] for trace in load_traces([tmp_path], pytest.fail)]

    return recorded


def test_a_bundle_fitted_on_a_recording_reads_live_text_as_it_read_the_recording(recorded):
    def mail(number, success=None):
        run = shop_run(number, status=f"sent to {EMAIL}" if success is not False else "mislaid")
        return replace(run, outcome=None if success is None else Outcome(success))

    live = [mail(number) for number in range(100, 105)]
    past = recorded([*(mail(number, number % 4 > 0) for number in range(40)), *live])
    bundle = fitted(past[:40])
    assert bundle.manifest.redacted
    found = reports(bundle, live)
    assert not any(report.anomalous for report in found)
    from_recording = reports(bundle, past[40:])
    for step in (step for report in found + from_recording for step in report.steps):
        step.rank = min(step.rank, 2)  # The ranker counts words, and a placeholder has fewer.
    assert found == from_recording


def turn(earlier, arguments, **attributes):
    top = agent("desk", attributes={"gen_ai.conversation.id": "chat 7"})
    prompt = [*earlier, message("user", "Yes, go ahead.")]
    asking = llm(top, prompt, calls={"send": arguments}, attributes=attributes)
    return only_run([top, asking, tool(top, "send", arguments, "sent"), llm(top, reply="Sent.")])


def looked_up(result):
    response = {"type": "tool_call_response", "response": result}
    return [
        message("user", "Mail my accountant."),
        message("assistant", calls={"find": {"role": "accountant"}}),
        {"role": "tool", "parts": [response]},
        message("assistant", "Shall I?"),
    ]


def test_a_recording_keeps_the_conversation_with_the_runs_own_placeholders(recorded):
    run = turn(looked_up(f"It is {EMAIL}"), {"to": EMAIL})
    (read,) = recorded([run])
    asked, found, offered = run.history.messages
    assert (read.conversation_id, read.redacted, read.task) == ("chat 7", True, run.task)
    assert read.history.messages == (asked, found._replace(text="It is [EMAIL_0001]"), offered)
    assert read.history.complete
    assert "[EMAIL_0001]" in read.steps[2].input


def test_of_clipped_history_only_the_words_that_the_run_uses_are_recorded(recorded, tmp_path):
    result = "pad " * 1000 + "invoice 48213 hunter2secret " + "pad " * 1000
    (read,) = recorded([turn(looked_up(result), {"invoice": 48213})])
    assert read.history.complete
    assert not any(found.arguments & {"48213"} for found in parse_run(read).ungrounded)
    assert "hunter2secret" not in (tmp_path / "runs.jsonl").read_text()


@pytest.mark.parametrize("earlier", [[], looked_up("found")])
def test_history_that_was_incomplete_reads_back_as_incomplete(recorded, earlier):
    run = turn(earlier, {}, **{"gen_ai.request.previous_response.id": "resp_1"})
    assert not run.history.complete
    assert recorded([run])[0].history == run.history


def test_a_recording_keeps_the_definitions_of_the_tools_that_were_called(recorded):
    schema = {"type": "object", "properties": {"password": {"type": "string"}}}
    tools = [
        {"name": name, "description": "Does it.", "parameters": schema} for name in ("send", "x")
    ]
    run = turn([], {}, **{"gen_ai.tool.definitions": json.dumps(tools)})
    (read,) = recorded([run])
    assert read.steps[2].definition("send") == run.steps[2].definition("send") is not None
    assert (read.steps[1].tools_offered, read.steps[1].definition("x").parameters) == (
        ("send", "x"),
        None,
    )
