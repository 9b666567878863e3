"""pip install langchain langchain-openai openinference-instrumentation-langchain"""

import shop
from langchain.agents import create_agent
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry import trace

from otel_attribution import instrument

instrument()
LangChainInstrumentor().instrument()

agent = create_agent(
    "openai:gpt-4o-mini",
    [shop.lookup_order, shop.track_parcel],
    system_prompt=shop.INSTRUCTIONS,
    name="support",
)

with trace.get_tracer("shop").start_as_current_span("ask"):
    state = agent.invoke({"messages": [("user", shop.QUESTION)]})
    shop.check(state["messages"][-1].content)
