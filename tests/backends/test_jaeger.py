import shlex

import pytest

from otel_attribution.demo.script import FAULTS, PLAIN_FAULTS
from otel_attribution.schemas import attributes as names
from tests.backends.jaeger import as_tag, jaeger_with_demo
from tests.backends.programs import INTEGRATIONS
from tests.backends.screenshot import MAX_BYTES, take_screenshot

pytestmark = pytest.mark.backend

SEARCHES = [
    line
    for line in (INTEGRATIONS / "jaeger/searches.txt").read_text().splitlines()
    if line and not line.startswith("#")
]


@pytest.fixture(scope="module")
def jaeger():
    with jaeger_with_demo() as jaeger:
        yield jaeger


def tags_of(span):
    return {tag["key"]: tag["value"] for tag in span["tags"]}


def test_the_flag_finds_the_faulty_runs_and_each_points_at_its_broken_step(jaeger):
    causes = []
    for trace in jaeger.search({names.TRACE_ANOMALOUS: "true"}):
        spans = {span["spanID"]: span for span in trace["spans"]}
        [root] = [tags_of(span) for span in spans.values() if not span["references"]]
        cause = spans[root[names.ROOT_CAUSE_SPAN_ID]]
        assert tags_of(cause)[names.ROLE] == "root_cause"
        causes.append((root[names.ROOT_CAUSE_AGENT], cause["operationName"]))

    assert len(causes) == len(FAULTS + PLAIN_FAULTS)
    assert set(causes) == {
        ("shipping", "execute_tool track_parcel"),
        ("billing", "execute_tool get_payment"),
        ("billing", "execute_tool issue_refund"),
        *((agent, "chat scripted") for agent in ("policy", "billing", "shipping", "supervisor")),
    }


def test_jaeger_holds_each_span_once_with_every_attribute(jaeger):
    stored = [span for trace in jaeger.search() for span in trace["spans"]]
    tags = {span["spanID"]: tags_of(span) for span in stored}

    assert len(stored) == len(tags) == len(jaeger.sent)
    for span in jaeger.sent:
        expected = {key: as_tag(value) for key, value in span.attributes.items()}
        assert expected.items() <= tags[span.span_id].items()


@pytest.mark.parametrize("search", SEARCHES)
def test_each_shipped_search_finds_some_runs_and_not_all(jaeger, search):
    tags = dict(pair.split("=") for pair in shlex.split(search))

    assert 0 < len(jaeger.search(tags)) < len(jaeger.search())


def test_a_user_reaches_the_root_cause_from_the_search_page(jaeger, tmp_path):
    picture = tmp_path / "jaeger.png"

    shown = take_screenshot(jaeger, picture)

    assert "get_payment returned an error" in shown
    assert "root_cause" in shown
    assert picture.stat().st_size < MAX_BYTES
