"""One small story that every real framework plays, and the tree that it must give."""

from tests.support.scripted_model import Reply

TASK = "Where is order A-1?"
ANSWER = "It arrives on Monday."
LOOKUP = Reply(calls=[("lookup_order", {"order_id": "A-1"})], tokens=(100, 11))
TRACK = Reply(calls=[("track_parcel", {"parcel": "P-7"})], tokens=(130, 12))
BOTH = Reply(calls=LOOKUP.calls + TRACK.calls, tokens=(100, 20))
FINISH = Reply(ANSWER, tokens=(160, 13))


def lookup_order(order_id: str) -> str:
    """Look up an order.

    Args:
        order_id: The order's id.
    """
    return "shipped as P-7"


def track_parcel(parcel: str) -> str:
    """Ask the carrier, who is always down.

    Args:
        parcel: The parcel's id.
    """
    raise ConnectionError("carrier is down")


def assert_plain_story(run):
    """The tree of the script `LOOKUP, FINISH`, played by an agent named "support"."""
    top, ask, lookup, answer = run.steps
    assert [(s.parent, s.kind, s.agent, s.operator) for s in run.steps] == [
        (-1, "agent", "support", "support"),
        (0, "llm", "support", "chat"),
        (0, "tool", "support", "lookup_order"),
        (0, "llm", "support", "chat"),
    ]
    assert (run.task, top.output, run.crashed) == (TASK, ANSWER, False)
    assert (ask.input, ask.input_tokens, ask.output_tokens) == (TASK, 100, 11)
    assert (ask.finish_reason, ask.instructions) == ("tool_calls", "Help.")
    assert [(call.name, call.arguments) for call in ask.tool_calls] == [
        ("lookup_order", '{"order_id": "A-1"}')
    ]
    assert (lookup.input, lookup.output) == ('{"order_id": "A-1"}', "shipped as P-7")
    assert (answer.input, answer.tool_results, answer.output) == (None, "shipped as P-7", ANSWER)


def assert_no_content(run):
    assert [step.kind for step in run.steps] == ["agent", "llm", "tool", "llm"]
    assert [step.input_tokens for step in run.steps] == [None, 100, None, 160]
    assert {(s.input, s.output, s.call_digest) for s in run.steps} == {(None, None, None)}
