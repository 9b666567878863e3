import json

import pytest

from otel_attribution.ingest import history_cache
from otel_attribution.ingest.files.formats import chat
from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.schemas.steps import History, PastMessage
from tests.support.spans import agent, llm, message, only_run, span, tool

ASK, OFFER, YES = "Cancel order 4417.", "It has shipped. Return it?", "Yes, go ahead"
EXPECTED = History(
    (
        PastMessage("user", ASK),
        PastMessage("tool", "refused", "cancel", '{"id": 4417}', failed=True),
        PastMessage("tool", "shipped", "look_up", '{"id": 4417}'),
        PastMessage("assistant", OFFER),
    )
)
CALLS = (("a", "cancel"), ("b", "look_up"))
OPENAI = [
    {"role": "user", "content": ASK},
    {
        "role": "assistant",
        "tool_calls": [
            {"id": i, "function": {"name": name, "arguments": '{"id":4417}'}} for i, name in CALLS
        ],
    },
    {"role": "tool", "tool_call_id": "b", "content": "shipped"},
    {"role": "tool", "tool_call_id": "a", "content": "refused", "status": "error"},
    {"role": "assistant", "content": OFFER},
]
ANTHROPIC = [
    OPENAI[0],
    {
        "role": "assistant",
        "content": [
            {"type": "tool_use", "id": i, "name": name, "input": {"id": 4417}} for i, name in CALLS
        ],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "b", "content": "shipped"},
            {"type": "tool_result", "tool_use_id": "a", "content": "refused", "is_error": True},
        ],
    },
    OPENAI[-1],
]
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}


def turn(earlier, attributes=None):
    top = agent("support")
    prompt = [message("system", "Be brief."), *earlier, message("user", YES)]
    return only_run([top, llm(top, prompt, "Done.", attributes=attributes)])


@pytest.mark.parametrize("earlier", [OPENAI, ANTHROPIC])
def test_each_earlier_call_is_joined_to_its_result(earlier):
    run = turn(earlier)
    assert run.history == EXPECTED
    assert (run.task, run.conversation_task) == (YES, f"{ASK}\n{YES}")


def test_flattened_messages_give_the_same_history():
    attributes = {"openinference.span.kind": "LLM", "session.id": "s-1"}
    for index, each in enumerate([*OPENAI, {"role": "user", "content": YES}]):
        prefix = f"llm.input_messages.{index}.message."
        attributes |= {prefix + key: each.get(key) for key in ("role", "content", "tool_call_id")}
        for number, call in enumerate(each.get("tool_calls", ())):
            at = f"{prefix}tool_calls.{number}.tool_call."
            attributes[at + "id"] = call["id"]
            attributes |= {f"{at}function.{key}": v for key, v in call["function"].items()}
    run = only_run([span("chat", None, attributes)])
    assert [m[:4] for m in run.history.messages] == [m[:4] for m in EXPECTED.messages]
    assert run.conversation_id == "s-1"


def test_chat_log_of_one_turn_has_its_history():
    messages = [{"role": "user", "content": YES}, {"role": "assistant", "content": "Done."}]
    log = {"session_id": 7, "system": "Be brief.", "history": OPENAI, "messages": messages}
    run = only_run(chat.read(log, pytest.fail))
    assert (run.history, run.conversation_id, run.task) == (EXPECTED, "7", YES)
    assert run.steps[1].instructions == "Be brief."


def test_first_turn_differs_from_an_unrecorded_history():
    top = agent("support", task=YES)
    assert turn([]).history == History()
    assert only_run([top, llm(top, tokens=(9, 9))]).history is None


@pytest.mark.parametrize(
    ("earlier", "attributes"),
    [
        (OPENAI[2:], None),
        ([message("assistant", "Order 4417 has shipped.")], None),
        ([message("user", "[REDACTED]"), OPENAI[-1]], None),
        ([], {"llm.invocation_parameters": '{"previous_response_id": "resp_1"}'}),
        ([], {"gen_ai.input.messages": json.dumps([*OPENAI, *OPENAI])[:-40]}),
        (OPENAI * 100, None),
    ],
)
def test_history_says_when_part_is_lost(earlier, attributes):
    assert not turn(earlier, attributes).history.complete


def test_greeting_opens_a_whole_history():
    assert turn([message("assistant", "Hello! How can I help?"), *OPENAI]).history.complete


def test_ids_from_early_in_a_long_conversation_are_kept_in_bounded_space():
    filler = "some ordinary words " * 200
    earlier = [
        message(role, f"{filler} id-{role}-{n} {filler}")
        for n in range(20)
        for role in ("user", "assistant")
    ]
    run = turn(earlier)
    given = " ".join(run.history.texts())
    assert run.history.complete
    assert len(given) < 50_000
    assert all(f"id-user-{n} " in given + " " for n in range(20))
    assert run.conversation_task.endswith(f"\n[…]\n{YES}")


def test_history_is_read_once_a_turn():
    top = agent("support")
    prompt = [*OPENAI, message("user", YES)]
    later = [*prompt, message("assistant", calls={"refund": {}}), message("tool", "ok")]
    node = span("model", top)
    spans = [llm(top, prompt), node, llm(node, later), llm(top, [*OPENAI, *prompt]), top]
    first_calls = {}
    parsed = [parse_span(each, first_calls=first_calls) for each in spans]
    assert [each.history for each in parsed] == [EXPECTED, None, None, None, None]
    assert build_trace(parsed).runs[0].history == only_run(spans).history == EXPECTED


def test_router_that_is_shown_no_history_does_not_hide_it():
    top = agent("support")
    router = llm(top, [message("system", "Route."), message("user", YES)], "orders")
    assert only_run([top, router, llm(top, [*OPENAI, message("user", YES)])]).history == EXPECTED


def test_conversation_id_comes_from_the_outermost_span_that_has_one():
    request = span("POST /chat", attributes={"session.id": "the app's"})
    top = agent("support", request, attributes={"gen_ai.conversation.id": "made up for the run"})
    assert only_run([request, top, llm(top)]).conversation_id == "the app's"
    top = agent("support")
    call = llm(top, attributes={"gen_ai.conversation.id": "c-1"})
    assert only_run([top, call]).conversation_id == "c-1"


@pytest.mark.parametrize(
    "definition",
    [
        {"name": "cancel", "description": "Cancels.", "parameters": SCHEMA},
        {"function": {"name": "cancel", "description": "Cancels.", "parameters": SCHEMA}},
        {"name": "cancel", "description": "Cancels.", "input_schema": SCHEMA},
        {
            "toolSpec": {
                "name": "cancel",
                "description": "Cancels.",
                "inputSchema": {"json": SCHEMA},
            }
        },
    ],
)
def test_steps_share_one_definition_of_a_tool(definition):
    top = agent("support")
    as_json, as_data = ({"gen_ai.tool.definitions": f([definition])} for f in (json.dumps, list))
    spans = [top, llm(top, attributes=as_json), tool(top, "cancel"), llm(top, attributes=as_data)]
    first, *others = (step.definition("cancel") for step in only_run(spans).steps[1:])
    assert (first.description, first.parameters) == ("Cancels.", SCHEMA)
    assert all(other is first for other in others)


@pytest.mark.parametrize(("recorded", "expected"), [(SCHEMA, SCHEMA), (SCHEMA["properties"], None)])
def test_tools_own_span_gives_its_schema_if_that_is_whole(recorded, expected):
    own = {"gen_ai.tool.description": "Cancels.", "gen_ai.tool.json_schema": json.dumps(recorded)}
    definition = only_run([tool(None, "cancel", attributes=own)]).steps[0].definition("cancel")
    assert (definition.description, definition.parameters) == ("Cancels.", expected)


def test_turns_read_each_earlier_message_once_and_notice_an_edit(monkeypatch):
    read, original = [], history_cache.read_message
    monkeypatch.setattr(
        history_cache, "read_message", lambda raw: original(read.append(raw) or raw)
    )

    def history(*texts):
        roles = ("user", "assistant") * len(texts)
        said = [{"role": r, "content": t} for r, t in zip(roles, (*texts, "next"), strict=False)]
        call = llm(attributes={"gen_ai.input.messages": json.dumps(said)})
        return [each.text for each in parse_span(call).history.messages]

    history("Once only?", "one", "two", "three")
    read.clear()
    assert history("Once only?", "one", "edited", "three", "four", "five")[1:3] == ["one", "edited"]
    assert [raw["content"] for raw in read] == ["Once only?", "edited", "four", "five"]
