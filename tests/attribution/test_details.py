"""What a summary adds from the rest of the run."""

import pytest

from otel_attribution.analysis import Analyzer
from tests.support.spans import agent, llm, tool, trace_of

NOTICE = "<This content is hidden by the policy of your workspace>"


@pytest.fixture(scope="module")
def cause_of():
    analyzer = Analyzer()

    def cause(*moves):
        spans = [top := agent("support", task="Where is order 7001?")]
        for move in moves:
            if isinstance(move, str):
                spans.append(llm(top, reply=move))
            else:
                name, arguments, result = move
                spans += [llm(top, calls={name: arguments}), tool(top, name, arguments, **result)]
        return analyzer.analyze([trace_of(spans)])[0].report.root_cause

    return cause


def get(name="get_order", **result):
    return name, {"id": 7001}, result


def test_a_loop_gives_its_total_and_what_came_next(cause_of):
    loop = [get(result="in Oslo")] * 6
    summary = cause_of(*loop, get("get_user", result="Jo"), "It is in Oslo.").summary
    assert "the same result 6 times in all; the run then went on and answered" in summary
    assert "waste" not in cause_of(*loop, "It is in Oslo.").summary


def test_a_refusal_at_the_end_is_not_said_to_have_ended_the_run(cause_of):
    refused = cause_of(get("cancel_order", error="a delivered order cannot be cancelled"))
    raised = cause_of(get("cancel_order", error="ConnectionError: reset"))
    assert refused.summary.endswith("the run stopped there with no reply")
    assert raised.summary.endswith("which ended the run")
    assert refused.confidence < raised.confidence


def test_a_loop_of_errors_takes_their_category_and_advice(cause_of):
    cause = cause_of(*[get(error="401 Unauthorized")] * 5, "Sorry, I could not look it up.")
    assert "the same error 5 times in all" in cause.summary
    assert (cause.signal, cause.category) == ("repeat", "Authentication Errors")
    assert "credentials" in cause.advice


def test_one_text_from_several_tools_may_be_withheld_results(cause_of):
    cause = cause_of(get("get_user", result=NOTICE), *[get(result=NOTICE)] * 4, "Done.")
    assert "get_user returned that text too" in cause.summary
    assert "hidden" not in cause.summary


@pytest.mark.parametrize(("query", "is_open"), [("count(orders", True), ("count(orders)", False)])
def test_unclosed_arguments_are_named(cause_of, query, is_open):
    call = "run_query", {"query": query}, {"error": "the query was not accepted"}
    assert ("as if cut off" in cause_of(*[call] * 4, "Sorry, it failed.").summary) is is_open


def test_an_empty_reply_mentions_an_earlier_error(cause_of):
    summary = cause_of(get(error="TypeError: bad index"), get("get_user", result="Jo"), " ").summary
    assert "earlier, get_order raised TypeError" in summary


def test_an_empty_reply_mentions_earlier_calls_written_as_text(cause_of):
    written = '{"name": "get_order", "arguments": {"id": 7001}}'
    assert "earlier, 2 replies held a tool call" in cause_of(written, written, " ").summary


def test_the_first_made_up_value_is_blamed(cause_of):
    first = "get_order", {"order_id": "latest_order_id"}, {"result": "No such order."}
    second = "send_email", {"to": "<customer_email>"}, {"result": "ok"}
    assert cause_of(first, second, "That is all.").summary.startswith("passed get_order a place")


def test_a_write_that_the_agent_saw_refused_is_no_duplicate(cause_of):
    call = "create_task", {"name": "order 7001"}, {"result": "Board first, please."}
    assert cause_of(call, call, "That is all.").signal == "duplicate_write"
    assert cause_of(call, call, "Sorry, I was unable to create the task.") is None
