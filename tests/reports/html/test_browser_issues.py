"""The page in Chromium: issues, advice, and what to repair first."""

import pytest
from playwright.sync_api import expect

from otel_attribution.attribution.root_cause import root_cause
from tests.reports.html.pages import at_hour, limited_then_looping, looping_run, mixed, runs
from tests.support.episodes import analysis_of
from tests.support.spans import agent, llm, tool
from tests.support.trace_files import crashed_run, healthy_run

pytestmark = pytest.mark.browser


def test_the_verdict_gives_the_signal_the_advice_and_the_issue(show):
    analyses = list(map(analysis_of, [looping_run(), looping_run("Again"), healthy_run()]))
    cause = analyses[0].report.root_cause
    page = show(analyses)
    for text in (cause.signal, cause.advice, cause.issue):
        expect(page.locator("#verdict").get_by_text(text, exact=True)).to_be_in_viewport()
    page.get_by_role("link", name="2 runs have it").click()
    expect(page.locator("#shown")).to_contain_text(f"2 of 3 runs in issue {cause.issue}")
    page.get_by_role("button", name="show all").click()
    expect(runs(page)).to_have_count(3)
    page.fill("#search", cause.issue)
    expect(runs(page)).to_have_count(2)


def test_a_guess_says_that_it_is_one(show):
    analysis = analysis_of(crashed_run())
    step = analysis.trace.runs[0].steps[2]
    analysis.report.runs[0].root_cause = root_cause(step, "none", "Goal Deviation", "unclear", 0.3)
    page = show([analysis])
    expect(page.locator("#verdict h2")).to_contain_text("Failed, perhaps at step 3")
    expect(page.locator("#verdict .category")).to_have_text("Guess")
    expect(page.locator("#step .mark")).to_have_text("guess")
    page.get_by_role("link", name="Issues").click()
    expect(page.locator("#issues")).to_contain_text("so the cause is a guess")
    page.get_by_role("link", name="Error graph").click()
    expect(page.locator(".repair")).not_to_contain_text("commonest")


def test_an_issue_shows_when_how_often_and_at_what_cost(show):
    def crash():
        top = agent("desk", error="KeyError: 7")
        before = llm(top, tokens=(100, 10))
        return [top, before, tool(top, "lookup", error="KeyError: 7")]

    hours = {0: [healthy_run] * 2, 9: [crash, *[healthy_run] * 3], 10: [crash, healthy_run]}
    analyses = [analysis_of(at_hour(hour, make())) for hour in hours for make in hours[hour]]
    page = show(analyses)
    page.get_by_role("link", name="Issues").click()
    card = page.locator(".issue")
    first, last = (
        page.evaluate(
            "(ms) => new Date(ms).toJSON()", each.trace.runs[0].steps[0].start_ns // 10**6
        ).replace("T", " ")[:19]
        for each in (analyses[2], analyses[6])
    )
    for text in [
        "25% of all runs",
        f"first {first}, last {last} UTC",
        "50% in the worst hour (1 of 2 runs)",
        "0 tokens of 220 in these runs",
        analyses[2].report.root_cause.advice,
    ]:
        expect(card).to_contain_text(text)
    expect(card.locator(".bars")).to_have_attribute("aria-label", "0%, " * 9 + "25%, 50%")
    card.get_by_role("link", name="2 runs").click()
    expect(runs(page)).to_have_count(2)


def test_the_error_graph_says_what_to_repair_first_and_leads_to_those_runs(show):
    page = show([make() for make in [limited_then_looping, healthy_run] * 6])
    page.get_by_role("link", name="Error graph").click()
    sentence = page.locator(".repair p").first
    expect(sentence).to_have_text(
        "Repair Rate Limiting first. It is in 6 runs, and here it tends to precede Resource Abuse."
    )
    sentence.get_by_role("link").click()
    expect(page.locator("#shown")).to_contain_text("6 of 12 runs with Rate Limiting")
    expect(page.locator("#step h3")).to_contain_text("quota")


def test_without_a_link_the_commonest_root_cause_is_repaired_first(show):
    page = show(mixed())
    page.get_by_role("link", name="Error graph").click()
    expect(page.locator(".repair")).to_contain_text("Repair Resource Abuse first")
    page.locator(".repair").get_by_role("link", name="2 runs").click()
    expect(runs(page)).to_have_count(2)
