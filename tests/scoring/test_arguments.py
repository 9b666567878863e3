import json

import pytest

from tests.support.runs import alarms, evidence, run_of
from tests.support.spans import llm

SCHEMA = {
    "type": "object",
    "properties": {
        "seats": {"type": "integer", "minimum": 1},
        "cabin": {"anyOf": [{"enum": ["economy", "business"]}, {"type": "null"}]},
        "names": {"type": "array", "items": {"type": "object", "required": ["first"]}},
    },
    "required": ["seats"],
    "additionalProperties": False,
}
OFFERED = {"gen_ai.tool.definitions": json.dumps([{"name": "quote", "parameters": SCHEMA}])}


def asks(arguments):
    return lambda top: llm(top, calls={"quote": arguments}, attributes=OFFERED)


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({}, "left out seats"),
        ({"seats": "two"}, "gave seats the wrong type"),
        ({"seats": 0}, "gave seats a value out of range"),
        ({"seats": 1, "cabin": "first"}, "gave cabin a value that is not allowed"),
        ({"seats": 1, "names": [{}]}, "left out first"),
        ({"seats": 1, "secret": 1}, "passed an unknown argument"),
    ],
)
def test_arguments_that_break_the_schema_are_flagged(arguments, fault):
    run = run_of(asks(arguments), "Here it is.")
    assert alarms(run) == {"invalid_arguments": 1}
    assert fault in evidence("invalid_arguments", run)[0].reason


@pytest.mark.parametrize(
    "arguments", [{"seats": "2"}, {"seats": 2.0, "cabin": None, "names": "[]"}]
)
def test_arguments_that_a_framework_converts_are_valid(arguments):
    assert evidence("invalid_arguments", run_of(asks(arguments), "Here it is.")) == []


def test_arguments_that_the_agent_then_corrected_are_not_flagged():
    assert alarms(run_of(asks({}), asks({"seats": 1}), "Here it is.")) == {}


@pytest.mark.parametrize("value", ["<user_email>", "{{ email }}", "your_email", "jo@example.com"])
def test_a_placeholder_in_a_write_is_flagged_unless_it_was_given(value):
    moves = [("send_email", {"to": value}, "ok"), "That is all."]
    assert alarms(run_of(*moves)) == {"placeholder_argument": 1}
    assert alarms(run_of(*moves, task=f"Write to {value}.")) == {}
