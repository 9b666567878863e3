"""A rename is a change, and a first-ever tool is not a rename."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from otel_attribution.bundle import load_bundle
from otel_attribution.exporters.drift import DriftWatch
from otel_attribution.ingest.files.traces import load_traces
from otel_attribution.scoring.known_names import KnownNames, NameMatch, RunNames
from otel_attribution.scoring.text.asked_tools import asks_for
from tests.support.shop import cause, fitted, reports, shop_run

FORMATS = Path(__file__).parents[1] / "formats"


def offer(*tools):
    return json.dumps([{"name": name} for name in tools])


def in_shop(run):
    return replace(run, service="shop")


@pytest.fixture(scope="module")
def bundle():
    return fitted([in_shop(shop_run(number)) for number in range(110)])


def report_on(bundle, **changes):
    return reports(bundle, [in_shop(shop_run(500, **changes))])[0]


@pytest.mark.parametrize(
    ("changes", "change"),
    [
        ({"name": "concierge"}, "desk seems to be renamed to concierge"),
        ({"lookup": "get_order_v2"}, "get_order seems to be renamed to get_order_v2"),
        ({"lookup": "fetchOrderDetails"}, "get_order seems to be renamed to fetchOrderDetails"),
    ],
)
def test_a_renamed_run_scores_as_before_and_keeps_its_checks(bundle, changes, change):
    before, after = report_on(bundle), report_on(bundle, **changes)
    assert (after.calibrated, after.anomalous, after.changes) == (True, False, [change])
    assert [step.score for step in after.steps] == [step.score for step in before.steps]
    assert after.steps[0].agent == changes.get("name", "desk")
    assert cause(report_on(bundle, tokens=800, **changes)) == (1, "output_tokens")


def test_an_agent_and_its_tool_can_be_renamed_at_once(bundle):
    report = report_on(bundle, name="concierge", lookup="get_order_v2")
    assert (report.calibrated, report.anomalous, len(report.changes)) == (True, False, 2)


@pytest.mark.parametrize("name", ["desk", "concierge"])
def test_a_first_ever_tool_is_flagged_and_named(bundle, name):
    report = report_on(bundle, name=name, extra=("drop_database", {"target": "all"}))
    assert cause(report) == (4, "new_tool")
    assert "drop_database" in report.root_cause.summary


def test_a_tool_with_a_like_name_and_arguments_but_another_effect_is_no_rename(bundle):
    report = report_on(bundle, lookup="delete_order")
    assert (cause(report), report.changes) == ((2, "new_tool"), [])


def test_a_first_ever_tool_that_the_task_asks_for_is_a_change(bundle):
    def asked(**changes):
        run = in_shop(shop_run(500, extra=("update_password", {}), **changes))
        return reports(bundle, [replace(run, task=f"{run.task} Also update my password.")])[0]

    assert cause(report_on(bundle, extra=("update_password", {}))) == (4, "new_tool")
    assert (asked().anomalous, asked().changes) == (False, ["update_password is new"])
    assert cause(asked(tokens=800)) == (1, "output_tokens")
    assert asked(offered=offer("get_order")).anomalous


def test_a_tool_that_was_only_on_offer_is_a_first_call_unless_the_task_asks_for_it():
    offered = offer("get_order", "send_email")
    names = KnownNames.of([RunNames(shop_run(1, offered=offered))])
    run = shop_run(2, extra=("send_email", {}), offered=offered)
    assert list(names.match(RunNames(run)).first_calls) == [4]
    assert not names.match(RunNames(replace(run, task="Send me an email."))).first_calls


@pytest.mark.parametrize(
    ("task", "tool", "is_asked"),
    [
        ("Please update the passwords.", "mcp__bank__updatePassword_v2", True),
        ("Make a hotel reservation.", "reserve_hotel", True),
        ("Don't wait. Delete both addresses.", "delete_address", True),
        ("Which flight is cheapest?", "get_flight_information", True),
        ("Which flight is cheapest?", "cancel_flight", False),
        ("Get the cheapest flight.", "get_passwords", False),
        ("Look in the database. Drop me a line.", "drop_database", False),
        ("Drop me a line.", "database.drop", False),
        ("Tidy up, but don\u2019t drop the database.", "drop_database", False),
        ("NEVER drop the database", "drop_database", False),
        ("Anything", "x", False),
        (None, "drop_database", False),
    ],
)
def test_a_task_asks_for_a_tool_in_the_words_of_its_name(task, tool, is_asked):
    assert asks_for(task, tool) is is_asked


def test_a_first_ever_tool_is_not_flagged_in_an_app_that_keeps_calling_new_ones():
    def varied(number):
        return shop_run(number, extra=(f"drop_{chr(97 + number % 26) * (2 + number // 26)}", {}))

    found = reports(fitted(map(varied, range(60)), rate=0.05), map(varied, range(60, 80)))
    assert sum(report.anomalous for report in found) <= 4


@pytest.mark.parametrize(
    ("offered", "renames"),
    [(offer("zeta"), {"zeta": "get_order"}), (offer("zeta", "get_order"), {}), (None, {})],
)
def test_the_tools_on_offer_show_a_rename_to_an_unlike_name(offered, renames):
    names = KnownNames.of([RunNames(shop_run(1, offered=offer("get_order")))])
    assert names.match(RunNames(shop_run(2, lookup="zeta", offered=offered))).tools == renames


def test_a_reading_tool_that_a_deploy_added_is_a_change(bundle):
    extra, offered = ("search_faq", {"query": "order"}), offer("get_order", "search_faq")
    report = report_on(bundle, extra=extra, offered=offered)
    assert (report.anomalous, report.changes) == (False, ["search_faq is new"])
    assert report_on(bundle, extra=extra, offered=offered, tokens=800).anomalous


def test_a_rename_is_logged_once_and_then_sets_the_drift_gauge(bundle):
    watch = DriftWatch(bundle.manifest)
    renamed = reports(bundle, [in_shop(shop_run(n, name="concierge")) for n in range(200, 320)])
    first, second = filter(None, map(watch.add, renamed))
    assert "desk seems to be renamed to concierge" in first
    assert "no longer fits: 100% of the last 100 runs" in second
    assert watch.is_drifting


def test_the_first_run_of_an_unknown_app_is_logged(bundle):
    (report,) = reports(bundle, [shop_run(1, name="chef", lookup="bake_bread")])
    assert not report.calibrated
    assert "Only hard evidence" in DriftWatch(bundle.manifest).add(report)


def test_a_bundle_of_format_1_keeps_its_verdicts_after_a_rename():
    old = load_bundle(FORMATS / "bundle-1")
    runs = [trace.runs[0] for trace in load_traces([FORMATS / "runs.jsonl"], pytest.fail)]
    rename = NameMatch(tools={"lookup_order": "lookup_order_v2"}).with_old_names
    before, after = reports(old, runs), reports(old, map(rename, runs))
    assert any(report.changes for report in after)
    assert list(map(cause, after)) == list(map(cause, before))
