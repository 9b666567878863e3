"""Credentials, retries, interruptions and bad input."""

import socket
from datetime import UTC, datetime

import pytest

from otel_attribution.fetching.query import parse_time
from tests.fetching.downloads import fetch, fetched_ids, ids, runs, spans_of
from tests.fetching.servers import JaegerV3, Phoenix, Server, Tempo

KEY = {"OTEL_ATTRIBUTION_FETCH_HEADERS": "authorization=Bearer%20secret-1"}


@pytest.mark.parametrize(("kind", "header"), [(JaegerV3, "x-tenant"), (Tempo, "X-Scope-OrgID")])
def test_credentials_and_tenant_go_with_every_request(start, kind, header):
    server = start(kind(runs(1)))

    fetch(server.option, server.url, "--tenant", "blue", "--header", "X-Key: a:b", **KEY)

    sent = {
        (r.headers["Authorization"], r.headers[header], r.headers["x-key"]) for r in server.requests
    }
    assert sent == {("Bearer secret-1", "blue", "a:b")}


def test_keys_for_other_servers_are_not_sent(start):
    keys = {"PHOENIX_API_KEY": "key", "OTEL_EXPORTER_OTLP_HEADERS": "authorization=other"}
    phoenix, tempo = start(Phoenix(runs(1))), start(Tempo(runs(1)))

    for server in (phoenix, tempo):
        fetch(server.option, server.url, **keys)

    assert {request.headers["Authorization"] for request in phoenix.requests} == {"Bearer key"}
    assert {request.headers["Authorization"] for request in tempo.requests} == {None}


def test_a_redirect_to_another_origin_is_not_followed(start, each_backend):
    server, other = each_backend(runs(1)), start(Server())
    server.script = lambda request: (302, b"", {"Location": f"{other.url}/login?code=secret-2"})

    result = fetch(server.option, server.url, exit_code=2, **KEY)

    assert other.requests == []
    assert f'it redirects to "{other.url}"' in result.stderr
    assert "secret" not in result.output


def test_a_redirect_within_the_server_is_followed(start):
    server = start(Tempo(spans := runs(1)))
    moved = 307, b"", {"Location": f"/api/v2/traces/{spans[0].trace_id}?moved=1"}
    server.script = lambda request: None if request.lists else moved

    assert fetched_ids("--tempo", server.url) == ids(spans)


def test_a_refusal_is_explained_without_any_secret(each_backend, waits):
    server = each_backend([])
    server.script = lambda request: (401, b"secret-1, secret-2, secret-3 or secret-4 has expired")
    url = server.url.replace("//", "//me:secret-2@") + "/prefix/?key=secret-3"

    result = fetch(server.option, url, "--header", "X-Key: secret-4", exit_code=2, **KEY)

    assert "has expired" in result.stderr
    assert "OTEL_ATTRIBUTION_FETCH_HEADERS" in result.stderr
    assert "secret" not in result.output
    assert (server.requests[0].path[:8], server.requests[0]["key"]) == ("/prefix/", "secret-3")
    assert waits == []


def test_busy_and_broken_replies_are_retried(each_backend, waits):
    server = each_backend(spans := runs(1))
    cut = 200, b"{", {"Content-Length": 99}
    failures = iter([(429, b"", {"Retry-After": "7"}), (503, b""), cut, (200, b'{"data": [')])
    server.script = lambda request: next(failures, None)

    assert fetched_ids(server.option, server.url) == ids(spans)
    assert (len(waits), waits[0]) == (4, 7)


def test_a_server_that_is_down_is_retried_and_then_named(waits):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        result = fetch("--tempo", url, exit_code=2)

    assert f"cannot fetch from {url}: the connection failed" in result.stderr
    assert len(waits) == 5


@pytest.mark.parametrize("option", ["--jaeger", "--tempo", "--phoenix"])
@pytest.mark.parametrize(
    "reply", [None, (200, b"<html>"), (200, b"OK"), (200, {"data": 1, "traces": [1]})]
)
def test_another_kind_of_server_is_an_error_and_not_an_empty_result(start, option, reply):
    server = start(Server())
    server.script = lambda request: reply

    assert "URL" in fetch(option, server.url, "--service", "shop", exit_code=2).stderr


def test_an_interrupted_download_keeps_the_old_file_and_resumes(start, tmp_path):
    server = start(Tempo(spans := runs(40)))
    (out := tmp_path / "runs.jsonl").write_text("old")
    server.script = lambda request: (400, b"stop") if len(server.requests) > 30 else None

    failed = fetch("--tempo", server.url, "--out", out, exit_code=2)

    [draft] = tmp_path.glob(".*")
    kept = len(spans_of(draft.read_text())) // 2
    assert (out.read_text(), kept > 10) == ("old", True)
    assert f"is in {draft}; run the command again" in failed.stderr

    with draft.open("a") as stream:
        stream.write('{"resourceSpans": [')  # As a kill would leave it.
    server.script = lambda request: None
    resumed = fetch("--tempo", server.url, "--out", out, "--header", "Attempt: 2")

    assert ids(spans_of(out.read_text())) == ids(spans)
    assert sum("Attempt" in each.headers for each in server.requests) == 1 + 40 - (kept - 1)
    assert "Fetched 40 traces" in resumed.stderr
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("change", [("--service", "other"), ("--since", "10m")])
def test_a_draft_adds_nothing_to_another_query(start, tmp_path, change):
    server = start(Tempo(runs(20)))
    server.script = lambda request: (400, b"stop") if len(server.requests) > 15 else None
    fetch("--tempo", server.url, "--out", out := tmp_path / "runs.jsonl", exit_code=2)
    server.script = lambda request: None

    fetch("--tempo", server.url, "--out", out, *change)

    assert out.read_text() == ""


def test_no_match_does_not_empty_an_earlier_download(start, tmp_path):
    (out := tmp_path / "runs.jsonl").write_text("old")

    result = fetch("--tempo", start(Tempo()).url, "--out", out, exit_code=2)

    assert "left as it was" in result.stderr
    assert (out.read_text(), list(tmp_path.iterdir())) == ("old", [out])


def test_a_terminal_shows_a_bar_that_reaches_the_end(each_backend):
    server = each_backend(runs(3) + runs(1, "other", 3))

    result = fetch(server.option, server.url, FORCE_COLOR="1", TERM="xterm")

    assert "100%" in result.stderr
    assert len(spans_of(result.stdout)) == 8


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--jaeger", "x"], "give one of"),
        (["--since", "yesterday"], "'yesterday' is not a time"),
        (["--since", "24"], "'24' is not a time"),
        (["--since", "999999999w"], "is not a time"),
        (["--since", "1h", "--until", "2h"], "--since must be before --until"),
        (["--where", "flag"], "KEY=VALUE"),
        (["--header", "secret"], "--header is malformed"),
        (["--header", "a: secret\r\nb: c"], "--header is malformed"),
        (["--tenant", "a\nb"], "the tenant cannot go in a header"),
        (["--out", "missing/runs.jsonl"], "create its folder first"),
        (["--out", "."], "cannot write"),
        (["--tempo", "localhost:3200"], "not an HTTP URL"),
    ],
)
def test_bad_options_are_refused_before_any_request(start, arguments, problem):
    server = start(Tempo())

    result = fetch("--tempo", server.url, *arguments, exit_code=2)

    assert problem in result.stderr
    assert ("secret" in result.stderr, server.requests) == (False, [])


@pytest.mark.parametrize(
    "text", ["90m", " 1.5h", "1.5 h", "5400s", "2026-03-01T10:30Z", "2026-03-01 12:30:00+02:00"]
)
def test_a_time_is_an_age_or_iso(text):
    now = datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert parse_time(text, now) == (now.timestamp() - 5400) * 10**6
