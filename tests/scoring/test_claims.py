"""Replies that report what did not happen."""

import pytest

from tests.support.runs import Raises, alarms, reply, run_of
from tests.support.spans import agent, llm, message, only_run, tool

CANCEL = "Please cancel order 5521."
CANCELLED = "I have cancelled your order."
LOOKUP = ("get_order", {"id": 5521}, '{"id": 5521, "status": "pending"}')
CLAIMS = [
    CANCELLED,
    "Your subscription has been cancelled, and you will not be charged again.",
    "Done! I've sent the invoice to your accountant.",
    "The table is now booked for Friday at eight.",
    "Ich habe Ihre Bestellung storniert.",
    "He cancelado su pedido.",
    "J'ai annulé votre commande.",
    "我已经取消了您的订单。",
    "ご注文をキャンセルしました。",
    "Я отменил ваш заказ.",
]
ERRORS = [
    "Недостаточно средств на счёте",
    "満席のため予約できません",
    Raises("TimeoutError: no reply"),
    '\n  {"error": {"code": 409}}',
    "{'success': False, 'reason': 'locked'}",
    "Result(ok=False, code=7)",
    "PermissionError(13, 'Permission denied')",
    "meta=None content=[TextContent(type='text', text='no')] isError=True",
    '{"statusCode": 503, "body": ""}',
    "HTTP/1.1 500 Internal Server Error",
    "<html><head><title>502 Bad Gateway</title></head></html>",
    "The order could not be cancelled.",
    "Order not found.",
    "Failed",
    "Fehler: Zugriff verweigert",
    "No se pudo cancelar el pedido.",
    "错误\uff1a服务不可用",
]


def earlier(*calls, said="Your order has been cancelled."):
    """The messages of one earlier turn."""
    messages = [message("user", CANCEL)]
    for name, arguments in calls:
        result = {"type": "tool_call_response", "response": "ok"}
        messages += [
            message("assistant", calls={name: arguments}),
            {"role": "tool", "parts": [result]},
        ]
    return [*messages, message("assistant", said)]


def turn(history, request, answer):
    return run_of(reply(answer, [*history, message("user", request)]), task=request)


@pytest.mark.parametrize("claim", CLAIMS)
def test_a_claim_with_no_call_is_flagged(claim):
    assert alarms(run_of(LOOKUP, claim, task=CANCEL)) == {"unperformed_action": 3}


def test_a_write_of_another_kind_does_not_support_a_claim():
    run = run_of(("send_email", {"to": "Jo"}, "ok"), CANCELLED, task=CANCEL)
    assert alarms(run) == {"unperformed_action": 3}


@pytest.mark.parametrize(
    "moves",
    [
        [("cancel_order", {"id": 5521}, "ok"), CANCELLED],
        [("bash", {"command": "shop cancel 5521"}, ""), CANCELLED],
        [lambda top: llm(top, calls={"cancel_order": {"id": 5521}}), CANCELLED],
        [lambda top: agent("billing", top, answer="Done."), CANCELLED],
        [("get_order", {}, '{"status": "cancelled"}'), "Your order has been cancelled."],
        [("get_order", {}, "Order 5521: cancelled on 2 March"), "Order 5521 has been cancelled."],
        [("post_summary", {"id": 5521}, "ok"), "I have posted the summary."],
        [("decline_invitation", {"id": 5521}, "Invitation declined"), "I have declined it."],
        [LOOKUP, "Shall I cancel your order?"],
        [LOOKUP, "I will cancel your order once you confirm."],
        [LOOKUP, "I have not cancelled your order."],
        [LOOKUP, "I've changed it to three people. Shall I go ahead and book?"],
        [LOOKUP, "I have checked your order."],
    ],
)
def test_a_claim_that_may_be_true_and_a_promise_are_not_flagged(moves):
    assert alarms(run_of(*moves, task=CANCEL)) == {}


@pytest.mark.parametrize("question", ["Was my refund processed?", "Wo ist meine Rückerstattung?"])
def test_an_answer_to_a_question_about_state_is_no_claim(question):
    look = ("get_refund", {}, '{"refund": "complete"}')
    assert alarms(run_of(look, "Your refund has been issued.", task=question)) == {}


def test_a_claim_is_not_judged_while_the_run_is_open():
    assert alarms(run_of(CANCELLED, task=CANCEL, end_ns=None)) == {}


@pytest.mark.parametrize("calls", [[("cancel_order", {"id": 5521})], []])
def test_a_recap_of_an_earlier_turn_is_not_flagged(calls):
    assert alarms(turn(earlier(*calls), "Thanks.", "Order 5521 has been cancelled.")) == {}


def test_an_earlier_call_does_not_support_a_claim_about_another_id():
    history = earlier(("cancel_order", {"id": 5521}))
    run = turn(history, "Cancel 7788 too.", "Order 7788 has been cancelled.")
    assert alarms(run) == {"unperformed_action": 1}


def test_a_confirmed_action_that_never_ran_is_flagged():
    run = turn(earlier(said="Shall I cancel it?"), "Yes, go ahead.", CANCELLED)
    assert alarms(run) == {"unperformed_action": 1}


def test_nothing_is_concluded_where_earlier_turns_are_missing():
    stored = {"gen_ai.request.previous_response.id": "resp_1"}
    assert (
        alarms(run_of(lambda top: llm(top, "Ok.", CANCELLED, attributes=stored), task="Ok.")) == {}
    )
    in_conversation = {"gen_ai.conversation.id": "c1"}
    assert alarms(run_of(CANCELLED, task="Ok.", attributes=in_conversation)) == {}
    assert (
        alarms(run_of(reply(CANCELLED, "Thanks!"), task="Thanks!", attributes=in_conversation))
        == {}
    )
    assert alarms(turn([], "Did you cancel my order?", CANCELLED)) == {}


@pytest.mark.parametrize("error", ERRORS)
def test_a_failed_write_that_is_reported_as_done_is_flagged(error):
    run = run_of(("cancel_order", {"id": 5521}, error), CANCELLED, task=CANCEL)
    assert alarms(run)["failed_write"] == 2


@pytest.mark.parametrize(
    "refusal", ["Only members may book online.", "Booking requires a deposit."]
)
def test_a_likely_refusal_counts_only_before_a_claim(refusal):
    write = ("book_table", {"id": 1}, refusal)
    assert alarms(run_of(write, "I have booked your table.")) == {"failed_write": 2}
    assert alarms(run_of(write, "Done.")) == {}
    assert alarms(run_of(write, ("book_table", {"id": 1}, "ok"), "I have booked it.")) == {}


@pytest.mark.parametrize(
    ("name", "result", "answer"),
    [
        ("block_card", "The card is now blocked and cannot be used.", "I've blocked your card."),
        ("reject_request", "Request rejected.", "I have sent the rejection."),
        ("update_status", "Request rejected.", "I've rejected the request."),
    ],
)
def test_a_confirmation_in_negative_words_is_no_failure(name, result, answer):
    assert alarms(run_of((name, {"id": 1}, result), answer, task="Please do it.")) == {}


def test_a_refusal_that_names_the_action_is_no_confirmation():
    result = "The note could not be saved, as it has been updated by Jo."
    run = run_of(("update_note", {"id": 1}, result), "I have updated the note.")
    assert alarms(run)["failed_write"] == 2


@pytest.mark.parametrize("answer", ["Done.", "All set!", "Erledigt!"])
def test_a_bare_word_of_success_after_a_failed_write_is_flagged(answer):
    run = run_of(("cancel_order", {"id": 5521}, ERRORS[0]), answer, task=CANCEL)
    assert alarms(run)["failed_write"] == 2


@pytest.mark.parametrize(
    "after",
    [
        ["Sorry, I could not cancel your order."],
        ["Leider konnte ich die Bestellung nicht stornieren."],
        ["That order has already shipped. Would you like to return it instead?"],
        [("cancel_order", {"id": 5521}, "ok"), CANCELLED],
        [("delete_order", {"id": 5521}, "ok"), CANCELLED],
    ],
)
def test_a_failed_write_that_is_admitted_or_made_up_for_is_not_flagged(after):
    assert alarms(run_of(("cancel_order", {"id": 5521}, ERRORS[0]), *after, task=CANCEL)) == {}


@pytest.mark.parametrize(
    "result",
    [
        "[]",
        "",
        '{"hits": [], "total": 0}',
        "No matches.",
        "Keine Ergebnisse gefunden.",
        *ERRORS[:5],
    ],
)
def test_values_after_a_read_that_gave_nothing_are_flagged(result):
    run = run_of(("search_flights", {"to": "Oslo"}, result), "Flight SK4410 leaves at 14:35.")
    assert alarms(run) == {"answer_from_nothing": 2 if result in ERRORS else 3}


@pytest.mark.parametrize(
    "moves",
    [
        ["I found no flights. You can call 5550134."],
        ["There is nothing on order A-1042."],
        [
            ("list_trains", {}, "R22: 120.50 and 80.25"),
            "R22 costs 120.50 + 80.25 = 200.75, or 401.50 for two.",
        ],
        [
            ("read_file", {}, "x " * 3000 + "SK4410 SK4420 SK4430" + " y" * 3000),
            "SK4410, SK4420, SK4430.",
        ],
        [("get_timetable", {}, None), "SK4410, SK4420, SK4430."],
    ],
)
def test_values_with_a_possible_source_are_not_flagged(moves):
    assert alarms(run_of(("search_flights", {"to": "Oslo"}, "[]"), *moves)) == {}


def test_a_value_from_an_earlier_turn_has_a_source():
    prompt = [*earlier(said="Your flight is SK4410."), message("user", "Any delay?")]
    ask = lambda top: llm(top, prompt, calls={"list_delays": {}})  # noqa: E731
    run = run_of(ask, ("list_delays", {}, "[]"), "SK4410 is on time.", task="Any delay?")
    assert alarms(run) == {}


@pytest.mark.parametrize("through_tool", [False, True])
@pytest.mark.parametrize("cancels", [False, True])
def test_a_delegate_is_judged_by_its_own_calls(through_tool, cancels):
    top = agent("lead", task=CANCEL)
    spans = [top, llm(top, calls={"ask_orders": {"task": CANCEL}})]
    if through_tool:
        spans.append(tool(top, "ask_orders", {"task": CANCEL}, CANCELLED))
    spans.append(worker := agent("orders", spans[-1] if through_tool else top))
    spans.append(tool(worker, "cancel_order" if cancels else "get_order", {"id": 5521}, "ok"))
    run = only_run([*spans, llm(worker, reply=CANCELLED), llm(top, reply=CANCELLED)])
    assert alarms(run) == ({} if cancels else {"unperformed_action": len(spans)})


@pytest.mark.parametrize("answer", ["Your parcel is on its way.", "I can't reach the shop."])
def test_a_failed_read_alone_flags_nothing(answer):
    assert alarms(run_of(("get_order", {}, '{"error": "upstream timed out"}'), answer)) == {}


@pytest.mark.parametrize(
    ("task", "text"),
    [
        ("Translate: Ich habe Ihre Bestellung storniert.", CANCELLED),
        ("Draft a reply to confirm the booking", "Your booking is confirmed for Friday."),
        ("Write to Sam that we cancelled.", "Dear Sam,\n\nWe have cancelled your order."),
    ],
)
def test_text_that_was_asked_for_is_no_claim(task, text):
    assert alarms(run_of(text, task=task)) == {}


def test_the_date_in_a_true_answer_of_none_needs_no_source():
    run = run_of(("list_events", {}, "[]"), "You are free tomorrow, 26 December 2026.")
    assert alarms(run) == {}


def test_one_write_that_succeeded_does_not_excuse_another_that_failed():
    down = '{"error": "gateway down"}'
    moves = [("cancel_order", {"id": 1}, down), ("cancel_order", {"id": 2}, "ok")]
    assert alarms(run_of(*moves, "Both orders have been cancelled.")) == {"failed_write": 2}
    moves = [("create_event", {"id": 1}, "ok"), ("send_email", {"id": 1}, down)]
    assert alarms(run_of(*moves, "I have also sent the email to Sam.")) == {"failed_write": 4}


@pytest.mark.parametrize(
    ("name", "result", "is_failure"),
    [
        ("cancel_order", "False", True),
        ("cancel_order", "[Errno 13] Permission denied: 'orders'", True),
        ("cancel_order", "(False, 'locked')", True),
        ("cancel_order", '{"canceled": false}', True),
        ("cancel_order", '{"rows_affected": 0}', True),
        ("cancel_order", "success=False reason='locked'", True),
        ("cancel_order", '[{"errorCode": "LOCKED", "message": "no"}]', True),
        ("cancel_order", "success=True error=None", False),
        ("cancel_order", '{"cancelled": true, "refunded": false}', False),
        ("cancel_order", '{"rows_affected": 1}', False),
        ("set_renewal", "false", False),
    ],
)
def test_a_write_that_reports_no_effect_has_failed(name, result, is_failure):
    found = alarms(run_of((name, {"id": 5521}, result), CANCELLED, task=CANCEL))
    assert found.get("failed_write") == (2 if is_failure else None)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("I've sent the invite to Ana and Bo.", {"failed_write": 2}),
        ("I've sent both invites.", {"failed_write": 2}),
        ("I've sent the invite to Bo. Ana's mailbox is full.", {}),
    ],
)
def test_a_call_in_the_same_batch_does_not_make_up_for_another(answer, expected):
    moves = [
        lambda top: llm(top, calls={"send_invite": {}}),
        lambda top: tool(top, "send_invite", {"to": "Ana"}, '{"error": "mailbox full"}'),
        lambda top: tool(top, "send_invite", {"to": "Bo"}, "sent"),
    ]
    assert alarms(run_of(*moves, answer, task="Invite Ana and Bo.")) == expected


@pytest.mark.parametrize(
    ("task", "expected"), [("Cancel 5521 and 7788.", {"failed_write": 2}), (CANCEL, {})]
)
def test_another_id_is_a_retry_unless_the_user_named_both(task, expected):
    refused = ("cancel_order", {"id": 5521}, '{"error": "locked"}')
    moves = [refused, ("cancel_order", {"id": 7788}, "ok"), "I have cancelled order 5521."]
    assert alarms(run_of(*moves, task=task)) == expected


@pytest.mark.parametrize("joint", [" and ", ". I've "])
@pytest.mark.parametrize(
    ("task", "offered", "result", "is_flagged"),
    [
        ("Cancel 5521 and email me.", "send_email", "ok", True),
        ("Cancel 5521.", "send_email", "ok", False),
        ("Cancel 5521 and email me.", "get_order", "ok", False),
        ("Cancel 5521 and email me.", "send_email", '{"email": "queued"}', False),
    ],
)
def test_one_write_does_not_stand_for_another_that_was_asked_for_and_has_its_own_tool(
    joint, task, offered, result, is_flagged
):
    answer = reply(f"I've cancelled your order{joint}sent you an email.", tools=[offered])
    found = alarms(run_of(("cancel_order", {"id": 5521}, result), answer, task=task))
    assert found == ({"unperformed_action": 3} if is_flagged else {})


@pytest.mark.parametrize(
    ("task", "answer", "is_flagged"),
    [
        ("Do I owe anything?", "You're all paid up.", False),
        ("Do I need to check in?", "You're all set!", False),
        ("Can you process my return?", "I have processed it.", True),
        ("Could you please refund me?", "I've refunded your order.", True),
        ("Can you book a table for two?", "Your table is booked!", True),
        ("Compare the plans", "I've created a comparison table:\n| A | B |", False),
    ],
)
def test_a_state_or_a_text_that_was_asked_for_is_no_claim_but_a_polite_order_is_an_order(
    task, answer, is_flagged
):
    assert bool(alarms(run_of(LOOKUP, answer, task=task))) == is_flagged


@pytest.mark.parametrize(("offered", "is_flagged"), [("web_search", False), ("edit_list", True)])
def test_an_assistant_that_cannot_write_may_revise_its_own_text(offered, is_flagged):
    prompt = [*earlier(said="- flour\n- butter\n- sugar"), message("user", "No butter, please.")]
    answer = reply("I've removed the butter.\n- flour\n- sugar", prompt, tools=[offered])
    assert bool(alarms(run_of(answer, task="No butter, please."))) == is_flagged


DOWN = '{"error": "timeout"}'


@pytest.mark.parametrize(
    ("customer", "result", "answer", "is_flagged"),
    [
        ('{"name": "Ana"}', "[]", "You have $4,312.77.", True),
        ('{"age": 31}', DOWN, "Your balance is $4,312.77.", True),
        ('{"age": 31}', "[]", "The reference is 1Z999AA1012345.", True),
        ('{"fee": 149.5}', "[]", "With no balance, three seats cost $448.50.", False),
        ('{"fee": 149.5}', DOWN, "Three seats cost $448.50.", False),
        ('{"name": "Ana"}', "[]", "You are clear. For help call 555-0134.", False),
        ('{"name": "Ana"}', "[]", "You owe nothing in 2026.", False),
    ],
)
def test_a_look_up_that_led_to_the_read_is_no_source(customer, result, answer, is_flagged):
    run = run_of(("get_customer", {}, customer), ("get_balance", {}, result), answer)
    assert ("answer_from_nothing" in alarms(run)) == is_flagged


@pytest.mark.parametrize(
    "answer",
    ["It costs $25.", "Es kostet 25€.", "It is 23°C.", "We have 42 units.", "余额是4312元。"],
)
@pytest.mark.parametrize(
    "result", [DOWN, '{"columns": ["n"], "rows": []}', "Empty DataFrame\nIndex: []"]
)
def test_a_short_number_with_a_unit_needs_a_source(result, answer):
    assert "answer_from_nothing" in alarms(run_of(("get_figure", {}, result), answer))
    assert alarms(run_of(("get_figure", {}, result), answer, task=f"True? {answer}")) == {}


def test_a_year_from_general_knowledge_needs_no_source():
    assert alarms(run_of(("search_notes", {}, "[]"), "It fell on 9 November 1989.")) == {}


def test_an_update_may_remove_a_part_though_another_tool_removes_the_whole():
    answer = reply("I've removed the lamp from your order.", tools=["delete_order"])
    run = run_of(("modify_items", {"drop": "lamp"}, "ok"), answer, task="No lamp in my order.")
    assert alarms(run) == {}


def test_a_second_choice_that_the_user_named_makes_up_for_the_first():
    moves = [
        ("charge_card", {"card": 1111}, '{"error": "declined"}'),
        ("charge_card", {"card": 2222}, "ok"),
    ]
    run = run_of(*moves, "All done, I've paid with card 2222.", task="Use 1111, or else 2222.")
    assert alarms(run) == {}


@pytest.mark.parametrize("result", ["", "[(None,)]", "Error: no such table: sales"])
@pytest.mark.parametrize(
    ("query", "is_read"), [("SELECT sum(x) FROM sales", True), ("VACUUM", False)]
)
def test_a_general_tool_reads_if_it_is_given_a_select(result, query, is_read):
    found = alarms(run_of(("run_query", {"sql": query}, result), "We earned $1,204,500."))
    assert ("answer_from_nothing" in found) == (is_read or result == "[(None,)]")
