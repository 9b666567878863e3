"""Links between pages, and paths to pages from the code, lead somewhere."""

import re

import pytest

from tests.docs.pages import PAGES, ROOT

CODE_FOLDERS = ("otel_attribution", "benchmarks", "examples", "integrations", "tests")
CODE_SUFFIXES = {".py", ".md", ".yaml", ".toml", ".js", ".txt", ".traceql"}


def prose(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.S | re.M)


def anchors(path):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(path.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(text):
    return re.findall(r"\]\((?!https?:)(.*?)\)", prose(text))


def resolves(link, source):
    file, _, anchor = link.partition("#")
    target = source.parent / file if file else source
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_anchors_resolve(page):
    assert [link for link in links(PAGES[page]) if not resolves(link, ROOT / page)] == []


def test_pages_that_the_code_names_exist():
    named = {
        (link, path.name)
        for folder in CODE_FOLDERS
        for path in (ROOT / folder).rglob("*")
        if path.suffix in CODE_SUFFIXES
        for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text("utf-8"))
    }

    assert named
    assert [each for each in sorted(named) if not resolves(each[0], ROOT / "README.md")] == []


def test_index_lists_every_page():
    listed = {f"docs/{link}" for link in links(PAGES["docs/README.md"])}

    assert {page for page in PAGES if page.startswith("docs/")} - listed == {"docs/README.md"}
