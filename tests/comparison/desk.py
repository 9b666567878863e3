"""Seeded runs of a small support desk, with ways to make them differ."""

from dataclasses import replace
from random import Random

from otel_attribution.schemas.span import Resource
from tests.support.spans import agent, llm, outcome, tool
from tests.support.trace_files import otlp_line, write

HOUR_NS = 3600 * 10**9
THINGS = "lamp kettle jacket camera pillow guitar helmet blender carpet wallet".split()


def desk_run(
    rng,
    *,
    name="support",
    lookup="get_order",
    result=None,
    fault_share=1.0,
    tokens=1.0,
    refund_share=0.3,
    checks_stock=True,
    finish="stop",
    model="large",
    conversation=None,
    success=None,
    content=True,
    version="1",
):
    """`result` replaces the look-up's, and `finish` the last reply's, in `fault_share` of runs."""
    order, thing = rng.randrange(1000, 9999), rng.choice(THINGS)
    is_refund, is_faulty = rng.random() < refund_share, rng.random() < fault_share
    task = f"Where is the parcel with my {thing}, order {order}?"
    if is_refund:
        task = f"I demand money back for a broken {thing}, refund invoice {order}"
    top = agent(
        name,
        task=task if content else None,
        attributes={"gen_ai.conversation.id": conversation},
        events=[] if success is None else [outcome(rng.random() < success)],
    )
    calls = [(lookup, {"order": order}, {"order": order, "item": thing})]
    if result is not None and is_faulty:
        calls = [(lookup, {"order": order}, result)]
    if checks_stock:
        calls.append(("check_stock", {"item": thing}, {"item": thing, "left": rng.randrange(900)}))
    if is_refund:  # These runs are longer, and often find nothing.
        calls += [("find_claims", {"page": n}, [] if n else [order]) for n in range(3)]
    spans = [top]

    def ask(**fields):
        used = (300, round(tokens * rng.lognormvariate(4, 0.3)))
        known = {"gen_ai.request.model": model, **fields.pop("attributes", {})}
        spans.append(llm(top, tokens=used, attributes=known, **(fields if content else {})))

    for tool_name, arguments, found in calls:
        ask(calls={tool_name: arguments})
        spans.append(tool(top, tool_name, *((arguments, found) if content else ())))
    reason = {"gen_ai.response.finish_reasons": [finish if is_faulty else "stop"]}
    ask(reply="Thank you for waiting, here is what we know.", attributes=reason)
    resource = Resource({"service.name": "desk", "service.version": version})
    return [replace(span, resource=resource) for span in spans]


def desk_runs(count, seed, **options):
    rng = Random(seed)
    return [desk_run(rng, **options) for _ in range(count)]


def saved(path, runs, hourly=False):
    """With `hourly`, run n starts n hours into 1970."""
    lines = []
    for hour, spans in enumerate(runs):
        offset = hour * HOUR_NS - spans[0].start_ns + 1 if hourly else 0
        moved = [replace(s, start_ns=s.start_ns + offset, end_ns=s.end_ns + offset) for s in spans]
        lines.append(otlp_line(moved))
    return write(path, "".join(lines))
