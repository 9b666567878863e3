import asyncio

import pytest

pytest.importorskip("agents", reason="needs the frameworks extra")

from agents import (
    Agent,
    MaxTurnsExceeded,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    function_tool,
    set_trace_processors,
)
from openai import AsyncOpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

from tests.support import order_desk as desk
from tests.support.order_desk import ANSWER, BOTH, FINISH, LOOKUP, TASK, TRACK
from tests.support.scripted_model import Fail, Reply
from tests.support.spans import outline


@pytest.fixture(autouse=True)
def _instrumented(rig):
    set_trace_processors([])  # The stock processor uploads to OpenAI.
    rig.instrument(OpenAIAgentsInstrumentor())


def agent(rig, *script, name="support", tools=None, **options):
    model = OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI(max_retries=0, **rig.model(*script)))
    tools = tools or [function_tool(desk.lookup_order), function_tool(desk.track_parcel)]
    return Agent(name, instructions="Help.", model=model, tools=tools, **options)


def ask(first, **options):
    return asyncio.run(Runner.run(first, TASK, **options))


def test_plain_run(rig):
    ask(agent(rig, LOOKUP, FINISH))
    desk.assert_plain_story(rig.run())


def test_streamed_run(rig):
    async def stream():
        async for _ in Runner.run_streamed(agent(rig, LOOKUP, FINISH), TASK).stream_events():
            pass

    asyncio.run(stream())
    desk.assert_plain_story(rig.run())


def test_second_instrumentor_counts_once(rig):
    rig.instrument(OpenAIInstrumentor())
    ask(agent(rig, LOOKUP, FINISH))
    desk.assert_plain_story(rig.run())


def test_content_off(rig):
    ask(agent(rig, LOOKUP, FINISH), run_config=RunConfig(trace_include_sensitive_data=False))
    desk.assert_no_content(rig.run())


def test_handoff_is_one_run(rig):
    transfer = Reply(calls=[("transfer_to_support", {})])
    ask(agent(rig, transfer, name="triage", handoffs=[agent(rig, FINISH)]))
    run = rig.run()
    assert outline(run)[1:] == [
        "  agent triage triage",
        "    llm triage chat",
        "    tool triage transfer_to_support",
        "  agent support support",
        "    llm support chat",
    ]
    assert (run.task, run.steps[0].output) == (TASK, ANSWER)


def test_failed_parallel_tool_is_recovered(rig):
    ask(agent(rig, BOTH, FINISH))
    run = rig.run()
    assert not run.crashed
    assert "  tool support track_parcel raised recovered" in outline(run)


def test_unhandled_tool_error_ends_the_run(rig):
    fatal = function_tool(desk.track_parcel, failure_error_function=None)
    with pytest.raises(Exception, match="carrier is down"):
        ask(agent(rig, TRACK, tools=[fatal]))
    run = rig.run()
    assert run.crashed
    assert outline(run)[-1] == "  tool support track_parcel raised"


def test_refused_model_call_ends_the_run(rig):
    with pytest.raises(Exception, match="500"):
        ask(agent(rig, LOOKUP, Fail(500)))
    run = rig.run()
    assert run.crashed
    assert outline(run)[-1] == "  llm support chat raised"


def test_running_out_of_turns_after_a_handoff_ends_the_run(rig):
    transfer = Reply(calls=[("transfer_to_support", {})])
    with pytest.raises(MaxTurnsExceeded):
        ask(agent(rig, transfer, name="triage", handoffs=[agent(rig, LOOKUP)]), max_turns=2)
    run = rig.run()
    assert run.crashed
    assert "  agent support support raised" in outline(run)


def test_approval_is_no_failure(rig):
    guarded = function_tool(desk.lookup_order, needs_approval=True)
    assert ask(agent(rig, LOOKUP, tools=[guarded])).interruptions
    run = rig.run()
    assert not run.crashed
    assert not any(step.failed for step in run.steps)
