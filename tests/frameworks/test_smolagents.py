import pytest

pytest.importorskip("smolagents", reason="needs the frameworks extra")

from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent, tool

from tests.support import order_desk as desk
from tests.support.order_desk import ANSWER, TASK, TRACK
from tests.support.scripted_model import Reply
from tests.support.spans import outline


def play(rig, kind, *script):
    rig.instrument(SmolagentsInstrumentor())
    model = OpenAIModel("gpt-4o", client_kwargs={"max_retries": 0}, **_client(rig.model(*script)))
    kind([tool(desk.track_parcel)], model, name="support", verbosity_level=-1).run(TASK)
    return rig.run()


def _client(keywords):
    return {"api_base": keywords["base_url"], "api_key": keywords["api_key"]}


def test_tool_error_that_its_step_repeats_counts_once(rig):
    run = play(rig, ToolCallingAgent, TRACK, Reply(calls=[("final_answer", {"answer": ANSWER})]))
    assert outline(run) == [
        "agent support support",
        "  llm support chat",
        "  tool support track_parcel raised recovered",
        "  llm support chat",
        "  tool support final_answer",
    ]
    assert (run.task, run.steps[0].output, run.crashed) == (TASK, ANSWER, False)


def test_error_in_generated_code_is_a_step(rig):
    run = play(rig, CodeAgent, "<code>1 / 0</code>", "<code>final_answer('Monday')</code>")
    assert outline(run)[:3] == [
        "agent support support",
        "  workflow support Step raised recovered",
        "    llm support chat",
    ]
    assert not run.crashed
