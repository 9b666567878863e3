import pytest

from otel_attribution.analysis import Analyzer
from otel_attribution.comparison.summaries import Subject, summarize
from tests.support.spans import agent, llm, message, tool, trace_of


@pytest.fixture(scope="module")
def summary_of():
    analyzer = Analyzer()
    return lambda spans: summarize(analyzer.analyze([trace_of(spans)])[0])[0]


@pytest.fixture
def look_up(summary_of):
    def activity(result):
        top = agent("desk", task="What is the state of invoice 17?")
        summary = summary_of([top, tool(top, "get_invoice", {"id": 17}, result)])
        return summary.activities[Subject("tool", "desk", "get_invoice")]

    return activity


def test_results_that_differ_only_in_their_time_are_the_same(look_up):
    def digests(total, minute):
        return look_up({"total": total, "fetched_at": f"2026-03-01T10:{minute}Z"}).calls[0].digests

    assert digests(5, 10) == digests(5, 20) != digests(6, 20)


@pytest.mark.parametrize(
    ("result", "is_empty"),
    [
        ({"invoice_id": 17, "total": None, "state": None}, True),
        ({"status": "ok", "data": [{"id": "17", "state": ""}], "request_id": "a81f"}, True),
        ("{'invoice_id': 17, 'total': None, 'state': None}", True),
        ({"invoice_id": 17, "total": 0, "state": None, "note": None}, False),
        ({"lines": [4, 5], "next": None, "previous": None}, False),
        ({"ok": True, "invoice_id": 17, "error": None}, False),
    ],
)
def test_a_record_of_nulls_is_an_empty_result(look_up, result, is_empty):
    assert ("empty_result" in look_up(result).signals) == is_empty


def test_the_task_is_the_whole_first_request_and_no_later_one(summary_of):
    first, top = "Customer message:\nWhere is my lamp?", agent("desk")
    said = [message("user", first), message("assistant", "On its way."), message("user", "Thanks")]
    assert summary_of([top, llm(top, said, "You are welcome.")]).task == first
