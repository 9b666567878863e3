"""A stand-in for your instrumented agent. It calls no model, so the example needs no key."""

import json

from opentelemetry.trace import Tracer

ORDERS = {f"A-{100 + n}": {"parcel": f"P-{7000 + 13 * n}", "day": 1 + n % 28} for n in range(30)}


def get_order(order_id: str) -> dict:
    return ORDERS[order_id]


def answer(tracer: Tracer, question: str) -> None:
    def step(operation: str, name: str, attributes: dict):
        known = {"gen_ai.operation.name": operation, "gen_ai.agent.name": "support"}
        return tracer.start_as_current_span(f"{operation} {name}", attributes=known | attributes)

    def said(role: str, text: str) -> str:
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    order_id = question.split()[-1].rstrip("?")
    with step("invoke_agent", "support", {"gen_ai.input.messages": said("user", question)}):
        call = {"gen_ai.tool.name": "get_order", "gen_ai.tool.call.arguments": order_id}
        with step("execute_tool", "get_order", call) as span:
            order = get_order(order_id)
            span.set_attribute("gen_ai.tool.call.result", json.dumps(order))
        reply = f"It is in parcel {order['parcel']}." if order else "Please ask again later."
        with step("chat", "scripted", {"gen_ai.output.messages": said("assistant", reply)}) as span:
            span.set_attribute("gen_ai.usage.output_tokens", len(reply) // 4)
