import sys
from base64 import b64decode, b64encode
from hashlib import sha256

import pytest

from otel_attribution.reports.html import run_data
from otel_attribution.schemas.steps import TEXT_LIMIT
from tests.reports.html.pages import (
    MARKUP,
    Parsed,
    judged_run,
    limited_then_looping,
    long_run,
    looping_run,
    page_of,
    run_saying,
)
from tests.support.episodes import analysis_of, run_command
from tests.support.spans import agent, llm, span, tool
from tests.support.trace_files import crashed_run, healthy_run, otlp_line, write


def test_the_command_writes_the_page_and_still_prints(tmp_path):
    runs = write(tmp_path / "runs.jsonl", otlp_line(healthy_run()) + otlp_line(crashed_run()))
    result = run_command("analyze", runs, "--html", tmp_path / "runs.html")
    assert result.exit_code == 0
    assert "root cause" in result.stdout
    text = (tmp_path / "runs.html").read_text()
    assert Parsed(text).data["counts"] == {"runs": 2, "flagged": 1, "traces": 2, "empty": 0}
    assert Parsed(text).data["sources"] == ["runs.jsonl"]
    assert str(tmp_path) not in text


@pytest.mark.parametrize(
    ("source", "target", "hint"),
    [
        ("runs.jsonl", "-", "name a file"),
        ("runs.jsonl", "runs.jsonl", "also an input"),
        ("runs.jsonl", "missing/runs.html", "create its folder"),
        ("absent.jsonl", "old.html", "absent.jsonl"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(tmp_path, monkeypatch, source, target, hint):
    monkeypatch.chdir(tmp_path)
    files = {"runs.jsonl": otlp_line(crashed_run()), "old.html": "old"}
    for name, text in files.items():
        write(tmp_path / name, text)
    result = run_command("analyze", source, "--html", target)
    assert result.exit_code == 2
    assert hint in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_the_worst_run_comes_first_with_its_cause():
    page = Parsed(page_of([healthy_run(), looping_run(), crashed_run()]))
    assert [run["state"] for run in page.runs] == ["failed", "anomalous", "clear"]
    assert page.runs[0]["cause"]["step"] == 2
    assert "track raised ConnectionError" in page.runs[0]["why"]


def test_each_run_of_a_trace_has_its_own_steps_and_ranks():
    request = span("POST /chat")
    good, bad = agent("greeter", request), agent("clerk", request, error="KeyError: 7")
    spans = [request, good, llm(good), bad, tool(bad, "lookup", error="KeyError: 7")]
    page = Parsed(page_of([spans]))
    assert [run["name"] for run in page.runs] == ["clerk", "greeter"]
    assert sorted(step["rank"] for step in page.detail(1)["steps"]) == [1, 2]


def test_the_policy_allows_only_the_pages_own_script_and_style():
    elements = Parsed(page_of([crashed_run()])).elements
    (policy,) = (given["content"] for _, given, _ in elements if "http-equiv" in given)
    rules = dict(rule.split(" ", 1) for rule in policy.split("; "))
    assert (rules["default-src"], rules["img-src"]) == ("'none'", "data:")
    for kind in ("script", "style"):
        (body,) = (body for tag, given, body in elements if tag == kind and "id" not in given)
        digest = b64encode(sha256(body.encode()).digest()).decode()
        assert rules[f"{kind}-src"] == f"'sha256-{digest}'"


def test_markup_in_spans_adds_no_element():
    plain, marked = (Parsed(page_of([run_saying(text)])) for text in ("hello", MARKUP))
    assert [each[:2] for each in marked.elements] == [each[:2] for each in plain.elements]
    assert marked.runs[0]["task"] == MARKUP


@pytest.mark.parametrize("secret", ["ada@example.com", "sk-" + "a1B2" * 8])
def test_text_is_redacted_wherever_it_stands(secret):
    warned = analysis_of(healthy_run())
    warned.report.warnings.append(f"cannot read {secret}")
    text = page_of([run_saying(f"use {secret}"), judged_run(f"it quoted {secret}"), warned])
    assert secret not in text
    assert Parsed(text).runs[0]["task"].startswith("use [")


def test_a_secret_named_in_one_step_is_removed_from_the_task():
    top = agent("desk", task="Log in with hunter2x9")
    assert "hunter2x9" not in page_of([[top, tool(top, "login", {"password": "hunter2x9"})]])


def test_text_is_capped_though_placeholders_lengthen_it():
    top = agent("desk")
    page = Parsed(page_of([[top, tool(top, "read", None, "a@b.co " * 9000)]]))
    assert max(map(len, page.detail()["texts"])) == TEXT_LIMIT


def test_a_huge_run_keeps_every_step_and_the_text_of_its_cause(monkeypatch):
    monkeypatch.setattr(run_data, "RUN_TEXT_LIMIT", 5000)
    detail = Parsed(page_of([long_run(50, "word " * 200)])).detail()
    assert len(detail["steps"]) == 52
    assert "content" in detail["steps"][-1]
    assert sum("textLeftOut" in step for step in detail["steps"]) > 40


def test_a_full_page_leaves_out_the_lowest_scores_and_says_so():
    traces = [*(healthy_run() for _ in range(20)), crashed_run(), healthy_run(), looping_run()]
    page = Parsed(page_of(traces, max_bytes=12_000))
    assert [run["state"] for run in page.runs[:2]] == ["failed", "anomalous"]
    assert page.data["counts"]["runs"] == 23
    assert f"leaves out the {23 - len(page.runs)} runs" in page.data["leftOut"]


def test_issues_count_the_runs_that_a_full_page_leaves_out():
    page = Parsed(page_of([*(crashed_run() for _ in range(9)), looping_run()], max_bytes=1))
    assert len(page.runs) == 1
    assert [issue["size"] for issue in page.data["issues"]["listed"]] == [9, 1]
    assert sum(page.data["issues"]["timeline"]["totals"]) == 10


@pytest.mark.parametrize("has_sklearn", [True, False])
def test_like_failures_are_grouped_in_any_install(monkeypatch, has_sklearn):
    if not has_sklearn:
        monkeypatch.setitem(sys.modules, "sklearn.cluster", None)
    makers = [looping_run] * 3 + [crashed_run] * 2 + [healthy_run]
    page = Parsed(page_of(make() for make in makers))
    states = {run["id"]: run["state"] for run in page.runs}
    groups = [[states[run] for run in group["runs"]] for group in page.data["clusters"]["groups"]]
    assert groups == [["anomalous"] * 3, ["failed"] * 2]
    assert bool(page.data["clusters"]["notes"]) != has_sklearn


def test_enough_runs_give_a_graph_of_their_own():
    assert "too little data" in Parsed(page_of([crashed_run()])).data["graphs"]["own"]["problem"]
    traces = [make() for make in [limited_then_looping, healthy_run] * 6]
    own = Parsed(page_of(traces)).data["graphs"]["own"]
    assert ["Rate Limiting", "Resource Abuse", "observed"] in [edge[:3] for edge in own["edges"]]
    assert b"in 12 traces" in b64decode(own["picture"].partition(",")[2])


def test_warnings_are_counted_and_their_number_is_bounded():
    analysis = analysis_of(healthy_run())
    analysis.report.warnings = [f"problem {number}" for number in range(250)]
    data = Parsed(page_of([analysis, analysis])).data
    assert (data["warnings"][0], len(data["warnings"])) == (["problem 0", 2], 200)
    assert data["counts"]["unlistedWarnings"] == 100
