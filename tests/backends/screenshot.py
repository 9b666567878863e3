"""Retakes the README's picture: `.venv/bin/python -m tests.backends.screenshot`."""

from playwright.sync_api import sync_playwright

from otel_attribution.demo.app import SERVICE
from otel_attribution.schemas import attributes as names
from tests.backends.jaeger import jaeger_with_demo
from tests.backends.programs import DEADLINE_SECONDS, ROOT, find

MAX_BYTES = 200_000
WIDTH = 1200
SEARCH = f"{names.ROLE}=root_cause gen_ai.tool.name=get_payment"


def take_screenshot(jaeger, path):
    """Searches, opens the run and its root cause as a user would, and returns that step's text."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 1400}, device_scale_factor=1.5)
        page.set_default_timeout(DEADLINE_SECONDS * 1000)
        # This UI's style sheet names an icon font on the internet.
        page.route(lambda url: not url.startswith(jaeger.url), lambda route: route.abort())
        page.goto(f"{jaeger.url}/search?service={SERVICE}")
        page.get_by_placeholder("error=true").fill(SEARCH)
        page.get_by_role("button", name="Find Traces").click()
        page.wait_for_url("**tags=**")
        page.get_by_role("heading", name="1 Trace", exact=True).wait_for()
        page.locator(".ResultItemTitle--title").click()
        page.locator(".span-name", has_text="get_payment").click()
        details = page.locator(".detail-row")
        details.get_by_text("Tags").click()
        _photograph(page, path)
        return details.inner_text()


def _photograph(page, path):
    """From the trace's title to the last of our attributes, without the minimap."""
    page.locator(".TracePageHeader--titleLink").click()
    page.locator(".SpanGraph, .ViewingLayer").first.wait_for(state="detached")
    # The column of names would cut them short.
    page.locator(".VerticalResizer--dragger").drag_to(
        page.locator(".TimelineHeaderRow"), target_position={"x": 340, "y": 20}, force=True
    )
    page.mouse.move(0, 0)
    top = page.locator(".TracePageHeader").bounding_box()["y"]
    last = page.locator(".KeyValueTable--row", has_text="attribution.").last.bounding_box()
    page.screenshot(
        path=path,
        clip={"x": 0, "y": top, "width": WIDTH, "height": last["y"] + last["height"] - top},
        animations="disabled",
        style=".anticon { visibility: hidden }",  # Without their font, they are empty boxes.
    )


if __name__ == "__main__":
    with jaeger_with_demo() as running:
        take_screenshot(running, ROOT / "docs/images/jaeger.png")
