"""The page in Chromium: what it draws."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from otel_attribution.ingest.files.traces import read_traces
from otel_attribution.schemas.steps import ErrorKind
from tests.reports.html.pages import (
    MARKUP,
    PHONE,
    SELECTED_STEP,
    judged_run,
    long_run,
    mixed,
    run_saying,
    runs,
)
from tests.support.episodes import analysis_of
from tests.support.spans import agent, llm, span, tool
from tests.support.trace_files import crashed_run, healthy_run

pytestmark = pytest.mark.browser


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def overflows(page):
    return page.evaluate(
        "[...document.querySelectorAll('html, #run, .overview')]"
        ".some((node) => node.scrollWidth > node.clientWidth)"
    )


@pytest.mark.parametrize("viewport", [{"width": 1280, "height": 720}, PHONE])
def test_the_first_screen_says_which_run_which_step_and_why(show, viewport):
    page = show(mixed(), viewport=viewport)
    for text in [
        "3 of 4 runs flagged",
        "Failed at step 3: tool track in support",
        "track raised ConnectionError, which ended the run",
        "Where is order 7?",
    ]:
        expect(page.locator("#top, #verdict").get_by_text(text)).to_be_in_viewport(ratio=1)
    expect(page.locator(SELECTED_STEP)).to_contain_text("root cause")
    expect(page.locator("#step")).to_contain_text("carrier is down")


def test_the_chain_leads_to_the_steps_downstream(show):
    page = show([crashed_run()])
    page.click("#verdict .chip.downstream")
    expect(page.locator("#step h3")).to_contain_text("Step 1")
    page.click("#step .chip")
    expect(page.locator("#step h3")).to_contain_text("root cause")


def test_every_kind_of_error_has_a_mark(show):
    top = agent("desk")
    analysis = analysis_of([top, *(tool(top, kind.value) for kind in ErrorKind), tool(top, "z")])
    for step, kind in zip(analysis.trace.runs[0].steps[1:], ErrorKind, strict=False):
        step.error = kind
    marks = show([analysis]).locator("#step-list .mark")
    expect(marks).to_contain_text(
        ["error", "passed it on", "error", "paused", "cancelled", "blocked"]
    )


def test_bars_are_placed_by_time_and_coloured_by_score(show):
    analysis = analysis_of(healthy_run())
    for step, score in zip(analysis.report.steps, [0.2, 0.92, 0.98, 1.0], strict=True):
        step.score = score
    bars = show([analysis]).locator("#step-list .track i")
    expect(bars).to_have_class([f"heat-{level}" for level in range(4)])
    top, *children = (bar.bounding_box() for bar in bars.all())
    assert top["x"] < children[0]["x"] < children[1]["x"] < children[2]["x"]
    assert children[2]["x"] + children[2]["width"] == pytest.approx(top["x"] + top["width"], abs=1)


def test_steps_without_a_clock_are_drawn_in_order(show):
    spans = healthy_run()
    for number, each in enumerate(spans):
        each.start_ns = each.end_ns = number + 1
    page = show([spans])
    expect(page.locator("#axis")).to_contain_text("in order")
    expect(page.locator("#verdict")).not_to_contain_text("1970")


def test_the_keyboard_reaches_every_run_and_step(show):
    page = show(mixed())
    heading, step = page.locator("#verdict h2"), page.locator("#step h3")
    press(page, "j")
    expect(heading).to_contain_text("Anomalous")
    press(page, "k", "ArrowUp")
    expect(step).to_contain_text("Step 2")
    press(page, "ArrowLeft", "ArrowLeft")
    expect(page.get_by_role("treeitem")).to_have_count(1)
    press(page, "c")
    expect(page.locator(SELECTED_STEP)).to_contain_text("root cause")
    press(page, "/", *"kettle")
    expect(runs(page)).to_have_count(1)
    press(page, "Enter", "Enter", "End")
    expect(page.locator("#verdict")).to_contain_text("Trace my kettle")
    expect(step).to_contain_text("Step 7")


def test_a_cluster_opens_its_runs_and_back_returns(show):
    page = show(mixed())
    page.get_by_role("link", name="Clusters").click()
    page.get_by_role("link", name="2 runs").click()
    expect(runs(page)).to_have_count(2)
    expect(page.locator("#verdict")).to_contain_text("identical call to locate")
    page.go_back()
    expect(page.locator("#clusters h2")).to_have_text("3 flagged runs in 2 clusters")


def test_the_address_points_at_a_step(show):
    page = show(traces := mixed())
    press(page, "j", "c", "Home")
    page.wait_for_url(re.compile(f"step={traces[1][0].span_id}"))
    page.reload()
    expect(page.locator("#verdict")).to_contain_text("Find my parcel")
    expect(page.locator("#step h3")).to_contain_text("Step 1")
    page.goto(page.url.partition("#")[0] + "#view=constructor&sort=constructor&step=%")
    expect(runs(page)).to_have_count(4)


def test_the_error_graph_is_drawn_and_spelled_out(show):
    page = show(mixed())
    page.get_by_role("link", name="Error graph").click()
    assert page.locator("#graph img").evaluate("(img) => img.decode().then(() => img.width)") > 0
    expect(page.locator(".edges li").first).to_contain_text("tends to precede")


def test_a_judges_errors_and_the_warnings_are_shown(show):
    analysis = judged_run("it should have asked the carrier")
    analysis.report.warnings = ["some spans were cut; raise the limit"]
    page = show([analysis])
    verdict = page.locator("#verdict")
    expect(verdict).to_contain_text("90% confidence, by the judge")
    expect(verdict.locator(".judged li")).to_contain_text(
        ["asked the carrier", "follows from step 2; by a link that is observed, not validated"]
    )
    expect(verdict).to_contain_text("Some spans were cut")
    page.get_by_role("link", name="Warnings").click()
    expect(page.locator("#warnings")).to_contain_text("raise the limit")


def test_span_text_stays_text_in_every_view(show):
    judged = judged_run(MARKUP)
    judged.report.warnings = [MARKUP]
    page = show([run_saying(MARKUP), judged], viewport=PHONE)
    expect(page.locator("#verdict .task")).to_have_text(MARKUP)
    press(page, "c", "Home", "ArrowDown")
    expect(page.locator("#step pre").first).to_have_text(MARKUP)
    press(page, "j")
    for view in ["Issues", "Clusters", "Warnings", "Runs"]:
        page.locator("#tabs").get_by_role("link", name=view).click()
        expect(page.locator("main > :visible")).to_contain_text("<img src=x")
        assert not overflows(page)
    page.goto(page.url.partition("#")[0] + "#" + urlencode({"run": MARKUP, "error": MARKUP}))
    expect(page.locator("#notice code")).to_have_text(MARKUP)
    page.goto(page.url.partition("#")[0] + "#" + urlencode({"q": MARKUP}))
    expect(page.locator("#run-list mark").first).to_contain_text("</script>")
    expect(page.locator("img")).to_have_count(0)


def test_text_is_not_reordered_and_long_numbers_are_not_rounded(show):
    top = agent("desk", task="pay \u202eevil\x1b")
    page = show([[top, tool(top, "pay", '{"id": 12345678901234567891}')]])
    expect(page.locator("#verdict .task")).to_have_text(r"pay \u202eevil\u001b")
    press(page, "c", "End")
    expect(page.locator("#step pre")).to_contain_text("12345678901234567891")


def test_a_thousand_runs_are_listed_and_searched(show):
    traces = [[agent("desk", task=f"question q{number}x")] for number in range(1000)]
    page = show([*traces, crashed_run()])
    assert runs(page).count() < 50
    page.locator("#run-list").press("End")
    expect(page.locator("#run-list [aria-posinset='1001']")).to_be_in_viewport()
    page.fill("#search", "Q512x")
    expect(page.locator("#verdict")).to_contain_text("question q512x")
    page.check("#flagged")
    expect(page.locator("#shown")).to_have_text("0 of 1,001 runs")


def test_five_thousand_steps_open_at_the_cause_and_are_searched(show):
    page = show([long_run(5000)])
    expect(page.locator(SELECTED_STEP)).to_be_in_viewport()
    expect(page.locator(SELECTED_STEP)).to_contain_text("5,002")
    assert page.get_by_role("treeitem").count() < 60
    page.fill("#find", "p2500x")
    page.press("#find", "Enter")
    expect(page.locator("#step h3")).to_contain_text("Step 2,502")
    page.locator("#map i").first.click()
    expect(page.locator(SELECTED_STEP)).to_be_in_viewport()
    expect(page.locator("#find")).to_be_empty()


def test_a_deep_unfinished_run_is_drawn(show):
    spans = [agent("level", end_ns=None)]
    for depth in range(300):
        spans.append(agent("ab"[depth % 2], spans[-1], end_ns=None))
    page = show([[*spans, llm(spans[-1], reply="Still here.")]])
    press(page, "c", "End")
    expect(page.locator(f"{SELECTED_STEP} .name")).to_be_in_viewport()
    expect(page.locator("#verdict")).to_contain_text("partial trace")


def test_a_narrow_screen_shows_the_list_or_the_run(show):
    page = show(mixed(), viewport=PHONE)
    expect(page.locator("#picker")).to_be_hidden()
    page.get_by_role("button", name="List of runs").click()
    runs(page, name="kettle").click()
    expect(page.locator("#verdict h2")).to_be_in_viewport()
    page.get_by_role("treeitem").first.click()
    expect(page.locator("#step h3")).to_be_in_viewport()
    assert not overflows(page)


def contrast(page, ink, ground):
    """WCAG's ratio between two of the theme's colours."""

    def luminance(name):
        value = page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
        digits = re.sub(r"(.)", r"\1\1", value[1:]) if len(value) == 4 else value[1:]
        red, green, blue = (((byte / 255 + 0.055) / 1.055) ** 2.4 for byte in bytes.fromhex(digits))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    return max(luminance(ink), luminance(ground)) / min(luminance(ink), luminance(ground))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_is_legible_and_can_be_switched(show, scheme):
    page = show([crashed_run()], color_scheme=scheme)
    expect(page.locator("html")).to_have_css("color-scheme", scheme)
    for ink in ["ink", "soft", "link", "bad", "warn"]:
        for ground in ["card", "well", "chosen", "bad-wash", "warn-wash"]:
            assert contrast(page, ink, ground) >= 4.5, (ink, ground)
    page.click("#theme")
    expect(page.locator("html")).not_to_have_css("color-scheme", scheme)


def test_traces_without_runs_give_advice(show):
    page = show([[span("GET /health")]])
    expect(page.locator("#runs")).to_contain_text("doctor")
    page.get_by_role("link", name="Clusters").click()
    expect(page.locator("#clusters")).to_contain_text("nothing to group")


def test_every_run_of_the_framework_captures_opens(show, shared):
    files = sorted((shared / "data" / "frameworks").glob("*.jsonl"))
    page = show(group.spans for group in read_traces(files, lambda _: None))
    for _ in range(int(runs(page).first.get_attribute("aria-setsize"))):
        assert not re.search(r"undefined|NaN|\[object", page.inner_text("main"))
        press(page, "j")
