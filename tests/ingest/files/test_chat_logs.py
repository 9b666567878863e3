import json

import pytest

from otel_attribution._internal.errors import AttributionError
from otel_attribution.ingest.files.traces import load_traces
from otel_attribution.schemas.steps import ToolCall
from tests.support.trace_files import ids, read, write


def call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


OPENAI = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Weather in Oslo and Rome?"}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [call("a", "weather", "Oslo"), call("b", "weather", "Rome")],
    },
    {"role": "tool", "tool_call_id": "b", "content": "sunny"},
    {"role": "tool", "tool_call_id": "a", "content": "snow"},
    {"role": "assistant", "content": "Snow, and sun."},
]


@pytest.fixture
def run_of(tmp_path):
    def load(log):
        (trace,) = load_traces([write(tmp_path / "log.json", log)], pytest.fail)
        (run,) = trace.runs
        return run

    return load


@pytest.mark.parametrize("log", [{"messages": OPENAI}, OPENAI, [OPENAI]])
def test_tool_results_find_their_calls_by_id(run_of, log):
    run = run_of(log)
    _, asks, rome, oslo, answers = run.steps
    assert run.task == "Weather in Oslo and Rome?"
    assert asks.instructions == "Be brief."
    assert asks.tool_calls == (ToolCall("weather", "Oslo"), ToolCall("weather", "Rome"))
    assert (rome.kind, rome.operator, rome.input, rome.output) == (
        "tool",
        "weather",
        "Rome",
        "sunny",
    )
    assert (oslo.input, oslo.output, answers.output) == ("Oslo", "snow", "Snow, and sun.")


def test_no_tokens_or_durations_are_invented(run_of):
    for step in run_of(OPENAI).steps:
        assert (step.input_tokens, step.output_tokens) == (None, None)
        assert step.end_ns == step.start_ns


def test_recorded_usage_is_kept(run_of):
    reply = {"role": "ai", "content": "Hi", "usage": {"prompt_tokens": "9", "completion_tokens": 2}}
    step = run_of([{"role": "human", "content": "Hello"}, reply]).steps[1]
    assert (step.input_tokens, step.output_tokens) == (9, 2)


def test_anthropic_blocks_become_calls_and_results(run_of):
    use = {"type": "tool_use", "id": "t", "name": "track", "input": {"id": 7}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": "timed out", "is_error": True}
    messages = [
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": [{"type": "text", "text": "Looking."}, use]},
        {"role": "user", "content": [result]},
        {"role": "assistant", "content": "I cannot tell."},
    ]
    _, asks, track, _ = run_of({"system": "Be brief.", "messages": messages}).steps
    assert (asks.instructions, asks.output) == ("Be brief.", "Looking.")
    assert (track.operator, json.loads(track.input), track.failed) == ("track", {"id": 7}, True)


def test_each_named_speaker_in_a_history_is_an_agent(run_of):
    history = [
        {"role": "assistant", "name": "Coder", "content": "print(6 * 7)"},
        {"role": "user", "name": "Computer_terminal", "content": "42"},
        {"role": "user", "name": "Checker", "content": "42 is right."},
    ]
    run = run_of({"question": "What is 6 times 7?", "history": history})
    assert run.task == "What is 6 times 7?"
    assert [(step.kind, step.agent, step.input) for step in run.steps[1:]] == [
        ("llm", "Coder", "What is 6 times 7?"),
        ("tool", "Computer_terminal", "print(6 * 7)"),
        ("llm", "Checker", "42"),
    ]


def test_a_delegates_reply_is_the_child_of_the_order(run_of):
    roles = ["human", "Lead (thought)", "Lead (-> Surfer)", "Surfer", "Assistant"]
    run = run_of({"history": [{"role": role, "content": f"{role} speaks"} for role in roles]})
    agents = [(step.agent, step.parent) for step in run.steps[1:]]
    assert agents == [("Lead", 0), ("Lead", 0), ("Surfer", 2), ("Assistant", 0)]


def test_a_named_person_is_not_an_agent(run_of):
    person = {"role": "user", "name": "customer_7", "content": "Hello"}
    run = run_of({"messages": [person, {"role": "assistant", "name": "bot", "content": "Hi"}]})
    assert [(step.kind, step.agent) for step in run.steps] == [("agent", "bot"), ("llm", "bot")]


def test_ids_depend_on_the_log_alone(tmp_path):
    first, second = {"trial": 1, "messages": OPENAI}, {"trial": 2, "messages": OPENAI}
    both, _ = read(write(tmp_path / "both", f"{json.dumps(first)}\n{json.dumps(second)}"))
    alone, _ = read(write(tmp_path / "alone", json.dumps(second | {"trial": "2"}, indent=2)))
    assert len(set(ids(both))) == 10
    assert ids(alone) == ids(both[5:])


def test_spans_point_back_at_their_messages_and_keep_the_logs_trace_id(tmp_path):
    spans, _ = read(write(tmp_path / "log", {"trace_id": "AB" * 16, "messages": OPENAI}))
    assert [span.attributes.get("chat_log.message_index") for span in spans] == [None, 2, 3, 4, 5]
    assert {span.trace_id for span in spans} == {"ab" * 16}


def test_a_log_with_no_reply_is_refused(tmp_path):
    with pytest.raises(AttributionError, match="no reply"):
        read(write(tmp_path / "log", OPENAI[:2]))


def turns(*texts, **extra):
    roles = ["user", "assistant"] * len(texts)
    return [
        {"role": role, "content": text, **extra} for role, text in zip(roles, texts, strict=False)
    ]


def tool_steps(run):
    return [(step.operator, step.input, step.output) for step in run.steps if step.kind == "tool"]


@pytest.mark.parametrize(
    ("reply", "result", "step"),
    [
        ("Action: track\nAction Input: 7", "Observation: sent", ("track", "7", "sent")),
        (
            '<tool_call>{"name": "track", "arguments": {"id": 7}}</tool_call>',
            "<tool_response>\nsent\n</tool_response>",
            ("track", '{"id": 7}', "sent"),
        ),
        (
            "<function=track>7</function>",
            "EXECUTION RESULT of [track]:\nsent",
            ("track", "7", "sent"),
        ),
        (
            "I will look.\n```bash\ncat 7\n```",
            "<returncode>0</returncode>sent",
            ("cat", "cat 7", "<returncode>0</returncode>sent"),
        ),
        ("```py\ntrack(7)\n```<end_code>", "Observation:\nsent", ("run_code", "track(7)", "sent")),
        (
            '{"name": "track", "arguments": {"id": 7}}',
            '{"at": 1}',
            ("track", '{"id": 7}', '{"at": 1}'),
        ),
        ('```json\n{"tool": "track", "args": 7}\n```', "Tool result: sent", ("track", "7", "sent")),
        ("Thought: look.\nAction: track[7]", "sent", ("track", "[7]", "sent")),
        ("Action: track\nAction Input: 7", "sent", ("track", "7", "sent")),
        ('{"name": "track", "arguments": {"id": 7', "[]", ("track", '{"id": 7', "[]")),
        ("track(7)", '{"at": 1}', ("track", "7", '{"at": 1}')),
        (
            "I will look.\n<read_file><path>7</path></read_file>",
            "[read_file for '7'] Result:\nsent",
            ("read_file", "<path>7</path>", "sent"),
        ),
    ],
)
def test_a_result_in_a_user_message_is_a_tool_step(run_of, reply, result, step):
    run = run_of(turns("Where is 7?", reply, result, "It was sent."))
    assert [each.kind for each in run.steps] == ["agent", "llm", "tool", "llm"]
    assert tool_steps(run) == [step]


def test_recorded_actions_are_tools_and_one_name_on_every_message_is_one_agent(run_of):
    log = turns("Fix it.", "Look.", "a.py", "Done.", agent="main")
    log[1] |= {"thought": "Look.", "action": "ls src\n"}
    log[3] |= {"thought": "Done.", "action": "submit\n"}
    run = run_of({"history": [*turns("An example.", "Its reply.", is_demo=True), *log]})
    assert (run.task, sum(step.kind == "llm" for step in run.steps)) == ("Fix it.", 2)
    assert tool_steps(run) == [("ls", "ls src", "a.py"), ("submit", "submit", None)]


@pytest.mark.parametrize(
    "reply",
    [
        "So:\n```sh\nls\n```",
        "Action: Restart the shell (it is quick).",
        "Thought: done.\nAction: Finish[ls]",
        '{"name": "respond", "arguments": {"content": "Use ls."}}',
        '{"name": "Ann", "age": 30}',
        "<final_answer>ls</final_answer>",
    ],
)
def test_a_person_who_is_answered_in_code_stays_a_person(run_of, reply):
    log = turns("How?", reply, "And hidden ones?", "Add -a.", "Thanks.", "Welcome.")
    assert tool_steps(run_of(log)) == []


@pytest.mark.parametrize(("replies", "tools", "reading"), [(1, 0, "a person's"), (3, 3, "output")])
@pytest.mark.parametrize(
    "reply", ["```\nls\n```", '{"name": "ls", "arguments": {}}', "Thought: look.\nAction: ls"]
)
def test_unmarked_text_after_code_or_a_call_is_read_with_a_warning(
    tmp_path, reply, replies, tools, reading
):
    log = turns("Fix it.", *[reply, "a.py"] * replies, "Fixed.")
    spans, (warning,) = read(write(tmp_path / "t", log))
    assert sum(span.name == "execute_tool ls" for span in spans) == tools
    assert reading in warning


@pytest.mark.parametrize("role", ["User.", "user:", "\uff55\uff53\uff45\uff52"])
def test_a_role_may_be_typed_loosely(run_of, role):
    assert run_of([OPENAI[1] | {"role": role}, OPENAI[-1]]).task == "Weather in Oslo and Rome?"


@pytest.mark.parametrize(("position", "role"), [(1, "uesr"), (2, "Asistant"), (3, "tools")])
def test_a_misspelled_role_is_not_an_agent(tmp_path, position, role):
    log = [*OPENAI[:position], OPENAI[position] | {"role": role}, *OPENAI[position + 1 :]]
    spans, (warning,) = read(write(tmp_path / "t", log))
    assert spans == read(write(tmp_path / "u", OPENAI))[0]
    assert f"the role {role!r} is read as {OPENAI[position]['role']!r}" in warning


def test_a_log_with_ids_and_a_time_is_not_taken_for_a_span(run_of):
    log = {"id": 1, "trace_id": "ab" * 16, "timestamp": 1750000000, "messages": OPENAI}
    assert len(run_of(log).steps) == 5
