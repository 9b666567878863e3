import pytest

from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.scoring.parsed_run import parse_run
from otel_attribution.scoring.signals import SIGNALS
from otel_attribution.scoring.text.words import split_words
from tests.support.runs import TASK, Raises, evidence, reply, run_of
from tests.support.spans import agent, llm, only_run, tool

DOWN = Raises("ConnectionError: carrier is down")
LOOKUP = ("get_order", {"id": "A-1042"}, '{"parcel": 77120}')
TRACEBACK = "Traceback (most recent call last):\nNameError: name 'x' is not defined"
BROKEN = ("get_order", {"id": "A-1042"}, DOWN)
LONG_REPLY = "I am going to look at the order and then tell you about it."
OFFERED = {"gen_ai.tool.definitions": '[{"name": "get_order"}]'}
SCHEMA = {"gen_ai.tool.definitions": '[{"name": "get_order", "parameters": {"required": ["id"]}}]'}

# For each signal: a run that shows it, and the step that it must point at.
SHOWN = {
    "crash": (run_of(BROKEN, error=str(DOWN)), 2),
    "error": (run_of(BROKEN, LOOKUP, "Parcel 77120."), 2),
    "unresolved_error": (run_of(BROKEN, "Sorry, I cannot tell."), 2),
    "swallowed_error": (run_of(BROKEN, "It is on its way."), 2),
    "failing_request": (run_of(("get_order", {"id": "A-1042"}, "Error: not found"), "Sorry."), 1),
    "malformed_request": (
        run_of(("get_order", {"id": "A-1042"}, "Error: invalid id"), "Sorry."),
        1,
    ),
    "failing_code": (run_of(("python", {"code": "print(x)"}, TRACEBACK), "Sorry."), 1),
    "empty_result": (run_of(("search_orders", {"id": "A-1042"}, "[]"), "None."), 2),
    "blind_write": (run_of(BROKEN, ("send_refund", {"id": "A-1042"}, "ok"), "Done."), 4),
    "repeat": (run_of(LOOKUP, LOOKUP, "Parcel 77120."), 4),
    "streak": (run_of(*[lambda top: tool(top, "get_order")] * 3), 3),
    "restatement": (run_of(LONG_REPLY, LONG_REPLY), 2),
    "invented_argument": (run_of(("get_order", {"id": "A-9977"}, "{...}"), "Fine."), 1),
    "improvised_argument": (run_of(("get_order", {"city": "Oslo"}, "{...}"), "Fine."), 1),
    "unsupported_claim": (run_of(LOOKUP, "It is parcel 55555."), 3),
    "unoffered_tool": (run_of(lambda top: llm(top, calls={"nope": {}}, attributes=OFFERED)), 1),
    "hedging": (run_of("I assume that it has shipped."), 1),
    "giving_up": (run_of("Unfortunately I am unable to help."), 1),
    "admitted_failure": (run_of("I could not find your order."), 1),
    "objection": (run_of("It is blue.", lambda top: llm(top, "That is wrong.", "Red.")), 1),
    "cut_off": (
        run_of(
            lambda top: llm(
                top, reply="It", attributes={"gen_ai.response.finish_reasons": ["length"]}
            )
        ),
        1,
    ),
    "no_answer": (run_of(LOOKUP), 1),
    "unfinished_work": (run_of(("get_order", {}, "Error: try later")), 2),
    "empty_reply": (run_of(LOOKUP, ""), 3),
    "step_limit": (run_of(LOOKUP, answer="Agent stopped due to max iterations."), 0),
    "error_as_answer": (run_of(BROKEN, answer=DOWN), 2),
    "call_as_text": (run_of('{"name": "get_order", "arguments": {"id": "A-1042"}}'), 1),
    "invented_observation": (run_of("Action: track\nAction Input: {}\nObservation: Oslo"), 1),
    "unperformed_action": (run_of("I have cancelled your order.", task="Cancel it."), 1),
    "failed_write": (run_of(("cancel_order", {}, DOWN), "I have cancelled your order."), 2),
    "answer_from_nothing": (run_of(BROKEN, "It is parcel 55555."), 2),
    "duplicate_write": (run_of(*[("send_refund", {"id": "A-1042"}, "ok")] * 2, "Done."), 4),
    "reply_loop": (
        run_of(*[reply("Thanks!", "Bye!"), reply("Bye!", "Thanks!")] * 3, reply("Thanks!", "Bye!")),
        7,
    ),
    "invalid_arguments": (
        run_of(lambda top: llm(top, calls={"get_order": {}}, attributes=SCHEMA)),
        1,
    ),
    "placeholder_argument": (run_of(("send_mail", {"to": "<customer_email>"}, "ok"), "Sent."), 1),
}


@pytest.mark.parametrize("signal", SIGNALS)
def test_each_signal_finds_its_step_with_a_category_and_a_reason(signal):
    run, step = SHOWN[signal]
    (piece,) = evidence(signal, run)
    assert piece.step == step
    assert 0 < piece.value <= 1
    assert (piece.category or SIGNALS[signal].category) in load_taxonomy().categories
    assert not {"1042", "9977", "55555", "oslo", "carrier"} & set(split_words(piece.reason))


@pytest.mark.parametrize("signal", SIGNALS)
def test_a_healthy_run_gives_no_signal(signal):
    run = run_of(LOOKUP, ("get_parcel", {"id": 77120}, "1,200.50 g"), "77120 weighs 1200.5 g.")
    assert evidence(signal, run) == []


@pytest.mark.parametrize("signal", SIGNALS)
def test_a_run_without_content_gives_no_signal(signal):
    top = agent("support")
    names = ["get_order", "get_order", "get_parcel", "send_mail"]
    spans = [top, *(span for name in names for span in (llm(top), tool(top, name)))]
    assert evidence(signal, only_run([*spans, llm(top)])) == []


@pytest.mark.parametrize(
    ("error", "category"),
    [
        ("KeyError: 'A-401'", "Resource Not Found"),
        ("LookupError: order 429 not found", "Resource Not Found"),
        ("HTTPError: 429", "Rate Limiting"),
        ("ValueError: order 429 is already shipped", "Tool Selection Errors"),
        ("ValueError: the amount must be under 500", "Tool Selection Errors"),
        ("ToolError: the price is 322, but you paid 500", "Tool Selection Errors"),
        ("ToolError: the server returned 500", "Service Errors"),
        ("ValueError: the down payment is too low", "Tool Selection Errors"),
        ("ToolError: the shop is down for repairs", "Service Errors"),
        ("FileNotFoundError: /data/quota.csv", "Resource Not Found"),
        ("KeyError: 'timeout'", "Resource Not Found"),
        ("AttributeError: 'Pool' object has no attribute 'connection'", "Tool Definition Issues"),
        ("ValueError: part X-404 is bent", "Tool Selection Errors"),
        ("ValueError: No closing quotation", "Formatting Errors"),
        ("ToolError: a delivered order cannot be cancelled", "Tool Selection Errors"),
        ("ZeroDivisionError: division by zero", "Tool Definition Issues"),
        ("ValidationError: 1 validation error for share\npermission", "Formatting Errors"),
        ("TypeError: get() got an unexpected keyword argument 'timeout'", "Formatting Errors"),
        ("APIError: You exceeded your current quota", "Rate Limiting"),
        ("ToolError: that seat is unavailable", "Tool Selection Errors"),
        ("ToolError: the service is unavailable", "Service Errors"),
    ],
)
def test_an_error_gets_the_category_of_its_cause(error, category):
    (piece,) = evidence("error", run_of(("get_order", {}, Raises(error))))
    assert (piece.category or SIGNALS["error"].category) == category


def test_a_loop_is_counted_in_words():
    *_, last = evidence("repeat", run_of(*[LOOKUP] * 4, "Done."))
    assert (last.value, last.reason) == (1, "4th identical call to get_order")


def test_calls_asked_for_together_are_no_streak():
    run = run_of(llm, *[lambda top: tool(top, "get_order")] * 6, llm)
    assert evidence("streak", run) == []


def test_polling_with_changing_results_is_no_loop():
    polls = [("get_job", {"id": 1}, f"{percent}%") for percent in range(0, 101, 20)]
    assert evidence("repeat", run_of(*polls, "Done.")) == []


@pytest.mark.parametrize(
    ("look", "change"), [(LOOKUP, "update_order"), (("bash", {"run": "lint"}, "ok"), "bash")]
)
def test_looking_again_after_a_change_is_progress(look, change):
    moves = [move for n in range(4) for move in (look, (change, {"n": n}, "ok"))]
    assert evidence("repeat", run_of(*moves, "Done.")) == []


@pytest.mark.parametrize(
    "moves",
    [
        [BROKEN, LOOKUP, "Parcel 77120."],
        [BROKEN, "Sorry, the carrier is unavailable."],
        [("get_order", {"id": "A-1042"}, Raises("KeyError: no such order")), "There is none."],
    ],
)
def test_an_error_that_was_retried_admitted_or_an_answer_is_not_swallowed(moves):
    assert evidence("swallowed_error", run_of(*moves)) == []


def test_a_value_is_not_called_invented_if_earlier_text_was_clipped():
    listing = ("list_orders", {}, "x " * 3000 + "B-5150 " + "y " * 3000)
    run = run_of(listing, ("get_order", {"id": "B-5150"}, "ok"), "Done.")
    assert evidence("invented_argument", run) == []


def test_a_value_points_back_to_the_step_where_it_first_appeared():
    parsed = parse_run(run_of(LOOKUP, "Looking.", ("get_parcel", {"id": 77120}, "ok"), "77120."))
    assert [sorted(parsed.sources(index)) for index in range(7)] == [[], [], [], [], [2], [2], [2]]


def test_an_answer_given_as_a_tool_call_is_an_answer():
    def final(text):
        return run_of(BROKEN, ("final_answer", {"answer": text}, text), answer=text)

    assert evidence("no_answer", final("It is on its way.")) == []
    assert evidence("improvised_argument", final("It is on its way.")) == []
    assert len(evidence("swallowed_error", final("It is on its way."))) == 1
    assert evidence("swallowed_error", final("Sorry, I cannot tell.")) == []


def test_a_brief_to_an_unlisted_agent_is_no_evidence():
    top = agent("support", task=TASK)
    ask = llm(top, calls={"courier": {"task": "Look it up."}}, attributes=OFFERED)
    courier = agent("courier", top)
    run = only_run([top, ask, courier, llm(courier, reply="Shipped."), llm(top, reply="Shipped.")])
    assert evidence("unoffered_tool", run) == evidence("improvised_argument", run) == []
