"""Pages in Chromium. Any error, policy violation or request fails the test that caused it."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from otel_attribution.reports.html.page import MAX_BYTES
from tests.reports.html.pages import page_of


# No wider: while Playwright runs, no other test can start an event loop.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "chromium is not on PATH; run .ci/install-backends"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def show(browser, tmp_path):
    file, problems, pages = tmp_path / "runs.html", [], []

    def open_page(traces, max_bytes=MAX_BYTES, **options):
        file.write_text(page_of(traces, max_bytes=max_bytes), encoding="utf-8")
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url.startswith(file.as_uri()) or problems.append(r.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []
