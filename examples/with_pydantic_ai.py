"""pip install 'pydantic-ai-slim[openai]'"""

import shop
from opentelemetry import trace
from pydantic_ai import Agent

from otel_attribution import instrument

instrument()
Agent.instrument_all()

agent = Agent(
    "openai-chat:gpt-4o-mini",
    name="support",
    instructions=shop.INSTRUCTIONS,
    tools=[shop.lookup_order, shop.track_parcel],
)

with trace.get_tracer("shop").start_as_current_span("ask"):
    shop.check(agent.run_sync(shop.QUESTION).output)
