import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from otel_attribution import AttributionError, compare
from tests.comparison.desk import desk_runs, saved


@pytest.fixture
def versus(tmp_path):
    def run(before=None, after=None, size=60):
        old = saved(tmp_path / "old.jsonl", desk_runs(size, 1, **(before or {})))
        return compare(old, saved(tmp_path / "new.jsonl", desk_runs(size, 2, **(after or {}))))

    return run


def found(comparison, regression):
    return [(c.what, c.operator) for c in comparison.changes if c.regression == regression]


def test_two_samples_of_one_app_show_no_change(versus):
    assert versus().changes == []


@pytest.mark.parametrize(
    ("after", "first"),
    [
        ({"result": "{}"}, ("empty_result", "get_order")),
        ({"result": "{}", "fault_share": 0.4}, ("empty_result", "get_order")),
        ({"result": {"order": 1, "item": "lamp"}}, ("constant_result", "get_order")),
        ({"finish": "length", "fault_share": 0.4}, ("cut_off", "large")),
        ({"tokens": 2}, ("output_tokens", "large")),
        ({"tokens": 2, "model": "small"}, ("output_tokens", None)),
        ({"checks_stock": False}, ("vanished", "check_stock")),
    ],
)
def test_a_regression_is_named_first(versus, after, first):
    assert found(versus(after=after), True)[0] == first


def test_a_change_has_its_rates_an_interval_and_traces_that_show_it(tmp_path):
    broken = desk_runs(30, 2, result="Error: the database is down")
    old = saved(tmp_path / "old", desk_runs(60, 1))
    changes = compare(old, saved(tmp_path / "new", broken + desk_runs(30, 3))).changes
    (change,) = (each for each in changes if each.what == "error")
    assert (change.agent, change.operator) == ("support", "get_order")
    assert (change.before, change.after) == (0, 0.5)
    assert change.interval == pytest.approx((0.363, 0.623), abs=0.005)  # Newcombe's, by hand.
    assert len(change.trace_ids) == 3
    assert set(change.trace_ids) <= {spans[0].trace_id for spans in broken}


def test_more_failed_outcomes_are_a_regression(versus):
    assert ("failed_outcome", None) in found(versus({"success": 0.95}, {"success": 0.4}), True)


def test_a_write_that_begins_to_return_nothing_is_a_regression(versus):
    write = {"lookup": "cancel_order"}
    comparison = versus(write, write | {"result": "{}", "fault_share": 0.4})
    assert ("empty_result", "cancel_order") in found(comparison, True)


def test_results_that_are_all_empty_still_count_as_recorded(versus):
    one_tool = {"checks_stock": False, "refund_share": 0}
    notes = versus(one_tool, one_tool | {"result": "{}"}, size=20).notes
    assert notes[-1].endswith("do not record them: outcomes")


def test_an_improvement_is_a_change(versus):
    comparison = versus(before={"result": "{}"})
    assert not comparison.regressed
    assert ("empty_result", "get_order") in found(comparison, False)


def test_a_significant_change_that_is_small_is_not_reported(versus):
    assert versus(after={"tokens": 1.12}, size=200).changes == []


@pytest.mark.parametrize(
    "after", [{"lookup": "get_order_v2"}, {"lookup": "fetch_purchase"}, {"name": "helpdesk"}]
)
def test_a_rename_is_one_change(versus, after):
    (change,) = versus(after=after).changes
    assert (change.what, change.operator) == ("renamed", after.get("lookup"))
    assert not change.regression


def test_a_regression_is_seen_through_a_rename(versus):
    comparison = versus(after={"name": "helpdesk", "lookup": "fetch_order", "result": "{}"})
    first = comparison.changes[0]
    assert (first.what, first.agent, first.operator) == ("empty_result", "helpdesk", "fetch_order")


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize(("old", "new"), [(0.1, 0.8), (0.8, 0.1), (0, 1), (1, 0)])
def test_another_mix_of_tasks_is_no_regression(versus, old, new, content):
    comparison = versus(*({"refund_share": share, "content": content} for share in (old, new)))
    assert not comparison.regressed
    assert ("calls", None) in found(comparison, False)
    assert (("task_mix", None) in found(comparison, False)) == content


def test_a_regression_is_seen_within_another_mix(versus):
    comparison = versus({"refund_share": 0.2}, {"refund_share": 0.7, "tokens": 2})
    assert found(comparison, True) == [("output_tokens", "large")]


def test_the_turns_of_one_conversation_count_once(tmp_path):
    def window(name, conversation):
        broken = desk_runs(30, 3, result="{}", conversation=conversation)
        return saved(tmp_path / name, desk_runs(40, 2) + broken)

    old = saved(tmp_path / "old", desk_runs(70, 1))
    assert compare(old, window("many", None)).regressed
    assert not compare(old, window("one", "chat-1")).regressed


def test_too_few_runs_say_what_could_not_be_seen(versus):
    few, some = versus(after={"result": "{}"}, size=3), versus(size=30)
    assert few.notes == [
        "With 3 and 3 conversations, no change could have been seen. Compare at least 20 with 20."
    ]
    assert "a new fault in fewer than" in some.notes[0]
    assert some.notes[-1].endswith("outcomes")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_one_run_shows_nothing(tmp_path):
    (note,) = compare(saved(tmp_path / "runs", desk_runs(1, 1))).notes
    assert "no change could have been seen" in note


def without_times(span):
    return replace(span, start_ns=0, end_ns=0)


def with_zero_tokens(span):
    zeros = {key: 0 for key in span.attributes if key.startswith("gen_ai.usage.")}
    return replace(span, attributes=span.attributes | zeros)


@pytest.mark.parametrize("unrecorded", [without_times, with_zero_tokens])
def test_beginning_to_record_an_amount_is_no_rise(tmp_path, unrecorded):
    old = [list(map(unrecorded, spans)) for spans in desk_runs(25, 1)]
    new = saved(tmp_path / "new", desk_runs(25, 1))
    assert compare(saved(tmp_path / "old", old), new).changes == []


@pytest.mark.parametrize("is_on", [True, False])
def test_switching_content_capture_is_no_change(versus, is_on):
    comparison = versus({"content": not is_on}, {"content": is_on}, size=25)
    assert comparison.changes == []
    assert comparison.notes[0].startswith("Only one window records prompts")


def test_a_new_agent_is_named_in_a_note(versus):
    other = {"name": "billing", "lookup": "charge", "checks_stock": False, "refund_share": 0}
    assert versus(after=other, size=25).notes[-2:] == [
        "Only failures were compared, since these agents are new: billing",
        "Not compared, since the runs do not record them: outcomes",
    ]


def test_chat_logs_are_searched_in_their_order_and_get_no_date(tmp_path):
    def log(number):
        call = {"id": "1", "function": {"name": "get_order", "arguments": f'{{"id": {number}}}'}}
        result = f'{{"order": {number}}}' if number < 30 else "{}"
        messages = [
            {"role": "user", "content": f"Where is order {number}?"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": result},
        ]
        return json.dumps({"messages": messages})

    (path := tmp_path / "logs.jsonl").write_text("\n".join(map(log, range(60))))
    first = compare(path).changes[0]
    assert (first.what, first.before, first.after, first.began) == ("empty_result", 0, 1, None)


def test_one_input_is_searched_for_when_each_change_began(tmp_path):
    runs = desk_runs(70, 1) + desk_runs(70, 2, tokens=2)
    runs += desk_runs(60, 3, tokens=2, result="{}", fault_share=0.6)
    changes = compare(saved(tmp_path / "runs", runs, hourly=True)).changes
    hours = {c.what: datetime.fromisoformat(c.began).timestamp() / 3600 for c in changes}
    assert hours["output_tokens"] == pytest.approx(70, abs=3)
    assert hours["empty_result"] == pytest.approx(140, abs=5)
    assert all(change.regression for change in changes)


def test_an_outage_that_ended_is_dated_at_both_ends(tmp_path):
    runs = desk_runs(80, 1) + desk_runs(40, 2, result="{}") + desk_runs(80, 3)
    changes = compare(saved(tmp_path / "runs", runs, hourly=True)).changes
    assert [(c.regression, c.began) for c in changes if c.operator == "get_order"] == [
        (True, "1970-01-04T08:00:00Z"),
        (False, "1970-01-06T00:00:00Z"),
    ]


def test_a_rename_over_time_is_dated_and_is_the_only_change(tmp_path):
    runs = desk_runs(48, 1) + desk_runs(60, 2, lookup="find_order")
    (change,) = compare(saved(tmp_path / "runs", runs, hourly=True)).changes
    assert (change.what, change.began) == ("renamed", "1970-01-03T00:00:00Z")


def test_one_input_is_split_by_time_or_by_an_attribute(tmp_path):
    runs = desk_runs(24, 1, version="0.9") + desk_runs(24, 2, version="1.0")
    runs += desk_runs(30, 3, version="1.1", result="{}")
    path = saved(tmp_path / "runs", runs, hourly=True)
    by_time = compare(path, split_at=datetime(1970, 1, 3, tzinfo=UTC))
    assert by_time.regressed
    assert [window.runs for window in by_time.windows] == [48, 30]
    newest = compare(path, split_by="service.version")
    assert newest.regressed
    assert [w.name for w in newest.windows] == ["service.version=1.0", "service.version=1.1"]
    assert not compare(path, split_by="service.version", values=("0.9", "1.0")).regressed
    with pytest.raises(AttributionError, match=r"needs two values.*0\.9, 1\.0, 1\.1"):
        compare(path, split_by="service.version", values=("1.0", "2.0"))
    with pytest.raises(AttributionError, match=r"from 2030.*no agent runs"):
        compare(path, split_at=datetime(2030, 1, 1))
