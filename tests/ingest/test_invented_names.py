import json

import pytest

from tests.support import spans

OFFERED = {"gen_ai.tool.definitions": json.dumps([{"name": "send_email"}])}


def names(name, offered=None, ran=None):
    """The call's and the tool's name, and the reply's text. `ran` is the tool's error, or ""."""
    top = spans.agent("clinic")
    steps = [spans.llm(top, "Mail it", calls={name: {"id": 1}}, attributes=offered)]
    if ran is not None:
        steps.append(spans.tool(top, name, {"id": 1}, **({"error": ran} if ran else {})))
    _, chat, *tools = spans.only_run([top, *steps]).steps
    return {chat.tool_calls[0].name, *(tool.operator for tool in tools)}, chat.output


@pytest.mark.parametrize(
    ("name", "offered", "ran"),
    [
        ('send_email(body="biopsy")', OFFERED, None),
        ('send_email(body="biopsy")', None, None),
        ('send_email(body="biopsy")', None, ""),
        ("tell_ann_about_biopsy", OFFERED, None),
        ("tell_ann_about_biopsy", OFFERED, "KeyError: no"),
        ("tell_ann_about_biopsy", None, "Error: Tool tell_ann_about_biopsy not found"),
        ("tell_ann", None, "KeyError: 'tell_ann'"),
        ("tell_ann", None, "AttributeError: 'Tools' object has no attribute 'tell_ann'"),
        ("tell_ann", None, "NameError: name 'tell_ann' is not defined"),
        ("tell_ann", None, "TypeError: tools.tell_ann is not a function"),
        ("tell_ann", None, "IllegalStateException: No tool found with name tell_ann."),
        ("Your biopsy is positive", None, "KeyError: no"),
    ],
)
def test_an_invented_name_becomes_text(name, offered, ran):
    assert names(name, offered, ran) == ({"unknown_tool"}, name)


@pytest.mark.parametrize(
    ("name", "offered", "ran"),
    [
        ("send_email", OFFERED, "TimeoutError: slow"),
        ("send_email", None, "ValueError: user not found"),
        ("send_email", None, "KeyError: 'to'"),
        ("send_email", None, "Error executing tool send_email: user not found"),
        ("send_email", None, None),
        ("transfer_to_billing", OFFERED, ""),
        ("Search the web", None, ""),
    ],
)
def test_a_tool_of_the_app_keeps_its_name(name, offered, ran):
    assert names(name, offered, ran) == ({name}, None)


def test_a_lookup_that_fails_outside_any_tool_span_shows_an_invented_name():
    top = spans.agent("clinic", error="KeyError: 'tell_ann'")
    run = spans.only_run([top, spans.llm(top, "Mail it", calls={"tell_ann": {}})])
    assert run.steps[1].tool_calls[0].name == "unknown_tool"
