"""One span at a time."""

import json
import subprocess
import sys

import pytest

from otel_attribution import register_dialect
from otel_attribution.ingest.parsed_span import ATTRIBUTES_DROPPED, VALUES_CUT, parse_span
from otel_attribution.schemas.span import Event, Scope
from otel_attribution.schemas.steps import ToolCall
from tests.support.spans import agent, llm, message, only_run, outline, span, tool, trace_of

ARGUMENTS = {"id": 7}
CALL = {"name": "lookup", "arguments": json.dumps(ARGUMENTS)}
GENAI_HISTORY = [
    message("system", "Help."),
    message("user", "Old question"),
    message("assistant", calls={"search": {}}),
    {"role": "tool", "parts": [{"type": "tool_call_response", "response": "found"}]},
    message("user", "New question"),
]
GENAI_REPLY = [message("assistant", "Looking.", {"lookup": ARGUMENTS})]
OPENAI_HISTORY = [
    {"role": "system", "content": "Help."},
    {"role": "user", "content": "Old question"},
    {"role": "assistant", "content": "Searching."},
    {"role": "tool", "content": "found"},
    {"role": "user", "content": "New question"},
]
USAGE = {"gen_ai.usage.input_tokens": 30, "gen_ai.usage.output_tokens": 4}
CHAT = {"gen_ai.operation.name": "chat", **USAGE}


def flattened(prefix):
    return {
        prefix.format(index) + key: value
        for index, entry in enumerate(OPENAI_HISTORY)
        for key, value in entry.items()
    }


def gemini(role, **part):
    return {"role": role, "parts": [part]}


OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.token_count.prompt": "30",
    "llm.token_count.completion": "4",
    **flattened("llm.input_messages.{}.message."),
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": "Looking.",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "lookup",
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"id":7}',
}
MESSAGES = {"gen_ai.input.messages": GENAI_HISTORY, "gen_ai.output.messages": GENAI_REPLY}
BEDROCK_REPLY = [{"text": "Looking."}, {"toolUse": {"name": "lookup", "input": ARGUMENTS}}]
RECORDS = {
    "genai json": (CHAT | {key: json.dumps(value) for key, value in MESSAGES.items()}, []),
    "genai structured": (CHAT | MESSAGES, []),
    "genai details event": (
        CHAT,
        [Event("gen_ai.client.inference.operation.details", 0, MESSAGES)],
    ),
    "genai message events": (
        CHAT,
        [Event(f"gen_ai.{m['role']}.message", 0, {"content": m["content"]}) for m in OPENAI_HISTORY]
        + [Event("gen_ai.choice", 0, {"message": json.dumps(BEDROCK_REPLY)})],
    ),
    "genai flattened, old keys": (
        {
            "gen_ai.usage.prompt_tokens": 30,
            "gen_ai.usage.completion_tokens": 4,
            **flattened("gen_ai.prompt.{}."),
            "gen_ai.completion.0.role": "assistant",
            "gen_ai.completion.0.content": "Looking.",
            **{f"gen_ai.completion.0.tool_calls.0.{key}": value for key, value in CALL.items()},
        },
        [],
    ),
    "openinference": (OPENINFERENCE, []),
    "litellm": (
        {
            **CHAT,
            "litellm.call_id": "1",
            "gen_ai.input.messages": json.dumps(OPENAI_HISTORY),
            "gen_ai.output.messages": json.dumps([message("assistant", "Looking.")]),
            **{f"gen_ai.completion.0.function_call.{key}": value for key, value in CALL.items()},
        },
        [],
    ),
    "adk": (
        {
            **USAGE,
            "gcp.vertex.agent.llm_request": json.dumps(
                {
                    "config": {"system_instruction": "Help."},
                    "contents": [
                        gemini("user", text="Old question"),
                        gemini("model", function_call={"name": "search", "args": {}}),
                        gemini("user", function_response={"response": {"result": "found"}}),
                        gemini("user", text="New question"),
                    ],
                }
            ),
            "gcp.vertex.agent.llm_response": json.dumps(
                {"content": {"parts": [{"text": "Looking."}, {"function_call": CALL}]}}
            ),
        },
        [],
    ),
}


def step_of(made, **options):
    return parse_span(made, **options).step


@pytest.mark.parametrize("dialect", RECORDS)
def test_every_dialect_gives_the_same_model_call(dialect):
    attributes, events = RECORDS[dialect]
    step = step_of(span("litellm_request", None, attributes, events=events))
    assert (step.kind, step.input_tokens, step.output_tokens) == ("llm", 30, 4)
    assert (step.instructions, step.tool_results, step.input) == ("Help.", "found", "New question")
    assert (step.output, step.finish_reason) == ("Looking.", "tool_calls")
    assert step.tool_calls == (ToolCall("lookup", '{"id": 7}'),)


def test_digest_ignores_key_order_and_spacing_but_not_the_clipped_middle():
    def digest(text):
        return step_of(tool(None, "f", text), text_limit=40).call_digest

    assert digest('{"a": 1, "b": [1, 2]}') == digest('{ "b":[1,2],\n"a":1 }')
    assert digest("x" * 99 + "1" + "x" * 99) != digest("x" * 99 + "2" + "x" * 99)


def test_digest_is_the_same_in_another_process():
    code = "from otel_attribution.ingest.text import digest; print(digest('query'))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert int(printed) == step_of(tool(None, "f", "query")).call_digest


def test_long_text_keeps_its_head_and_tail():
    step = step_of(tool(None, "f", result="head" + "x" * 10**6 + "tail"), text_limit=100)
    assert (step.output[:4], step.output[-4:], len(step.output)) == ("head", "tail", 100)
    assert step.clipped


def test_parsed_span_does_not_grow_with_the_history():
    short, long = (parse_span(llm(prompt=GENAI_HISTORY * turns)) for turns in (500, 5000))
    assert long.size_bytes == short.size_bytes


def test_prompt_cut_by_the_length_limit_is_missing_and_not_stale():
    parsed = parse_span(llm(attributes={"gen_ai.input.messages": json.dumps(GENAI_HISTORY)[:170]}))
    assert (parsed.step.instructions, parsed.step.input) == ("Help.", None)
    assert (parsed.step.call_digest, parsed.warning) == (None, VALUES_CUT)


def test_arguments_cut_by_the_length_limit_have_no_digest():
    assert step_of(tool(None, "f", json.dumps({"text": "x" * 200})[:100])).call_digest is None


def test_full_span_that_lost_its_kind_is_still_a_model_call():
    parsed = parse_span(
        span("x", None, flattened("llm.input_messages.{}.message."), dropped_attributes=9)
    )
    assert (parsed.step.kind, parsed.step.input, parsed.warning) == (
        "llm",
        None,
        ATTRIBUTES_DROPPED,
    )


@pytest.mark.parametrize("count", [float("nan"), float("inf"), "many", -1, True, [3], 10**400])
def test_unusable_token_count_is_missing(count):
    assert step_of(llm(attributes={"gen_ai.usage.input_tokens": count})).input_tokens is None


def test_only_model_calls_carry_tokens():
    assert step_of(agent("a", attributes=USAGE)).input_tokens is None


def test_empty_reply_differs_from_a_withheld_one():
    def output(parts):
        said = [{"role": "assistant", "parts": parts}]
        return step_of(llm(attributes={"gen_ai.output.messages": said})).output

    assert (output([]), output([{"type": "text"}])) == ("", None)


@pytest.mark.parametrize(
    ("recorded", "name"),
    [
        ("Crew_a59b4bf5-1473-4246-b8e7-117bbdc63f0b", "Crew"),
        ("worker-3fa85f6457", "worker"),
        ("job 20260101 (1234567)", "job"),
        ("GET /v1/orders/42/items", "GET /v1/orders/items"),
        ("gpt4_reviewer_2", "gpt4_reviewer_2"),
        ("feedback_decoder", "feedback_decoder"),
        ("bad\ud800name", "bad\ufffdname"),
    ],
)
def test_names_lose_their_ids(recorded, name):
    assert step_of(agent(recorded)).agent == name


@pytest.mark.parametrize(
    "result",
    [
        "Error: no such order",
        "ValueError: bad date",
        "requests.ConnectionError('refused')",
        "Tool error: timed out",
        "Error executing tool: timed out",
        "An unexpected error occurred.",
        "Failed to connect",
        "503 Service Unavailable",
        "HTTP 429",
        "exit code: 2\nusage: ls",
        "Output:\nTraceback (most recent call last):",
        '{"error": "down"}',
        '{"errors": [{"message": "down"}], "data": null}',
        '{"content": [], "isError": true}',
        '{"success": false}',
        '{"status": "error"}',
        '{"status_code": 502}',
        '{"exit_code": 1}',
        '{"result": "Error: down"}',
    ],
)
def test_error_under_an_ok_status_is_returned(result):
    assert step_of(tool(None, "f", result=result)).error == "returned"


@pytest.mark.parametrize(
    "result",
    [
        "Error rates fell by half.",
        "Error handling in Python: a guide",
        "Errors: 0",
        "Error: none",
        "Standard error: 0.3",
        "Terror: a history",
        "failed",
        "404 orders shipped",
        "exit code: 0",
        "The log says: Error: disk full",
        '{"error": null}',
        '{"error": 0.03}',
        '{"errors": []}',
        '{"payment_id": 7, "status": "failed"}',
        '[{"id": 7, "error": "a record in a list"}]',
    ],
)
def test_talk_of_errors_is_no_error(result):
    assert step_of(tool(None, "f", result=result)).error is None


def test_retrieval_names_its_documents():
    attributes = {
        "openinference.span.kind": "RETRIEVER",
        "input.value": "refunds",
        "retrieval.documents.0.document.id": 12,
        "retrieval.documents.0.document.content": "Within 30 days.",
    }
    step = step_of(span("search", None, attributes))
    assert (step.input, step.documents, step.output) == ("refunds", ("12",), "Within 30 days.")


def test_crewai_coworker_does_the_work_beneath_the_delegation():
    def crewai(name, parent, kind, **attributes):
        scope = Scope("openinference.instrumentation.crewai")
        return span(name, parent, {"openinference.span.kind": kind, **attributes}, scope=scope)

    crew = crewai("Crew_a59b4bf5-1473-4246-b8e7-117bbdc63f0b.kickoff", None, "CHAIN")
    lead = crewai("lead._execute_core", crew, "AGENT")
    order = crewai("delegate", lead, "TOOL", **{"input.value": '{"coworker": "clerk"}'})
    run = only_run([crew, lead, order, llm(order), crewai("editor._execute_core", crew, "AGENT")])
    assert outline(run) == [
        "workflow Crew Crew",
        "  agent lead lead",
        "    tool lead delegate",
        "      llm clerk chat",
        "  agent editor editor",
    ]


def test_registered_dialect_makes_steps_until_it_is_undone():
    def translate(name, attributes):
        if "acme.tool" not in attributes:
            return None
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": attributes["acme.tool"],
        }

    top = agent("a")
    spans = [top, span("acme", top, {"acme.tool": "search"})]
    undo = register_dialect(translate)
    try:
        assert outline(only_run(spans)) == ["agent a a", "  tool a search"]
    finally:
        undo()
    assert outline(only_run(spans)) == ["agent a a"]


def test_registered_dialect_that_raises_warns_and_loses_no_step():
    top = agent("a")
    undo = register_dialect(lambda name, attributes: attributes["missing"])
    try:
        trace = trace_of([top, llm(top, "Hi")])
    finally:
        undo()
    assert outline(trace.runs[0]) == ["agent a a", "  llm a chat"]
    assert ["KeyError" in warning for warning in trace.warnings] == [True]
