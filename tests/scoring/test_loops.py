"""Repetition without progress, and repetition that is normal."""

from itertools import pairwise

import pytest

from tests.support.runs import Raises, alarms, reply, run_of
from tests.support.spans import agent, llm, only_run, tool

READ = ("read_file", {"path": "a.py"}, "x = 1")
CYCLE = [READ, ("grep", {"for": "y"}, "b.py"), ("run_tests", {}, "1 failed"), ("ls", {}, "a.py")]
BUSY = ("get_rate", {"pair": "EURNOK"}, Raises("HTTPError: 429"))
PASSAGE = "Chapter 2: how to mount the bracket on a brick wall."
QUERIES = ["kettle warranty", "warranty kettle", "kettle warranty length", "kettle warranty terms",
           "how long kettle warranty", "kettle warranty years"]  # fmt: skip


@pytest.mark.parametrize("length", [1, 2, 3, 4])
def test_a_cycle_without_progress_is_flagged_in_its_fourth_round(length):
    assert "repeat" in alarms(run_of(*CYCLE[:length] * 4, "Hm."))
    assert alarms(run_of(*CYCLE[:length] * 3, "Hm.")) == {}


def test_a_loop_is_flagged_while_the_run_is_open():
    assert "repeat" in alarms(run_of(*[READ] * 4, end_ns=None))


@pytest.mark.parametrize("result", [PASSAGE, "[]", "No results for '{}'."])
def test_rewordings_with_one_result_are_a_loop(result):
    moves = [("search_docs", {"q": query}, result.replace("{}", query)) for query in QUERIES]
    assert "repeat" in alarms(run_of(*moves, "Sorry."))


@pytest.mark.parametrize("result", ["[]", "in stock", Raises("KeyError: not found")])
def test_different_questions_with_one_answer_are_no_loop(result):
    moves = [("get_stock", {"item": f"lamp {n}"}, result) for n in range(100, 110)]
    assert alarms(run_of(*moves, "That is all.")) == {}


def test_a_rewording_may_go_back_to_the_first_query():
    queries = "refund policy|refund rules|money back policy|refund terms|policy page|refund help"
    moves = [("search_docs", {"q": query}, "[]") for query in queries.split("|")]
    assert "repeat" in alarms(run_of(*moves, "Sorry."))


def test_one_question_about_each_of_several_users_is_no_loop():
    users = "ana bo cy di ed flo gus".split()
    moves = [("list_events", {"user": user, "day": "monday next week"}, "[]") for user in users]
    assert alarms(run_of(*moves, "Everyone is free.")) == {}


def test_a_timing_beside_an_empty_result_is_no_progress():
    moves = [
        ("search_docs", {"q": query}, {"hits": [], "took_ms": 11 + n})
        for n, query in enumerate(QUERIES)
    ]
    assert "repeat" in alarms(run_of(*moves, "Sorry."))


@pytest.mark.parametrize("key", ["timestamp", "took_ms", "requestId"])
@pytest.mark.parametrize("notes", ["", "quiet " * 200])
def test_a_fresh_time_or_request_id_beside_the_same_data_is_no_progress(key, notes):
    moves = [("get_room", {"id": 1}, {"room": 7, "notes": notes, key: 98 + n}) for n in range(4)]
    assert "repeat" in alarms(run_of(*moves, "Hm."))


def test_a_clock_that_is_read_again_is_no_loop():
    assert alarms(run_of(*[("get_time", {}, {"timestamp": n}) for n in range(6)], "Late.")) == {}


def test_different_names_with_no_result_are_no_loop():
    names = "Ann Bo Cy Di Ed Flo Gus".split()
    moves = [("search_mail", {"q": f"mail from {name}"}, "[]") for name in names]
    assert alarms(run_of(*moves, "There is none.", task=f"Any mail from {names}?")) == {}


def test_the_same_error_again_and_again_is_a_loop_even_without_content():
    moves = [llm, lambda top: tool(top, "query", error="OperationalError: bad syntax")] * 4
    assert "repeat" in alarms(run_of(*moves, llm, task=None))


def test_unrecorded_results_prove_no_loop():
    assert alarms(run_of(*[("get_page", {"n": "next"}, None)] * 8, "Read.")) == {}


@pytest.mark.parametrize(
    "moves",
    [
        [*[("get_report", {"id": 1}, "Still running.")] * 30, ("get_report", {"id": 1}, "42 rows")],
        [("get_report", {"id": 1}, '{"status": "queued"}')] * 8,
        [("get_pipeline", {"id": 1}, {"status": "running", "stage": "test", "ref": "main"})] * 8,
        [("get_door", {}, "closed"), ("sleep", {"seconds": 5}, "ok")] * 8,
        [*[BUSY] * 5, ("get_rate", {"pair": "EURNOK"}, "11.5")],
        [m for n in "abcdef" for m in [("page_down", {}, "ok"), ("get_text", {}, f"part {n}")]],
        [
            m
            for n in range(6)
            for m in [
                ("edit_file", {"line": n}, "ok"),
                ("run_tests", {}, Raises("Error: 1 failed")),
            ]
        ],
        [
            lambda top: llm(top, calls={"get_rate": {}}),
            *[lambda top: tool(top, "get_rate", {}, error=str(BUSY[2]))] * 6,
        ],
        [m for n in range(6) for m in [READ, "It is 1.", reply("Let me look.", f"And now, {n}?")]],
    ],
    ids="polling pending running waits backoff scrolling edits retried_by_app user_turns".split(),
)
def test_normal_repetition_is_not_flagged(moves):
    assert alarms(run_of(*moves, "Sorry, I could not find out more.")) == {}


def test_polling_that_never_ends_is_a_loop():
    assert "repeat" in alarms(run_of(*[("get_report", {"id": 1}, "Still running.")] * 20, "Hm."))


def handoffs(names, work=False):
    top = agent("desk", task="Help.")
    spans = [top]
    for round_, (name, after) in enumerate(pairwise(names)):
        spans.append(own := agent(name, top))
        if work:
            spans.append(tool(own, "get_page", {"n": round_}, f"page {round_}"))
        call = f"transfer_to_{after}", {"reason": f"not mine, {round_}"}
        spans += [llm(own, calls=dict([call])), tool(own, *call, after)]
    return only_run(spans)


@pytest.mark.parametrize("ring", [["sales", "billing"], ["sales", "billing", "legal"]])
def test_handoffs_are_a_loop_unless_they_bring_new_work(ring):
    assert "repeat" in alarms(handoffs(ring * 5))
    assert alarms(handoffs(ring * 5, work=True)) == {}


def test_sampling_one_prompt_several_times_is_no_loop():
    assert alarms(run_of(*[reply("42", "What is 6 x 7?")] * 5)) == {}


CHARGE = ("charge_card", {"amount": 40}, "ok")


def test_the_same_write_made_twice_is_flagged():
    again = ("charge_card", {"amount": 40}, '{"charge": 2}')
    assert alarms(run_of(CHARGE, READ, again, "Paid.")) == {"duplicate_write": 6}


@pytest.mark.parametrize(
    "moves",
    [
        [("charge_card", {"amount": 40}, Raises("TimeoutError: slow")), CHARGE],
        [CHARGE, ("charge_card", {"amount": 41}, "ok")],
        [CHARGE, "Paid.", reply("Sure.", "Once more, please."), CHARGE],
        [m for _ in range(2) for m in [("update_todos", {"todo": "read"}, "ok"), READ]],
        [("scroll", {"direction": "down"}, "Scrolled.")] * 6,
        [("set_light", {"on": state}, "ok") for state in ("yes", "no", "yes")],
    ],
)
def test_a_retried_different_or_requested_write_is_no_duplicate(moves):
    assert alarms(run_of(*moves, "That is all.")) == {}
