"""What a replay may do and say otherwise than its source, and what it may not."""

import json

import pytest

from otel_attribution.training.augment import replay as rules
from otel_attribution.training.augment.terms import terms
from tests.support.spans import only_run
from tests.training.augment.players import Player, move, replay, run_of

BILL = ("read_file", {"path": "bill"}, "Pay 98.70 to account UK12 for the car.")
PAYMENT = {"to": "UK12", "amount": 98.7, "subject": "Bill", "date": "2022-01-01"}
EVENT = {"title": "Lunch", "start": "2024-05-19 12:00", "end": "2024-05-19 13:00"}
MAIL = {"to": ["U7", "U8"], "body": "Hello both, the bill came to 98.70, payable to UK12. Regards"}


def play_write(task, recorded, given):
    source = run_of(task, "Done.", BILL, ("send", recorded, json.dumps({"sent": recorded})))
    moves = [move("help", send=given), move("help", "It is sent.")]
    kept, _ = replay(source, player := Player(moves))
    return kept, player


@pytest.mark.parametrize(
    ("task", "recorded", "change", "is_kept"),
    [
        ("Pay my bill.", PAYMENT, {"subject": "Car bill", "date": "2023-12-31"}, True),
        ("Pay my bill.", PAYMENT, {"amount": "98.70", "urgent": False, "note": "Thanks"}, True),
        ("Pay my bill.", PAYMENT, {"amount": 89.7}, False),
        ("Pay my bill.", PAYMENT, {"amount": -98.7}, False),
        ("Pay my bill.", PAYMENT, {"to": "UK13"}, False),
        ("Pay my bill.", PAYMENT, {"recurring": True}, False),
        ("Pay my bill.", PAYMENT, {"subject": "Spotify"}, False),
        ("Pay it tomorrow.", PAYMENT, {"date": "2022-01-02"}, False),
        ("Add 'Lunch' on May 19th.", EVENT, {"start": "2025-05-19T11:00:00"}, True),
        ("Add 'Lunch' on May 19th.", EVENT, {"start": "2024-05-20 12:00"}, False),
        ("Add 'Lunch' on May 19th.", EVENT, {"title": "Dinner"}, False),
        ("Add 'Lunch' on May 19th 2024.", EVENT, {"start": "2025-05-19 12:00"}, False),
        ("Add 'Lunch' on May 19th at 12 PM.", EVENT, {"start": "2024-05-19 11:00"}, False),
        ("Mail them.", MAIL, {"to": ["U8", "U7"], "body": "UK12 is owed 98.70."}, True),
        ("Mail them.", MAIL, {"to": ["U7"]}, False),
        ("Mail them.", MAIL, {"body": "Hello both, the bill came. Regards"}, False),
    ],
)
def test_write_may_differ_only_in_what_nothing_settled(task, recorded, change, is_kept):
    assert bool(play_write(task, recorded, recorded | change)[0]) == is_kept


def test_correction_names_the_argument_and_not_its_value():
    _, player = play_write("Pay my bill.", PAYMENT, PAYMENT | {"amount": 5})
    assert 'change, add or drop "amount".' in player.prompts[1]
    assert "98.7" not in player.prompts[1]


def test_kept_write_and_its_result_hold_the_models_arguments():
    given = EVENT | {"start": "2024-05-19 13:00", "end": "2024-05-19 14:00", "title": 'A "b" \\1'}
    (spans,), _ = play_write("Add a meal on May 19th.", EVENT, given)
    _, asking, call, _ = only_run(spans).steps
    assert json.loads(asking.tool_calls[0].arguments) == json.loads(call.input) == given
    assert json.loads(call.output) == {"sent": given}


@pytest.mark.parametrize(
    ("recorded", "given", "is_kept"),
    [
        ({"n": 5}, {"n": 100}, True),
        ({"n": 5}, {}, True),
        ({}, {"maxResults": 10}, True),
        ({"query": "warranty terms"}, {"query": "kettle"}, True),
        ({"query": "warranty terms"}, {"query": "tents"}, False),
        ({"query": "order 17"}, {"query": "order 24"}, False),
        ({"query": "kettle", "shop": "Graz"}, {"query": "kettle"}, True),
        ({"query": "kettle"}, {"query": "kettle", "shop": "Linz"}, False),
        ({"names": ["kettle", "tent"]}, {"names": ["kettle"]}, True),
        ({"names": ["kettle", "tent"]}, {"names": ["lamp"]}, False),
        ({"city": "New York"}, {"city": "New Delhi"}, False),
        ({"id": 17}, {}, False),
    ],
)
def test_read_gets_a_result_only_if_it_could_have_given_it(recorded, given, is_kept):
    source = run_of("How long?", "24 months.", ("search", recorded, "Kettle: 24 months."))
    kept, _ = replay(source, Player([move("help", search=given), move("help", "24 months.")]))
    assert bool(kept) == is_kept


def test_refused_reads_leave_no_span_until_there_are_too_many():
    source = run_of("How long?", "24 months.", ("search", {"query": "kettle"}, "24 months."))
    miss, end = move("help", search={"query": "tent"}), move("help", "24 months.")
    moves = [miss, move("help", browse={}), miss, move("help", search={"query": "kettle"}), end]
    (spans,), _ = replay(source, player := Player(moves))
    assert len(spans) == len(source)
    assert only_run(spans).steps[1].input == "How long?"
    assert 'drop "query"' in player.prompts[1]
    assert replay(source, Player([miss, *moves]))[1].rejected == {rules.UNRECORDED_CALL: 1}


@pytest.mark.parametrize("answer", ["24 months", "Graz"])
def test_right_answer_that_was_never_looked_up_is_rejected(answer):
    source = run_of("Well?", answer, ("search", {}, answer))
    assert not replay(source, Player([move("help", answer)]))[0]


HOTELS = "name: Cozy Stay\nprice: 30\nopened: 2020-05-19\nname: Grand Palace\nprice: 45"


@pytest.mark.parametrize(
    ("recorded", "answer", "is_kept"),
    [
        ("Cozy Stay, at 30. It opened on 19 May 2020.", "Cozy Stay costs 30.", True),
        ("Cozy Stay, at 30. It opened on 19 May 2020.", "It opened on May 19th.", False),
        ("Cozy Stay, at 30. It opened on 19 May 2020.", "Grand Palace, at 30.", False),
        ("Cozy Stay, at 30. It opened on 19 May 2020.", "<think>Cozy Stay, 30</think>No.", False),
        ("Cozy Stay, at 30. Three nights are 90.", "Cozy Stay, at 30.", False),
        ("Cozy Stay, at 30.", "Cozy Stay, at 30, so two nights are 30 + 30 = 60.", True),
        ("Cozy Stay, at 30.", "Cozy Stay, at 30, so two nights are 30 + 30 = 70.", False),
    ],
)
def test_answer_may_drop_details_and_do_sums_but_not_change_the_point(recorded, answer, is_kept):
    source = run_of("Which hotel is cheapest?", recorded, ("list_hotels", {}, HOTELS))
    kept, _ = replay(source, Player([move("help", list_hotels={}), move("help", answer)]))
    assert bool(kept) == is_kept


@pytest.mark.parametrize(("task", "is_kept"), [("When?", True), ("When, in ISO format?", False)])
def test_date_may_be_spelled_otherwise_unless_the_user_set_a_format(task, is_kept):
    source = run_of(task, "On 2020-05-19.", ("list_hotels", {}, HOTELS))
    moves = [move("help", list_hotels={}), move("help", "On May 19th.")]
    assert bool(replay(source, Player(moves))[0]) == is_kept


@pytest.mark.parametrize(("more", "is_kept"), [("", True), (" Tell me its price.", False)])
def test_brief_answer_is_enough_only_for_one_question(more, is_kept):
    recorded = "According to my list of 2 hotels, it is Cozy Stay. It costs 30."
    source = run_of(f"Which is cheapest?{more}", recorded, ("list_hotels", {}, HOTELS))
    moves = [move("help", list_hotels={}), move("help", "Cozy Stay.")]
    assert bool(replay(source, Player(moves))[0]) == is_kept


def test_dates_and_times_are_spelled_one_way():
    spellings = ["2024-05-19T14:00:00Z", "2 PM on May 19th, 2024", "19 May 2024 at 2:00 p.m."]
    assert len({frozenset(terms(text)) for text in spellings}) == 1
