"""Final replies that are no answer, and endings that are normal."""

import pytest

from otel_attribution.schemas.span import Status
from tests.support.runs import Raises, alarms, evidence, reply, run_of
from tests.support.spans import agent, llm, only_run, span, tool

LOOKUP = ("get_order", {"id": "A-1042"}, "shipped")
TOOLS = ["get_order"]


@pytest.mark.parametrize("text", ["It is on", None])
@pytest.mark.parametrize("finish", ["length", "MAX_TOKENS", "content_filter", "SAFETY", "error"])
def test_a_final_reply_that_stopped_early_is_flagged_with_or_without_content(finish, text):
    assert alarms(run_of(LOOKUP, reply(text, finish=finish))) == {"cut_off": 3}


def test_a_cut_reply_that_the_user_never_got_is_not_flagged():
    assert alarms(run_of(reply("It is on", finish="length"), "its way.")) == {}
    title = reply("Order status and", finish="length")
    assert alarms(run_of("It has shipped.", title, answer="It has shipped.")) == {}
    assert alarms(run_of(reply("yes", finish="length", tokens=(90, 1)))) == {}


@pytest.mark.parametrize("last", ["", " \n", reply(None, finish="stop", tokens=(90, 0))])
def test_an_empty_final_reply_is_flagged(last):
    assert alarms(run_of(LOOKUP, last)) == {"empty_reply": 3}


def test_an_empty_reply_that_is_retried_or_follows_the_answer_is_not_flagged():
    assert alarms(run_of("", "It has shipped.")) == {}
    assert alarms(run_of(("final_answer", {"text": "Shipped."}, "ok"), "")) == {}
    assert alarms(run_of("", end_ns=None)) == {}


@pytest.mark.parametrize(
    "notice",
    [
        "Agent stopped due to iteration limit or time limit.",
        "Sorry, need more steps to process this request.",
        "Reached max steps.",
        "I'm sorry, something went wrong on my side: Recursion limit of 50 reached without hitting"
        " a stop condition. You can increase the limit by setting the `recursion_limit` config key."
        "\nFor troubleshooting, visit: https://example.com/docs/errors/GRAPH_RECURSION_LIMIT",
        "Maximum number of turns exceeded",
        "Model call limits exceeded: run limit (5/5)",
        "I've reached the maximum number of iterations without finding an answer.",
        "Maximale Anzahl an Schritten erreicht.",
    ],
)
def test_a_step_limit_notice_is_flagged(notice):
    assert alarms(run_of(LOOKUP, answer=notice)) == {"step_limit": 0}
    assert alarms(run_of(LOOKUP, notice)) == {"step_limit": 3}


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'status'",
        "Error code: 429 - rate_limit_exceeded",
        '{"error": {"message": "Overloaded"}}',
        'Traceback (most recent call last):\n  File "a.py", line 1\nValueError: bad',
        "java.lang.NullPointerException: null\n    at shop.Orders.find(Orders.java:41)",
    ],
)
def test_a_raw_error_as_the_answer_is_flagged(text):
    assert alarms(run_of(LOOKUP, text)) == {"error_as_answer": 3}


@pytest.mark.parametrize(
    "text",
    [
        "You have reached your daily withdrawal limit.",
        "The maximum is ten steps for each recipe.",
        "A KeyError means that the key is missing.",
        '{"name": "Ada", "city": "Oslo"}',
        'Call it like this: `get_order(id="1")`, and then read the status.',
        "Models write `<tool_call>` before a call.",
        "Observation: the parcel is late.",
    ],
)
def test_talk_of_limits_errors_and_calls_is_an_answer(text):
    assert alarms(run_of(LOOKUP, reply(text, tools=TOOLS))) == {}


def test_an_explanation_of_a_step_limit_is_an_answer():
    answer = "Your agent stopped because it reached the maximum number of iterations."
    assert alarms(run_of(answer, task="Why does my agent stop?")) == {}


def test_an_error_that_was_read_from_a_log_is_an_answer():
    log = ("read_log", {}, "12:00:01 started\n12:00:02 KeyError: 'status'")
    assert alarms(run_of(log, "KeyError: 'status'")) == {}


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "get_order", "parameters": {"id": "A-1042"}}',
        'Let me look.\n```json\n{"tool": "get_order", "args": {"id": "A-1042"}}\n```',
        '<tool_call>\n{"name": "get_order", "arguments": {}}\n</tool_call>',
        '<function=get_order>{"id": "A-1042"}</function>',
        '<invoke name="get_order"><parameter name="id">A-1042</parameter></invoke>',
        '[TOOL_CALLS]get_order{"id": "A-1042"}',
        '```tool_code\nprint(default_api.get_order(id="A-1042"))\n```',
        '[get_order(id="A-1042")]',
        'I will check.\nfunctions.get_order({"id": "A-1042"})',
        "<get_order>\n<id>A-1042</id>\n</get_order>",
        'Thought: look it up.\nAction: get_order\nAction Input: {"id": "A-1042"}',
    ],
)
def test_a_call_written_as_text_is_flagged(text):
    assert alarms(run_of(reply(text, tools=TOOLS))) == {"call_as_text": 1}
    ran = lambda top: tool(top, "get_order", {"id": "A-1042"}, "shipped")  # noqa: E731
    assert alarms(run_of(reply(text, tools=TOOLS), ran, "It has shipped.")) == {}


def test_a_final_answer_in_the_format_of_a_call_is_an_answer():
    text = '{"action": "Final Answer", "action_input": "It has shipped."}'
    assert alarms(run_of(text)) == {}


@pytest.mark.parametrize(
    "text",
    [
        "Action: get_order\nAction Input: A-1042\nObservation: shipped\nFinal Answer: Shipped.",
        '<tool_call>{"name": "get_order"}</tool_call>\n<tool_response>ok</tool_response>',
    ],
)
def test_an_observation_that_the_model_wrote_is_flagged(text):
    assert alarms(run_of(text)) == {"invented_observation": 1}
    assert alarms(run_of(LOOKUP, text)) == {}


@pytest.mark.parametrize("name", ["submit", "final_answer", "transfer_to_human"])
def test_a_run_may_end_on_a_submit_or_transfer_call(name):
    run = run_of(LOOKUP, (name, {}, "ok"))
    assert (alarms(run), evidence("no_answer", run)) == ({}, [])


CANCELLATIONS = [
    "asyncio.exceptions.CancelledError: ",
    "AbortError: This operation was aborted",
    "APIUserAbortError: Request was aborted.",
    "java.util.concurrent.CancellationException: ",
    "System.OperationCanceledException: The operation was canceled.",
    "*errors.errorString: context canceled",
]


@pytest.mark.parametrize("error", CANCELLATIONS)
def test_a_cancelled_run_is_counted_and_not_flagged(error):
    request = span("POST /chat", status=Status.ERROR)
    top = agent("support", request, task="Write.", error=error)
    run = only_run([request, top, llm(top, error=error)])
    assert (run.cancelled, alarms(run)) == (True, {})


@pytest.mark.parametrize("error", CANCELLATIONS)
def test_a_cancellation_beneath_a_timeout_is_counted_and_blamed(error):
    request = span("POST /chat", error="TimeoutError: ")
    top = agent("support", request, task="Write.", error=error)
    run = only_run([request, top, llm(top, error=error)])
    assert (run.cancelled, alarms(run)) == (True, {"crash": 1})
    assert evidence("crash", run)[0].category == "Timeout Issues"


@pytest.mark.parametrize(
    "error",
    [
        "langgraph.errors.GraphInterrupt: approve?",
        "ToolInterruptError: ",
        "io.agentscope.core.tool.ToolSuspendException: over the limit",
        "ToolApprovalRequiredException: refund",
        "*fmt.wrapError: interrupt happened, info: refund",
        "InputGuardrailTripwireTriggered: Guardrail InputGuardrail triggered tripwire",
    ],
)
def test_a_pause_or_a_refused_request_is_not_flagged(error):
    run = run_of(("refund", {"id": 1}, Raises(error)), error=error)
    assert (run.cancelled, alarms(run), evidence("no_answer", run)) == (False, {}, [])


def test_a_pause_that_is_returned_as_an_error_is_no_failure():
    result = '{"error": "This tool call requires confirmation, please approve or reject."}'
    assert not run_of(("refund", {"id": 1}, result)).steps[2].failed


@pytest.mark.parametrize(
    "error",
    [
        "OrderCancelledError: order 7 is cancelled",
        "AccountSuspendedError: 7",
        "ConnectionAbortedError: [Errno 103]",
        "TaskCanceledException: The request was canceled due to the configured HttpClient.Timeout",
        "*url.Error: context deadline exceeded",
    ],
)
def test_errors_that_only_sound_like_interruptions_are_failures(error):
    assert alarms(run_of(("refund", {"id": 1}, Raises(error)), error=error)) == {"crash": 2}


def test_only_a_call_that_later_succeeded_is_shown_as_recovered():
    broken = ("get_order", {"id": "A-1042"}, Raises("TimeoutError: slow"))
    assert run_of(broken, LOOKUP, "Shipped.").steps[2].resolved
    assert not run_of(broken, "Sorry.").steps[2].resolved


def test_a_run_that_ends_while_its_calls_fail_is_flagged():
    queries = [("sql", {"q": q}, f"Error: syntax error near {q}") for q in "abc"]
    assert alarms(run_of(*queries, "There are many.")) == {"unfinished_work": 2}
    assert alarms(run_of(queries[0], ("submit", {}, None))) == {"unfinished_work": 2}
    assert alarms(run_of(*queries, "Sorry, I could not run the query.")) == {}
    assert alarms(run_of(*queries, ("transfer_to_human", {}, "ok"))) == {}


@pytest.mark.parametrize(("last", "expected"), [("search", {"unfinished_work": 7}), ("refund", {})])
def test_a_call_that_never_ran_is_a_limit_only_if_its_tool_needs_no_approval(last, expected):
    searches = [("search", {"q": q}, f"about {q}") for q in "abc"]
    assert alarms(run_of(*searches, lambda top: llm(top, calls={last: {"q": "d"}}))) == expected


def test_errors_that_were_read_from_several_logs_are_findings():
    logs = [("tail_log", {"of": name}, f"Error: {name} lost its connection") for name in "abc"]
    assert alarms(run_of(*logs, "Add a second replica.")) == {}
    same = [("tail_log", {"of": name}, "Error: the log store is locked") for name in "abc"]
    assert alarms(run_of(*same, "Add a second replica.")) == {"unfinished_work": 2}


@pytest.mark.parametrize(
    ("text", "is_empty"),
    [("\u200b", True), ("<think>Hm.</think>\n", True), ("<think>Hm.</think> Yes.", False)],
)
def test_a_reply_of_thoughts_alone_is_empty(text, is_empty):
    assert alarms(run_of(text)) == ({"empty_reply": 1} if is_empty else {})


@pytest.mark.parametrize(
    ("task", "text"),
    [("What is HTTP 429?", "429 Too Many Requests"), ("Show an error body.", '{"error": "no"}')],
)
def test_an_error_that_the_task_asks_for_is_an_answer(task, text):
    assert alarms(run_of(text, task=task)) == {}
    assert alarms(run_of(text)) == {"error_as_answer": 1}
