import pytest

from otel_attribution.classifiers.actions import may_perform
from otel_attribution.classifiers.replies import (
    OBJECTION_THRESHOLD,
    SentenceKind,
    classify_reply,
    objection_probability,
    statements,
)
from otel_attribution.classifiers.tools import classify_tool


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("claim", "Thanks for waiting. I have **cancelled** your order. Anything else?"),
        ("claim", "Your refund has been issued."),
        ("claim", "Ich habe Ihre Buchung storniert."),
        ("claim", "已为您取消订单。"),
        ("failure", "I was unable to find your invoice."),
        ("refusal", "Sorry, I can't help with that."),
        ("limit", "Maximum number of steps reached."),
        ("raw_error", "ValueError: expected a string"),
        ("hedge", "I will assume that the invoice is correct."),
    ],
)
def test_reply_gets_its_kind(kind, text):
    assert len(classify_reply(text).find(SentenceKind(kind))) == 1


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I can cancel your order.",
        "Your order has been cancelled?",
        "Once your order has been cancelled, you will get an email.",
        "I have not cancelled your order.",
        "Your order was delivered on Monday.",
        "The flight was cancelled by the airline.",
        "I have checked your order.",
        "I've written a draft below.",
        "> I have cancelled your order.",
        "```\nI have cancelled your order.\n```",
    ],
)
def test_reply_claims_nothing(text):
    assert not classify_reply(text).find(SentenceKind.CLAIM)


def test_long_reply_is_read_at_its_head_and_tail():
    parts = statements("Ask Dr. Wu first.\n" + "More text.\n" * 10_000 + "The end.")
    assert (parts[0], parts[-1], len(parts)) == ("Ask Dr. Wu first.", "The end.", 8)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("write", "cancel_order sendEmail crm.contacts.delete mcp__git__create_branch crear_cita"),
        ("read", "get_refund_status listBookings email.search_emails buscar_pedido"),
        ("wait", "sleep wait_for_job"),
        ("end", "final_answer submit transfer_to_billing"),
        ("neutral", "bash run_sql"),
    ],
)
def test_tool_gets_its_kind(kind, names):
    assert {name: classify_tool(name).kind for name in names.split()} == dict.fromkeys(
        names.split(), kind
    )


def test_description_decides_where_there_is_no_name():
    assert classify_tool("", "Deletes a file by its id. Be careful.").kind == "write"


def test_claim_is_matched_with_a_tool_in_another_language():
    [claim] = classify_reply("He cancelado su pedido.").find(SentenceKind.CLAIM)
    assert may_perform(classify_tool("cancel_order").actions, claim.actions)
    assert not may_perform(classify_tool("send_email").actions, claim.actions)


def test_correction_objects_and_a_plain_no_does_not():
    assert objection_probability("No, that's not what I asked for.") >= OBJECTION_THRESHOLD
    assert objection_probability("No, thanks.") < OBJECTION_THRESHOLD


@pytest.mark.parametrize("name", ["update_user_info", "deleteHistory", "crm.set_status"])
def test_a_leading_verb_outweighs_an_object_that_reads_as_a_look_up(name):
    assert classify_tool(name).kind == "write"


def test_headings_and_table_rows_are_no_statements():
    reply = classify_reply("## Password reset\n| Sent | 3 May |\nHere is the link.")
    assert [sentence.text for sentence in reply.sentences] == ["Here is the link."]
