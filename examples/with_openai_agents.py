"""pip install openai-agents openinference-instrumentation-openai-agents"""

import shop
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry import trace

from otel_attribution import instrument

instrument()
OpenAIAgentsInstrumentor().instrument()  # In place of the SDK's own upload of traces to OpenAI.

agent = Agent(
    "support",
    instructions=shop.INSTRUCTIONS,
    model=OpenAIChatCompletionsModel("gpt-4o-mini", AsyncOpenAI()),
    tools=[function_tool(shop.lookup_order), function_tool(shop.track_parcel)],
)

with trace.get_tracer("shop").start_as_current_span("ask"):
    shop.check(Runner.run_sync(agent, shop.QUESTION).final_output)
