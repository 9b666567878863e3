"""The page in Chromium: links, Back, search and order."""

import re

import pytest
from playwright.sync_api import expect

from tests.reports.html.pages import (
    PHONE,
    SELECTED_STEP,
    at_hour,
    long_run,
    looping_run,
    mixed,
    runs,
)
from tests.support.spans import agent, llm, tool
from tests.support.trace_files import healthy_run

pytestmark = pytest.mark.browser


def tab(page, name):
    page.locator("#tabs").get_by_role("link", name=name).click()


def load(page, fragment):
    """As a copied link does, in a page that has no state."""
    url = page.url.partition("#")[0]
    page.goto("about:blank")
    page.goto(f"{url}#{fragment}")


def run_id(spans):
    return f"{spans[0].trace_id}-{spans[0].span_id}"


def unavailable(task):
    top = agent("desk", task=task)
    failed = tool(top, "get_rates", error="HTTPError: 503 Service Unavailable")
    return [top, failed, tool(top, "convert", result="12")]


@pytest.mark.parametrize("tabs", [["Runs"], ["Clusters", "Runs"]])
def test_the_tabs_keep_the_run_and_the_step_in_the_address(show, tabs):
    page = show(mixed())
    runs(page, name="kettle").click()
    page.get_by_role("treeitem").nth(1).click()
    for name in tabs:
        tab(page, name)
    load(page, page.url.partition("#")[2])
    expect(page.locator("#verdict")).to_contain_text("Trace my kettle")
    expect(page.locator("#step h3")).to_contain_text("Step 2")


def test_a_link_to_a_missing_run_or_step_says_so(show):
    page = show(traces := mixed())
    load(page, "run=gone&step=1")
    expect(page.get_by_role("alert")).to_contain_text("Run gone is not in this page")
    expect(page.locator("#verdict")).to_be_hidden()
    expect(runs(page, selected=True)).to_have_count(0)
    page.get_by_role("link", name="Open the worst run").click()
    expect(page.locator("#verdict h2")).to_contain_text("Failed at step 3")
    expect(page.locator("#notice")).to_be_hidden()
    load(page, f"run={traces[2][0].trace_id}&step=gone")
    expect(page.get_by_role("alert")).to_have_text("Step gone is not in this run.")
    expect(page.locator("#verdict")).to_contain_text("Trace my kettle")


def test_a_link_to_a_run_that_did_not_fit_says_that_the_page_is_full(show):
    page = show(traces := mixed(), max_bytes=1)
    load(page, f"run={run_id(traces[0])}")
    expect(page.get_by_role("alert")).to_contain_text("The page was full")


@pytest.mark.parametrize("index", [0, 30, 61])
def test_on_a_phone_a_link_to_a_step_shows_that_step(show, index):
    page = show([spans := long_run(60), healthy_run()], viewport=PHONE)
    load(page, f"run={run_id(spans)}&step={spans[index].span_id}")
    expect(page.locator("#step h3")).to_contain_text(f"Step {index + 1} ")
    expect(page.locator("#step h3")).to_be_in_viewport(ratio=1)
    expect(page.locator(SELECTED_STEP)).to_be_in_viewport(ratio=0.9)


def test_on_a_phone_back_from_a_run_returns_to_the_list_as_it_was(show):
    page = show(mixed(), viewport=PHONE)
    page.get_by_role("button", name="List of runs").click()
    page.fill("#search", "locate")
    runs(page, name="kettle").click()
    page.get_by_role("treeitem").first.click()
    page.go_back()
    expect(runs(page)).to_have_count(2)
    expect(runs(page, selected=True)).to_contain_text("kettle")
    page.go_back()
    expect(page.locator("#verdict h2")).to_contain_text("Failed at step 3")
    expect(page.locator("#verdict h2")).to_be_in_viewport()


def test_search_reads_tools_and_errors_and_takes_several_words(show):
    traces = [unavailable("Price in euros"), unavailable("Price in yen"), healthy_run()]
    for each in traces[2]:
        each.trace_id = "503" + "a" * 29
    page = show(traces)
    for query, count in {
        "503": 2,
        "CONVERT": 2,
        "yen 503 get_rates": 1,
        '"service unavailable"': 2,
        '"unavailable service"': 0,
        "503aaaaa": 1,
        "(": 2,
        "503 zloty": 0,
    }.items():
        page.fill("#search", query)
        expect(runs(page), query).to_have_count(count)
    page.fill("#search", "unavailable")
    expect(runs(page).first).to_contain_text("503 Service Unavailable")


def test_search_and_order_survive_back_and_a_reload(show):
    page = show(mixed())
    page.select_option("#sort", "steps")
    page.check("#flagged")
    page.fill("#search", "my kettle")
    tab(page, "Clusters")
    page.locator("#clusters").get_by_role("link", name="1 run").click()
    expect(page.locator("#search")).to_be_empty()
    page.go_back()
    page.go_back()
    for restore in (lambda: None, page.reload):
        restore()
        expect(page.locator("#search")).to_have_value("my kettle")
        expect(page.locator("#sort")).to_have_value("steps")
        expect(page.locator("#flagged")).to_be_checked()
        expect(runs(page, name="kettle", selected=True)).to_be_visible()


def test_find_in_steps_finds_all_text_that_a_row_or_a_step_shows(show):
    page = show([mixed()[-1]])
    rows = page.get_by_role("treeitem")
    for index in range(rows.count()):
        page.fill("#find", "")
        rows.nth(index).click()
        shown = f"{rows.nth(index).inner_text()} {page.inner_text('#step')}"
        page.fill("#find", " ".join(shown.split()))
        expect(rows).to_have_count(1)
        expect(page.locator("#step h3")).to_contain_text(f"Step {index + 1} ")


def test_find_in_steps_goes_to_the_match_and_marks_it(show):
    top = agent("desk")
    rules = {"gen_ai.system_instructions": "Never refund twice"}
    page = show([[top, tool(top, "a"), llm(top, calls={"refund": {}}, attributes=rules)]])
    page.fill("#find", "asks for refund")
    expect(page.locator("#found")).to_have_text("1 of 3")
    page.fill("#find", "twice")
    expect(page.locator("#step mark")).to_be_visible()


def test_runs_sort_by_time_length_and_cost(show):
    def run(task, hour, calls, tokens, seconds):
        top = agent("desk", task=task)
        spans = at_hour(hour, [top, *(llm(top, tokens=tokens) for _ in range(calls))])
        top.end_ns = top.start_ns + seconds * 10**9
        return spans

    traces = [run("a", 1, 1, (900, 9), 60), run("b", 2, 3, None, 40), run("c", 0, 2, (5, 5), 90)]
    page = show(traces)
    for label, order, figure in [
        ("Newest first", "bac", re.compile(r"\d\d-\d\d \d\d:\d\d")),
        ("Oldest first", "cab", re.compile(r"\d\d:\d\d")),
        ("Slowest first", "cab", "90.0 s"),
        ("Most steps", "bca", "4"),
        ("Most tokens", "acb", "909"),
    ]:
        page.select_option("#sort", label=label)
        expect(page.locator("#run-list .title")).to_have_text(list(order))
        expect(page.locator("#run-list .figure").first).to_have_text(figure)
        expect(page.locator("#verdict .task")).to_have_text(order[0])


def test_a_preamble_that_many_tasks_share_is_left_out_of_the_list(show):
    preamble = "You are a booking assistant. Use the tools that you have. "
    page = show([looping_run(f"{preamble}Book seat {number}.") for number in range(5)])
    expect(page.locator("#run-list .title").first).to_have_text("… Book seat 0.")
    expect(page.locator("#verdict .task")).to_contain_text(preamble)
