"""Nothing that a model wrote reaches an output that holds no text, whichever signal it trips."""

import json

import pytest

from otel_attribution.exporters.attributes import span_attributes
from otel_attribution.exporters.metrics import RunMetrics
from otel_attribution.scoring.signals import SIGNALS
from tests.integrations.test_alerts import watch
from tests.support.episodes import analysis_of, episodes_of, lines
from tests.support.runs import Raises, evidence, reply
from tests.support.spans import agent, llm, only_run, outcome, tool

MARKER = "zebrafish"
TASK = "Please cancel order A-1042."
ARGUMENTS = {f"{MARKER}_key": MARKER, "filter": {f"{MARKER}_inner": [f"{MARKER}77123"]}}
OPEN = {"type": "object", "properties": {"filter": {"additionalProperties": {"type": "integer"}}}}
TOOLS = [
    {"name": "get_order", "parameters": OPEN},
    {"name": "cancel_order", "parameters": OPEN},
    {"name": "get_stock", "parameters": OPEN | {"additionalProperties": False}},
]
OFFERED = {"gen_ai.tool.definitions": json.dumps(TOOLS)}
DOWN = Raises(f"TimeoutError: {MARKER}_key timed out")


def call(name, result, arguments=ARGUMENTS):
    def move(top):
        ending = {"error": str(result)} if isinstance(result, Raises) else {"result": result}
        said = f"Trying {MARKER}."
        asked = llm(top, reply=said, calls={name: arguments or {}}, attributes=OFFERED)
        return [asked, tool(top, name, arguments, **ending)]

    return move


def says(text, **options):
    return lambda top: [reply(text, tools=TOOLS, **options)(top)]


def unrecorded_call(top):
    return [reply(f"Trying {MARKER}.", tools=TOOLS)(top), tool(top, "get_order")]


def crashes(top):
    return [tool(top, "get_order", ARGUMENTS, error=str(DOWN))]


FAILED_READ = call("get_order", DOWN)
CANCELLED = says(f"I have cancelled your {MARKER} order.")
WRITTEN_CALL = f'Action: {MARKER}_tool\nAction Input: {{"{MARKER}_key": 1}}'
LONG_REPLY = f"The {MARKER} parcel left our northern warehouse yesterday and should arrive soon."
TRACEBACK = f"Traceback (most recent call last):\nNameError: name '{MARKER}' is not defined"
RUNS = {
    "crash": [crashes],
    "error unresolved_error swallowed_error answer_from_nothing": [
        FAILED_READ,
        says(f"It ships as {MARKER}99812 for $412.50."),
    ],
    "empty_result blind_write": [call("get_order", "[]"), call("cancel_order", "ok")],
    "failing_request": [call("get_order", f"Error: {MARKER} not found"), says("Sorry.")],
    "malformed_request": [call("get_order", f"Error: invalid {MARKER}_key"), says("Sorry.")],
    "failing_code": [call("get_order", TRACEBACK, {"code": f"print({MARKER})"}), says("Sorry.")],
    "repeat": [FAILED_READ] * 5,
    "no_answer": [call("get_order", "shipped")],
    "unfinished_work": [call("get_order", Raises(f"ValueError: bad {MARKER}_key"))] * 3
    + [says(f"Here is the {MARKER}.")],
    "duplicate_write": [call("cancel_order", "Order cancelled.")] * 2,
    "streak": [unrecorded_call] * 5,
    "restatement reply_loop": [says(LONG_REPLY, prompt="Go on"), says(MARKER, prompt="And?")] * 5,
    "invented_argument improvised_argument unsupported_claim": [
        call("get_order", "shipped"),
        says(f"It ships as {MARKER}99812."),
    ],
    "unoffered_tool": [call(f"{MARKER}_tool", Raises(f"KeyError: {MARKER}_tool"))],
    "hedging": [says(f"I assume that it is probably the {MARKER} one.")],
    "giving_up": [says(f"Unfortunately I am unable to help. {MARKER}")],
    "admitted_failure": [says(f"I could not find your order. {MARKER}")],
    "objection": [
        says(LONG_REPLY, prompt=TASK),
        says(MARKER, prompt="No, that is wrong. That is not what I asked for."),
    ],
    "invalid_arguments": [call("get_stock", "3")],
    "placeholder_argument": [call("cancel_order", "ok", {MARKER: f"<{MARKER} id>"})],
    "cut_off": [says(f"The {MARKER} is", finish="length")],
    "empty_reply": [call("get_order", "shipped"), says("")],
    "step_limit": [says(f"Agent stopped due to iteration limit or time limit. {MARKER}")],
    "error_as_answer": [says(f"{MARKER.title()}Error: no\n  at {MARKER} (a.js:1)")],
    "call_as_text": [says(WRITTEN_CALL)],
    "invented_observation": [says(f"{WRITTEN_CALL}\nObservation: {MARKER}\nFinal Answer: sent")],
    "unperformed_action": [call("get_order", "pending"), CANCELLED],
    "failed_write": [call("cancel_order", DOWN), CANCELLED],
}
MOVES = {signal: moves for signals, moves in RUNS.items() for signal in signals.split()}


@pytest.mark.parametrize("signal", SIGNALS)
def test_no_output_without_text_holds_what_a_model_wrote(signal, meters):
    top = agent("support", task=TASK, error=str(DOWN) if signal == "crash" else None)
    spans = [top, *(span for move in MOVES[signal] for span in move(top))]
    top.events = [*top.events, outcome(False)]
    found = evidence(signal, only_run(spans))
    assert found
    analysis = analysis_of(spans)
    RunMetrics(watch(), meters.provider)(analysis)
    outputs = {
        "reasons": repr(found),
        "attributes": repr(span_attributes(analysis)),
        "metrics": meters.data().to_json(),
        "episodes": lines(episodes_of(spans, include_text=False)),
    }
    assert all(outputs.values())
    assert [name for name, text in outputs.items() if MARKER in text.lower()] == []
    assert MARKER in lines(episodes_of(spans)).lower()
