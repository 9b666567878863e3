"""Every trace once and whole, whatever the API's traps."""

from dataclasses import replace

import pytest

from otel_attribution import analyze
from otel_attribution.fetching import jaeger, query, tempo
from otel_attribution.fetching.query import Query, Window
from tests.fetching.downloads import HOUR_NS, fetch, fetched_ids, ids, run_at, runs, spans_of
from tests.fetching.servers import NO_ROUTE, JaegerV3, Phoenix, Tempo

ODD_NAME = 'a/b" || true } \\ é?#&x=1'


@pytest.fixture
def _small_replies(monkeypatch):
    monkeypatch.setattr(jaeger, "_LIMIT", 10)
    monkeypatch.setattr(tempo, "_LIMIT", 10)


@pytest.mark.usefixtures("_small_replies")
def test_more_traces_than_one_reply_holds_come_once_each(each_backend, tmp_path):
    wanted = runs(60)
    server = each_backend(wanted + runs(3, "other", 600) + run_at(700, 25 * HOUR_NS))

    result = fetch(
        server.option, server.url, "--service", "shop", "--out", out := tmp_path / "a.jsonl"
    )

    assert ids(spans_of(out.read_text())) == ids(wanted)
    assert result.stderr.splitlines() == [f"Fetched 60 traces from {server.option[2:].title()}."]
    assert list(tmp_path.iterdir()) == [out]


def test_without_a_service_all_are_fetched_and_analyze_reads_them(each_backend, tmp_path):
    server = each_backend(runs(2) + runs(1, "other", 2))

    fetch(server.option, server.url, "--out", out := tmp_path / "runs.jsonl")

    assert [len(report.steps) for report in analyze(out)] == [2, 2, 2]
    assert {span.resource.attributes["service.name"] for span in spans_of(out.read_text())} == {
        "shop",
        "other",
    }


def test_a_trace_that_crosses_the_ranges_end_is_whole(each_backend):
    spans = run_at(0, HOUR_NS)
    server = each_backend(spans + run_at(1, HOUR_NS // 2))

    until = query.rfc3339(spans[0].start_ns // 1000 + 1000)
    assert fetched_ids(server.option, server.url, "--until", until) == ids(spans)


def test_a_services_name_is_only_ever_a_name(each_backend):
    server = each_backend(runs(1) + (odd := runs(1, ODD_NAME, 1)))

    assert fetched_ids(server.option, server.url, "--service", ODD_NAME) == ids(odd)


def test_a_span_stored_twice_comes_once_with_its_verdict(each_backend):
    top, tool = run_at(0, HOUR_NS)
    server = each_backend(
        [top, tool, replace(top, attributes=top.attributes | {"attribution.score": 1})]
    )

    found = spans_of(fetch(server.option, server.url).stdout)

    assert ids(found) == ids([top, tool])
    assert "attribution.score" in found[0].attributes


def test_a_trace_without_its_root_is_written_and_warned_of(each_backend):
    _, orphan = run_at(0, HOUR_NS)
    server = each_backend([orphan])

    result = fetch(server.option, server.url)

    assert ids(spans_of(result.stdout)) == ids([orphan])
    assert f"warning: 1 partial trace ({orphan.trace_id}): a span's parent" in result.stderr


def test_the_made_up_parent_of_feedback_is_not_missed(each_backend):
    top, child = run_at(0, HOUR_NS)
    server = each_backend([top, replace(child, name="attribution.feedback", parent_id="f" * 16)])

    result = fetch(server.option, server.url)

    assert (len(spans_of(result.stdout)), "warning" in result.stderr) == (2, False)


def test_no_match_is_a_warning(each_backend):
    server = each_backend(runs(1))

    result = fetch(server.option, server.url, "--since", "10m")

    assert (result.stdout, "warning: no trace matches" in result.stderr) == ("", True)


def test_limit_stops_the_download(each_backend):
    server = each_backend(runs(5))

    assert len(fetched_ids(server.option, server.url, "--limit", 2)) == 4


@pytest.mark.parametrize("kind", [JaegerV3, Phoenix])
def test_attributes_are_checked_where_the_server_does_not(start, kind):
    flagged = run_at(0, HOUR_NS, flag=True, n=7)
    server = start(
        kind(flagged + run_at(1, HOUR_NS, flag=False, n=7) + run_at(2, HOUR_NS, flag=True))
    )

    where = "--where", "flag=true", "--where", "n=7"
    assert fetched_ids(server.option, server.url, *where) == ids(flagged)


@pytest.mark.usefixtures("_small_replies")
@pytest.mark.parametrize("kind", [JaegerV3, Tempo])
def test_too_many_traces_at_one_instant_are_asked_for_with_a_higher_limit(start, kind):
    spans = runs(12, apart_ns=0)[::2]
    server = start(kind(spans))

    assert fetched_ids(server.option, server.url, "--since", "2h") == ids(spans)


def test_traces_past_the_highest_limit_are_warned_of():
    warnings, shares = [], []
    progress = query.Progress(warnings.append, shares.append)

    list(query.search_range(lambda _, n: [0] * n, Window(0, 2), progress, limit=100, unit=1))

    assert ["over 10,000 traces" in each for each in warnings] == [True, True]
    assert sum(shares) == 1


@pytest.mark.parametrize("longest_hours", [168, 24])
def test_tempo_is_searched_in_ranges_that_it_allows(start, longest_hours):
    server = start(Tempo(spans := runs(20, apart_ns=30 * HOUR_NS)))
    server.longest_seconds = longest_hours * 3600

    assert fetched_ids("--tempo", server.url, "--since", "30d") == ids(spans)


def test_tempos_partial_and_vanished_traces_are_warned_of(start):
    server = start(Tempo(runs(3)))
    large, gone, _ = server.traces
    replies = {large: {"trace": server.document(large), "status": "PARTIAL"}, gone: {"trace": {}}}
    server.script = lambda r: (200, reply) if (reply := replies.get(r.path[-32:])) else None

    result = fetch("--tempo", server.url)

    assert len(spans_of(result.stdout)) == 4
    assert f"({large}): over Tempo's max_bytes_per_trace" in result.stderr
    assert f"({gone}): found by the search, but Tempo gave no span" in result.stderr


def test_an_older_tempo_is_read_through_its_first_api(start):
    server = start(Tempo(spans := runs(1)))
    [trace_id] = server.traces
    batches = {"batches": server.document(trace_id)["resourceSpans"]}
    routes = {f"/api/v2/traces/{trace_id}": NO_ROUTE, f"/api/traces/{trace_id}": (200, batches)}
    server.script = lambda request: routes.get(request.path)

    assert fetched_ids("--tempo", server.url) == ids(spans)


def test_traceql_quotes_text_and_tries_each_type():
    asked = Query(Window(0, 1), 'a"\\\n', {"a b": "true", "n": "1 || true"})

    assert tempo.traceql(asked) == (
        r'{ resource.service.name = "a\"\\\n" && (."a b" = "true" || ."a b" = true) '
        '&& (."n" = "1 || true") }'
    )


def test_an_unknown_phoenix_project_is_named(start):
    server = start(Phoenix(runs(1)))

    result = fetch("--phoenix", server.url, "--service", "shpo", exit_code=2)

    assert "Project with name shpo not found" in result.stderr
    assert "--service" in result.stderr


def test_a_cursor_that_repeats_ends_the_download(start):
    server = start(Phoenix())
    server.script = lambda request: (200, {"data": [], "next_cursor": "same"})

    assert "same page again" in fetch("--phoenix", server.url, exit_code=2).stderr
