import json
import os
import subprocess
import sys

import pytest

from otel_attribution.ingest.files.labels import read_labels
from tests.judge.scripts import (
    EDGE,
    MODEL,
    answer_batch,
    both_stages,
    chatter,
    error,
    is_second_stage,
    prompt,
    verdict_json,
)
from tests.support.scripted_model import Fail, Hang
from tests.support.trace_files import crashed_run, healthy_run, otlp_line, read, write

BLAME = verdict_json(error(1))


@pytest.fixture
def runs():
    return [crashed_run(), healthy_run(), chatter(30)]


@pytest.fixture
def traces(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(tmp_path / "traces.jsonl", "".join(map(otlp_line, runs)))


@pytest.fixture
def judge(analyze, traces):
    return lambda *options: analyze(traces, "--judge", MODEL, "--json", *options)


def reports(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def sources(result):
    return [report["source"] for report in reports(result)]


def test_flagged_runs_are_judged_and_the_verdict_reaches_every_output(serve, judge, runs):
    serve(lambda request: both_stages(request.body))
    result = judge("--otlp-out", "scored.jsonl")
    crashed = reports(result)[0]
    assert sources(result) == ["judge", "model", "judge"]
    assert crashed["root_cause"]["span_id"] == runs[0][1].span_id
    assert [e["category"] for e in crashed["errors"]] == [EDGE.source, EDGE.target]
    assert read("scored.jsonl")[0][0].attributes["attribution.source"] == "judge"
    assert "judge: 2 traces judged; 400 tokens in and 40 out" in result.stderr


def test_judge_all_takes_unflagged_runs_too(serve, judge):
    serve(lambda request: BLAME)
    assert [report["anomalous"] for report in reports(judge("--judge-all"))] == [True] * 3


def test_the_tree_shows_each_of_the_judges_errors_as_plain_text(serve, analyze, traces):
    minor = error(2, "Rate Limiting", evidence="[red]too\x1b[2J fast", confidence=0.4)
    serve(lambda request: verdict_json(error(1), minor))
    printed = analyze(traces, "--judge", MODEL, "--guidance", "none").stdout
    assert "Why    it chose the wrong order" in printed
    assert "(confidence 80%, by the judge)" in printed
    assert r"Rate Limiting (judge, 40%): [red]too\x1b[2J fast" in printed


def test_traces_are_judged_at_once_and_reported_in_order(serve, judge, runs):
    def script(request):
        if "order 7" not in prompt(request.body):
            model.release()
        return Hang(BLAME)

    model = serve(script)
    result = judge("--call-timeout", "30")
    assert [report["trace_id"] for report in reports(result)] == [r[0].trace_id for r in runs]
    assert sources(result) == ["judge", "model", "judge"]


def test_a_second_run_pays_only_for_what_the_first_left(serve, judge, tmp_path):
    model = serve([BLAME, Fail(401), BLAME])
    options = "--verdicts", "verdicts.jsonl", "--concurrency", "1"
    first = judge(*options)
    assert sources(first) == ["judge", "model", "model"]
    assert "judging has stopped: cannot call" in first.stderr
    with (tmp_path / "verdicts.jsonl").open("a") as stream:
        stream.write('{"version": 1, "trace_id": "cut o')
    second = judge(*options)
    assert (sources(second), len(model.requests)) == (["judge", "model", "judge"], 3)
    assert "1 trace judged, 1 from saved verdicts" in second.stderr
    assert [len(label.errors) for label in read_labels("verdicts.jsonl").values()] == [1, 1]


def test_a_saved_verdict_is_not_used_for_other_settings(serve, judge):
    model = serve(lambda request: BLAME)
    judge("--verdicts", "verdicts.jsonl")
    judge("--verdicts", "verdicts.jsonl", "--strategy", "all-at-once")
    assert (len(model.requests), len(read_labels("verdicts.jsonl"))) == (4, 2)


def test_the_spending_cap_stops_the_judge_and_not_the_report(serve, judge):
    model = serve([])
    result = judge("--max-dollars", "0.01")
    assert (sources(result), model.requests) == (["model"] * 3, [])
    assert result.stderr.count("spending cap") == 1


def test_batch_mode_takes_a_round_a_stage(judge, tmp_path):
    requests = tmp_path / "requests.jsonl"
    assert "wrote 2 requests" in judge("--write-requests", requests).stderr
    line = json.loads(requests.read_text().splitlines()[0])
    assert (line["method"], line["url"]) == ("POST", "/v1/chat/completions")
    assert (line["body"]["model"], len(line["custom_id"]) <= 64) == ("scripted", True)
    answer_batch(requests, tmp_path / "1.jsonl", both_stages)

    second = judge("--read-replies", "1.jsonl", "--write-requests", requests)
    assert [len(report["errors"]) for report in reports(second)] == [1, 0, 1]
    assert "2 judged in part" in second.stderr
    assert all(map(is_second_stage, answer_batch(requests, tmp_path / "2.jsonl", both_stages)))

    last = judge("--read-replies", "1.jsonl", "--read-replies", "2.jsonl")
    assert [len(report["errors"]) for report in reports(last)] == [2, 0, 2]
    assert "2 traces judged; no request is left" in last.stderr


@pytest.mark.parametrize("strategy", ["all-at-once", "step-by-step", "binary-search"])
@pytest.mark.parametrize("distill", [(), ("--no-distill",)])
def test_every_strategy_comes_to_an_end_in_batch_mode(judge, tmp_path, strategy, distill):
    def script(body):
        if '"group"' in prompt(body):
            return '{"group": "first"}'
        return verdict_json() if "Is S0 itself" in prompt(body) else BLAME

    requests = tmp_path / "requests.jsonl"
    options = ["--strategy", strategy, *distill, "--write-requests", requests]
    for number in range(8):
        result = judge(*options)
        if not answer_batch(requests, tmp_path / f"{number}.jsonl", script):
            break
        options += ["--read-replies", f"{number}.jsonl"]
    assert "2 traces judged; no request is left" in result.stderr
    assert sources(result) == ["judge", "model", "judge"]


def test_a_failed_or_unusable_batch_reply_is_asked_for_again(judge, tmp_path):
    requests, replies = tmp_path / "requests.jsonl", tmp_path / "replies.jsonl"
    judge("--write-requests", requests)
    answer_batch(requests, replies, lambda body: "It was the tool.")
    prose, lost = map(json.loads, replies.read_text().splitlines())
    lost |= {"response": None, "error": {"code": "batch_expired"}}
    write(replies, f"{json.dumps(prose)}\nnot json\n{json.dumps(lost)}\n")
    result = judge("--read-replies", replies, "--write-requests", requests)
    again = answer_batch(requests, tmp_path / "more.jsonl", lambda body: BLAME)
    assert [len(body["messages"]) for body in again] == [2, 4]
    assert "line 2: is not a reply" in result.stderr
    assert "an error in place of a reply for 1" in result.stderr


def test_batch_requests_are_the_same_in_any_process_and_need_no_litellm(judge, traces, tmp_path):
    judge("--write-requests", "here.jsonl")
    code = "import sys; sys.modules['litellm'] = None; "
    code += "from otel_attribution.cli.main import main; main()"
    options = "--judge", MODEL, "--write-requests", "there.jsonl"
    command = [sys.executable, "-c", code, "analyze", traces, *options]
    subprocess.run(
        command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, check=True
    )
    assert (tmp_path / "here.jsonl").read_text() == (tmp_path / "there.jsonl").read_text()


def test_a_graph_brings_its_own_taxonomy(judge, tmp_path):
    edge = {"source": "Step Repetition", "target": "Premature Termination"}
    edge |= dict.fromkeys(("precedence", "probability_raising", "score"), 0.9)
    write(tmp_path / "graph.json", {"version": 1, "taxonomy": "mast", "edges": [edge]})
    judge("--graph", "graph.json", "--write-requests", "requests.jsonl")
    asked = (tmp_path / "requests.jsonl").read_text()
    assert "Step Repetition -> Premature Termination (observed, 0.90)" in asked
    assert "Rate Limiting:" not in asked
    assert judge("--graph", "graph.json", "--taxonomy", "trail").exit_code == 2


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--write-requests", "traces.jsonl"], "is also an input"),
        (["--write-requests", "-"], "standard output"),
        (["--write-requests", "a", "--read-replies", "a"], "overwrite"),
        (["--read-replies", "traces.jsonl"], "is not a reply"),
        (["--read-replies", "missing.jsonl"], "missing.jsonl"),
        (["--verdicts", "traces.jsonl"], "is not a verdict"),
        (["--max-dollars", "nan"], "above 0"),
        (["--taxonomy", "nope"], "no taxonomy is called"),
    ],
)
def test_bad_options_are_refused_and_lose_nothing(judge, traces, options, complaint):
    before = traces.read_text()
    result = judge(*options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr
    assert traces.read_text() == before


def test_the_judges_options_need_a_judge(analyze, traces):
    result = analyze(traces, "--judge-all")
    assert (result.exit_code, "add --judge MODEL" in result.stderr) == (2, True)
