"""What must hold of any run, generated or edited."""

from otel_attribution.training.synthetic.texts import values_in


def assert_coherent(run):
    steps = run.steps
    assert steps[0].parent == -1
    assert len({step.span_id for step in steps}) == len(steps)
    assert [step.start_ns for step in steps] == sorted(step.start_ns for step in steps)
    for index, step in enumerate(steps[1:], 1):
        parent = steps[step.parent]
        assert 0 <= step.parent < index
        assert parent.start_ns <= step.start_ns <= step.end_ns <= parent.end_ns


def assert_calls_are_answered(run):
    """Each call that a model asks for is made, and its next call reads exactly the results."""
    for index, chat in enumerate(run.steps):
        if not chat.tool_calls or chat.tool_calls[0].name.startswith("transfer_to_"):
            continue
        siblings = [step for step in run.steps[index + 1 :] if step.parent == chat.parent]
        *calls, reader = siblings[: len(chat.tool_calls) + 1]
        asked = sorted(call.name for call in chat.tool_calls)
        assert sorted(call.operator for call in calls) == asked
        arguments = {call.arguments for call in chat.tool_calls}
        assert all(call.input in arguments for call in calls if call.kind != "agent")
        assert all(chat.end_ns <= call.start_ns <= call.end_ns <= reader.start_ns for call in calls)
        results = "\n".join(call.output or call.error_message for call in calls)
        assert sorted(reader.tool_results.splitlines()) == sorted(results.splitlines())


def ungrounded(run):
    """The ids and numbers that a model wrote without having been shown them."""
    known, made_up = set(values_in(run.task)), set()
    for step in run.steps:
        if step.kind == "llm":
            made_up |= set(values_in(step.output, *(c.arguments for c in step.tool_calls))) - known
        elif step.kind in ("tool", "retrieval") and "request" not in (step.input or ""):
            known.update(values_in(step.output))
    return made_up
