"""Each emitter's record of one run gives the same steps."""

import json

import pytest

from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.schemas.span import Event, Scope
from otel_attribution.schemas.steps import ToolCall
from tests.support.spans import agent, llm, message, only_run, outline, span, tool

dumps = json.dumps
TASK, ARGUMENTS, RESULT = "Where is 7?", {"id": 7}, "sent"
ASKED = [{"role": "user", "content": TASK}]
SCHEMA = {"type": "object", "required": ["id"]}
DEFINITION = {"name": "track", "parameters": SCHEMA}
OPENAI_CALL = {"id": "c", "function": {"name": "track", "arguments": dumps(ARGUMENTS)}}
OPENAI_REPLY = {"role": "assistant", "content": None, "tool_calls": [OPENAI_CALL]}


def vercel():
    own = {"ai.telemetry.functionId": "desk", "ai.telemetry.metadata.sessionId": "s"}
    top = span("ai.streamText", None, own | {"ai.operationId": "ai.streamText"})
    model = {
        "ai.operationId": "ai.streamText.doStream",
        "ai.prompt.messages": dumps(ASKED),
        "ai.prompt.tools": [dumps({"name": "track", "inputSchema": SCHEMA})],
        "ai.response.toolCalls": dumps([{"toolName": "track", "args": dumps(ARGUMENTS)}]),
        "ai.usage.promptTokens": 30,
        "ai.usage.completionTokens": 4,
    }
    call = span("ai.streamText.doStream", top, model)
    track = {
        "ai.operationId": "ai.toolCall",
        "ai.toolCall.name": "track",
        "ai.toolCall.args": dumps(ARGUMENTS),
        "ai.toolCall.result": dumps(RESULT),
    }
    embed = span("ai.embed.doEmbed", top, {"ai.operationId": "ai.embed.doEmbed"})
    return [top, call, span("ai.toolCall", call, track), embed]


def langfuse():
    def keys(kind, **values):
        return {f"langfuse.observation.{k}": v for k, v in {"type": kind, **values}.items()}

    top = span("desk", None, keys("agent") | {"session.id": "s"})
    model = keys(
        "generation",
        input=dumps({"messages": ASKED, "tools": [{"function": DEFINITION}]}),
        output=dumps(OPENAI_REPLY),
        usage_details=dumps({"prompt_tokens": 30, "completion_tokens": 4}),
    )
    outer = span("ask", top, keys("generation"))
    track = keys("tool", input=dumps({"args": [], "kwargs": ARGUMENTS}), output=RESULT)
    return [top, outer, span("OpenAI-generation", outer, model), span("track", top, track)]


def mlflow():
    def keys(kind, inputs=None, outputs=None):
        values = {"spanType": kind, "spanInputs": inputs, "spanOutputs": outputs}
        return {f"mlflow.{key}": dumps(value) for key, value in values.items()}

    top = span("desk", None, keys("AGENT") | {"session.id": '"s"'})
    usage = {"prompt_tokens": 30, "completion_tokens": 4}
    response = {"choices": [{"message": OPENAI_REPLY}], "usage": usage}
    model = keys("CHAT_MODEL", {"messages": ASKED, "tools": [{"function": DEFINITION}]}, response)
    parser = span("parse", top, keys("PARSER"))
    track = keys("TOOL", ARGUMENTS, RESULT)
    return [top, span("Completions", top, model), parser, span("track", top, track)]


HAYSTACK_CALL = {"tool_name": "track", "arguments": ARGUMENTS, "id": "c"}
HAYSTACK_REPLY = {
    "role": "assistant",
    "content": [{"tool_call": HAYSTACK_CALL}],
    "meta": {"usage": {"prompt_tokens": 30, "completion_tokens": 4}},
}
HAYSTACK_REQUEST = {
    "messages": [{"role": "user", "content": [{"text": TASK}]}],
    "tools": [{"type": "haystack.tools.tool.Tool", "data": DEFINITION}],
}


def haystack():
    top = span("haystack.agent.run", None, {"haystack.agent.max_steps": 9})
    step = span("haystack.agent.step", top, {"haystack.agent.step": 0})
    model = {
        "haystack.agent.step.llm.input": dumps(HAYSTACK_REQUEST),
        "haystack.agent.step.llm.output": dumps({"replies": [HAYSTACK_REPLY]}),
    }
    track = {
        "haystack.tool.name": "track",
        "haystack.agent.step.tool.input": dumps(ARGUMENTS),
        "haystack.agent.step.tool.output": RESULT,
    }
    call = span("haystack.agent.step.llm", step, model)
    return [top, step, call, span("haystack.agent.step.tool", step, track)]


def haystack_2():
    def component(kind, inputs, outputs):
        values = {"type": kind, "name": "x", "input": dumps(inputs), "output": dumps(outputs)}
        keys = {f"haystack.component.{key}": value for key, value in values.items()}
        return span("haystack.component.run", top, keys)

    top = span("haystack.pipeline.run", None, {"haystack.pipeline.metadata": "{}"})
    result = {"result": RESULT, "origin": HAYSTACK_CALL, "error": False}
    results = {"tool_messages": [{"role": "tool", "content": [{"tool_call_result": result}]}]}
    return [
        top,
        component("ChatPromptBuilder", {}, {}),
        component("OpenAIChatGenerator", HAYSTACK_REQUEST, {"replies": [HAYSTACK_REPLY]}),
        component("ToolInvoker", {"messages": [HAYSTACK_REPLY]}, results),
    ]


def any_agent():
    top = agent("desk")
    model = {
        "gen_ai.operation.name": "call_llm",
        "gen_ai.input.messages": dumps(ASKED),
        "gen_ai.output": dumps([{"tool.name": "track", "tool.args": dumps(ARGUMENTS)}]),
        "gen_ai.usage.input_tokens": 30,
        "gen_ai.usage.output_tokens": 4,
    }
    call = span("call_llm m", top, model)
    own = {"gen_ai.tool.args": dumps(ARGUMENTS), "gen_ai.output": RESULT}
    return [top, call, tool(top, "track", attributes=own)]


def monocle():
    def step(kind, parent, name, inputs=None, output=None, **metadata):
        keys = {"span.type": kind, "entity.1.name": name, "entity.1.type": "x"}
        data = {"data.input": {"input": inputs}, "data.output": {"response": output}}
        events = [Event(key, 0, value) for key, value in (data | {"metadata": metadata}).items()]
        return span("a.b.run", parent, keys | {"scope.agentic.session": "s"}, events=events)

    top = step("agentic.invocation", None, "desk")
    reply = dumps({"ai": [dumps({"tool_function": "track", "tool_arguments": dumps(ARGUMENTS)})]})
    usage = {"prompt_tokens": 30, "completion_tokens": 4}
    call = step("inference.framework", top, None, [dumps({"human": TASK})], reply, **usage)
    client = step("inference.modelapi", call, None)
    track = step("agentic.tool.invocation", top, "track", repr(ARGUMENTS), RESULT)
    return [top, call, client, track, step("agentic.mcp.invocation", track, "track")]


@pytest.mark.parametrize(
    "emit", [vercel, langfuse, mlflow, haystack, haystack_2, any_agent, monocle]
)
def test_one_run_gives_the_same_steps(emit):
    run = only_run(emit())
    _, call, track = run.steps
    assert (run.task, call.kind, call.parent, track.parent) == (TASK, "llm", 0, 0)
    assert (call.input, call.input_tokens, call.output_tokens) == (TASK, 30, 4)
    assert call.tool_calls == (ToolCall("track", dumps(ARGUMENTS)),)
    assert (track.kind, track.operator) == ("tool", "track")
    assert (track.input, track.output) == (dumps(ARGUMENTS), RESULT)
    assert (run.history.messages, run.history.complete) == ((), True)


@pytest.mark.parametrize("emit", [vercel, langfuse, mlflow, haystack, haystack_2])
def test_tool_schemas_are_read(emit):
    assert only_run(emit()).steps[1].definition("track").parameters == SCHEMA


@pytest.mark.parametrize("emit", [vercel, langfuse, mlflow, monocle])
def test_conversation_ids_are_read(emit):
    assert only_run(emit()).conversation_id == "s"


def test_vercel_history_pairs_calls_with_their_results():
    ids = {"toolCallId": "c", "toolName": "track"}
    output = {"type": "error-text", "value": "down"}
    earlier = [
        {"role": "assistant", "content": [{"type": "tool-call", "input": ARGUMENTS, **ids}]},
        {"role": "tool", "content": [{"type": "tool-result", "output": output, **ids}]},
        {"role": "assistant", "content": "Sorry."},
    ]
    spans = vercel()
    spans[1].attributes["ai.prompt.messages"] = dumps([*ASKED, *earlier, *ASKED])
    (past,) = only_run(spans).history.calls
    assert (past.tool, past.arguments, past.text, past.failed) == (
        "track",
        '{"id": 7}',
        "down",
        True,
    )


TEXT = [{"type": "text", "text": "Sent."}]
RESPONSES = {
    "Anthropic": {
        "role": "assistant",
        "content": TEXT,
        "stop_reason": "max_tokens",
        "usage": {"input_tokens": 2, "cache_read_input_tokens": 28, "output_tokens": 4},
    },
    "Gemini": {
        "candidates": [
            {
                "content": {"role": "model", "parts": [{"text": "Sent."}]},
                "finish_reason": "MAX_TOKENS",
            }
        ],
        "usage_metadata": {"prompt_token_count": 30, "candidates_token_count": 4},
    },
    "Bedrock": {
        "output": {"message": {"role": "assistant", "content": [{"text": "Sent."}]}},
        "stopReason": "max_tokens",
        "usage": {"inputTokens": 30, "outputTokens": 4},
    },
    "OpenAI Responses": {
        "object": "response",
        "output": [{"type": "message", "role": "assistant", "content": TEXT}],
        "incomplete_details": {"reason": "max_output_tokens"},
        "usage": {"input_tokens": 30, "output_tokens": 4},
    },
    "LangChain": {
        "generations": [
            [
                {
                    "generation_info": {"finish_reason": "length"},
                    "message": {
                        "type": "ai",
                        "content": "Sent.",
                        "usage_metadata": {"input_tokens": 30, "output_tokens": 4},
                    },
                }
            ]
        ]
    },
}


def raw_model_call(response):
    keys = {"mlflow.spanType": '"LLM"', "mlflow.spanOutputs": dumps(response)}
    return parse_span(span("call", None, keys)).step


@pytest.mark.parametrize("vendor", RESPONSES)
def test_raw_responses_give_text_tokens_and_finish_reason(vendor):
    step = raw_model_call(RESPONSES[vendor])
    assert (step.output, step.finish_reason) == ("Sent.", "length")
    assert (step.input_tokens, step.output_tokens) == (30, 4)


def test_structured_output_is_the_reply():
    assert (
        raw_model_call({"type": "refund", "model": "X"}).output
        == '{"model": "X", "type": "refund"}'
    )


def test_a_haystack_agent_is_named_by_its_component_and_a_pipeline_s_query_is_the_task():
    inputs = {"haystack.pipeline.input_data": dumps({"search": {"query": "lamps"}})}
    top = span("haystack.pipeline.run", None, inputs)
    keys = {"haystack.component.type": "Agent", "haystack.component.name": "desk"}
    component = span("haystack.component.run", top, keys)
    inner = span("haystack.agent.run", component, {"haystack.agent.max_steps": 9})
    run = only_run([top, component, inner, llm(inner)])
    assert (run.task, outline(run)) == ("lamps", ["agent desk desk", "  llm desk chat"])


def test_claude_code_tool_takes_the_error_of_its_execution():
    top = span("claude_code.interaction", None, {"user_prompt": "<REDACTED>"})
    usage = {"input_tokens": 900, "cache_read_tokens": 100, "output_tokens": 4}
    call = span("claude_code.llm_request", top, usage)
    bash = span("claude_code.tool", top, {"tool_name": "Bash", "full_command": "make"})
    wait = span("claude_code.tool.blocked_on_user", bash, {"decision": "accept"})
    ran = span("claude_code.tool.execution", bash, {"success": "false", "error": "exit 2"})
    edit = span("claude_code.tool", top, {"tool_name": "Edit", "file_path": "a.py"})
    run = only_run([top, call, bash, wait, ran, edit])
    _, call, bash, edit = run.steps
    assert (run.task, call.input_tokens) == (None, 1000)
    assert (bash.error, bash.error_message, bash.input) == (
        "raised",
        "exit 2",
        '{"command": "make"}',
    )
    # Only the path is recorded, so two edits of one file are not known to be the same call.
    assert bash.call_digest is not None
    assert edit.call_digest is None


def test_spring_ai_1_calls_everything_but_the_model_framework():
    def framework(kind, parent, keys):
        return span(
            kind, parent, {"gen_ai.operation.name": "framework", "spring.ai.kind": kind} | keys
        )

    top = framework("chat_client", None, {"spring.ai.chat.client.conversation.id": "s"})
    advisor = framework("advisor", top, {})
    query = {"db.operation.name": "query", "db.system": "pg", "db.vector.query.content": TASK}
    search = framework("vector_store", advisor, query)
    call = llm(advisor, attributes={"spring.ai.model.request.tool.names": '["track"]'})
    track = {
        "spring.ai.tool.definition.name": "track",
        "spring.ai.tool.definition.schema": dumps(SCHEMA),
        "spring.ai.tool.call.arguments": dumps(ARGUMENTS),
        "spring.ai.tool.call.result": dumps(RESULT),
    }
    run = only_run([top, advisor, search, call, framework("tool_call", advisor, track)])
    _, search, call, track = run.steps
    assert (run.conversation_id, search.kind, search.input) == ("s", "retrieval", TASK)
    assert (call.tools_offered, track.operator, track.output) == (("track",), "track", RESULT)
    assert track.definition("track").parameters == SCHEMA


@pytest.mark.parametrize("operation", ["text_completions", "chat.streaming_completions", "chat"])
def test_semantic_kernel_model_calls(operation):
    keys = {
        "gen_ai.operation.name": operation,
        "gen_ai.response.finish_reason": "FinishReason.LENGTH,FinishReason.STOP",
        "gen_ai.response.prompt_tokens": 30,
    }
    step = parse_span(span("m", None, keys, scope=Scope("semantic_kernel.utils"))).step
    assert (step.kind, step.finish_reason, step.input_tokens) == ("llm", "length", 30)


@pytest.mark.parametrize(("recorded", "total"), [(6, 9406), (9406, 9406), (None, None)])
def test_cached_tokens_are_added_only_where_the_count_left_them_out(recorded, total):
    keys = {
        "gen_ai.usage.input_tokens": recorded,
        "gen_ai.usage.cache_read.input_tokens": 9000,
        "gen_ai.usage.cache_creation.input_tokens": "400",
    }
    assert parse_span(llm(attributes=keys)).step.input_tokens == total


def test_plan_and_memory_operations_are_steps():
    top = agent("desk")
    plan = span("plan desk", top, {"gen_ai.operation.name": "plan"})
    call = llm(plan, TASK, "First, look.")
    query = {
        "gen_ai.memory.query.text": "7",
        "gen_ai.memory.records": '[{"id": "m", "content": "x"}]',
    }
    search = span("search_memory", top, {"gen_ai.operation.name": "search_memory"} | query)
    write = span("upsert_memory", top, {"gen_ai.operation.name": "upsert_memory"})
    run = only_run([top, plan, call, search, write])
    assert outline(run)[1:] == [
        "  workflow desk plan",
        "    llm desk chat",
        "  retrieval desk search_memory",
        "  tool desk upsert_memory",
    ]
    assert (run.steps[3].input, run.steps[3].output, run.steps[3].documents) == ("7", "x", ("m",))


def replying(*messages, **keys):
    return parse_span(llm(attributes={"gen_ai.output.messages": dumps(messages), **keys})).step


def test_a_hosted_tool_gives_results_and_no_call_to_wait_for():
    reply = message("assistant", "It is 21 degrees.")
    reply["parts"][:0] = [
        {"type": "server_tool_call", "name": "web_search", "server_tool_call": {"query": "Oslo"}},
        {"type": "server_tool_call_response", "server_tool_call_response": {"text": "21 C"}},
    ]
    step = replying(reply)
    assert (step.output, step.tool_calls) == ("It is 21 degrees.", ())
    assert "web_search" in step.tool_results
    assert "21 C" in step.tool_results


def test_the_first_candidate_is_the_reply_but_a_split_reply_is_joined():
    one, other = (message("assistant", text) | {"finish_reason": "stop"} for text in "ab")
    assert replying(one, other).output == "a"
    calls = [message("assistant", calls={name: {}}) | {"finish_reason": "stop"} for name in "xy"]
    assert len(replying(one, *calls).tool_calls) == 2
    assert len(replying(*calls, **{"gen_ai.request.choice.count": 2}).tool_calls) == 1


def test_an_mcp_call_counts_once_however_many_record_it():
    top, mcp = agent("desk"), {"mcp.method.name": "tools/call"}
    own = tool(top, "shop_track")
    client = tool(own, "track", ARGUMENTS, attributes=mcp)
    server = tool(client, "track", attributes=mcp, error="ValueError: down")
    _, track = only_run([top, own, client, server]).steps
    assert (track.operator, track.input, track.failed) == ("shop_track", dumps(ARGUMENTS), True)


def openinference(kind, name, parent=None, keys=()):
    return span(name, parent, {"openinference.span.kind": kind, **dict(keys)})


def test_an_evaluator_is_no_part_of_the_run_but_its_evaluation_is_the_outcome():
    top = openinference("AGENT", "desk")
    answer = llm(top, TASK, "Sent.")
    prefix = "trace.evaluations.0.evaluation."
    evaluator = openinference(
        "EVALUATOR", "judge", top, {prefix + "name": "x", prefix + "label": "fail"}
    )
    run = only_run([top, answer, evaluator, llm(evaluator, "Grade it.", "Bad.")])
    assert (len(run.steps), run.steps[0].output, run.success) == (2, "Sent.", False)


def test_an_evaluation_of_one_step_is_not_the_outcome():
    top = openinference("AGENT", "desk")
    keys = {"evaluations.0.evaluation.name": "x", "evaluations.0.evaluation.label": "incorrect"}
    assert only_run([top, openinference("RETRIEVER", "search", top, keys)]).outcome is None


def test_openinference_function_call_is_a_tool_call():
    reply = {
        "role": "assistant",
        "function_call_name": "track",
        "function_call_arguments_json": "{}",
    }
    keys = {f"llm.output_messages.0.message.{key}": value for key, value in reply.items()}
    step = parse_span(openinference("LLM", "call", None, keys)).step
    assert step.tool_calls == (ToolCall("track", "{}"),)


@pytest.mark.parametrize(
    "keys", [{"openinference.span.kind": "AGENT"}, {"langfuse.observation.type": "agent"}]
)
def test_langchain_runnables_and_parsers_are_not_agents(keys):
    top = span("AgentExecutor", None, keys)
    assign = span("RunnableAssign<agent_scratchpad>", top, keys)
    spans = [top, assign, llm(assign), span("ToolsAgentOutputParser", top, keys)]
    assert outline(only_run(spans)) == [
        "agent AgentExecutor AgentExecutor",
        "  llm AgentExecutor chat",
    ]


@pytest.mark.parametrize(
    "emit", [vercel, langfuse, mlflow, haystack, haystack_2, any_agent, monocle]
)
def test_no_value_makes_a_dialect_raise(emit):
    nested = [{"role": [], "type": {}, "content": [{"type": []}], "toolName": 1}, None, [[]]]
    keys = (
        "messages",
        "choices",
        "generations",
        "replies",
        "output",
        "documents",
        "args",
        "kwargs",
    )
    values = [None, 3, "", '"', "[" * 99, b"x", [], dumps(nested), dumps(nested[:1])]
    values += [dumps({key: each}) for key in keys for each in (nested, nested[1:], [[]], 3)]
    for each in emit():
        for holder in (each.attributes, *(event.attributes for event in each.events)):
            for key, original in list(holder.items()):
                for holder[key] in values:
                    assert "raised" not in (parse_span(each).warning or ""), (key, holder[key])
                holder[key] = original
