import asyncio

import pytest

pytest.importorskip("pydantic_ai", reason="needs the frameworks extra")

from openai import AsyncOpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor
from pydantic_ai import Agent, ApprovalRequired, DeferredToolRequests, ModelRetry
from pydantic_ai.exceptions import UnexpectedModelBehavior
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.support import order_desk as desk
from tests.support.order_desk import BOTH, FINISH, LOOKUP, TASK, TRACK
from tests.support.spans import outline


def support(rig, *script, tools=(desk.lookup_order, desk.track_parcel), content=True, **options):
    provider = OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0, **rig.model(*script)))
    model = OpenAIChatModel("gpt-4o", provider=provider)
    agent = Agent(model, name="support", instructions="Help.", tools=tools, **options)
    agent.instrument = InstrumentationSettings(
        tracer_provider=rig.provider, include_content=content
    )
    return agent


def track_parcel(parcel: str) -> str:
    raise ModelRetry("carrier is down")


def test_plain_run(rig):
    asyncio.run(support(rig, LOOKUP, FINISH).run(TASK))
    desk.assert_plain_story(rig.run())


def test_streamed_run_with_a_second_instrumentor(rig):
    async def stream():
        async with support(rig, LOOKUP, FINISH).run_stream(TASK) as result:
            await result.get_output()

    rig.instrument(OpenAIInstrumentor())
    asyncio.run(stream())
    desk.assert_plain_story(rig.run())


def test_content_off(rig):
    asyncio.run(support(rig, LOOKUP, FINISH, content=False).run(TASK))
    desk.assert_no_content(rig.run())


def test_second_turn_holds_only_its_own_question(rig):
    async def converse():
        agent = support(rig, "Hello.", LOOKUP, FINISH)
        greeting = await agent.run("Hi")
        rig.exporter.clear()
        await agent.run(TASK, message_history=greeting.all_messages())

    asyncio.run(converse())
    desk.assert_plain_story(rig.run())


def test_failed_parallel_tool_is_recovered(rig):
    asyncio.run(support(rig, BOTH, FINISH, tools=[desk.lookup_order, track_parcel]).run(TASK))
    run = rig.run()
    assert not run.crashed
    assert "  tool support track_parcel raised recovered" in outline(run)
    assert "shipped as P-7" in run.steps[-1].tool_results


def test_last_retry_ends_the_run(rig):
    with pytest.raises(UnexpectedModelBehavior):
        asyncio.run(support(rig, TRACK, TRACK, tools=[track_parcel]).run(TASK))
    run = rig.run()
    assert run.crashed
    assert outline(run) == [
        "agent support support echo",
        "  llm support chat",
        "  tool support track_parcel raised recovered",
        "  llm support chat",
        "  tool support track_parcel raised",
    ]


def test_approval_is_a_pause(rig):
    def lookup_order(order_id: str) -> str:
        raise ApprovalRequired

    agent = support(rig, LOOKUP, tools=[lookup_order], output_type=[str, DeferredToolRequests])
    asyncio.run(agent.run(TASK))
    run = rig.run()
    assert not run.crashed
    assert outline(run)[-1] == "  tool support lookup_order pause"
