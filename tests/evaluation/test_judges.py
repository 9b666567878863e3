import json

import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main
from otel_attribution.evaluation import judges
from otel_attribution.evaluation.error_scores import error_scores
from otel_attribution.judge.config import Judge
from tests.judge.scripts import answer_batch, chatter, error, is_second_stage, verdict_json
from tests.support.trace_files import crashed_run, otlp_line, write

FIRST, THEN = "Step Repetition", "Premature Termination"


def values(scores):
    return {measure: round(estimate.value, 3) for measure, estimate in scores.items()}


def test_trails_scores_come_with_precision():
    pairs = [
        ({("a", "X"), ("b", "Y")}, {("a", "X"), ("b", "X"), ("c", "X"), ("d", "X")}),
        ({("a", "X")}, set()),
        (set(), {("a", "Z")}),
    ]
    assert values(error_scores(pairs)) == {
        "weighted_f1": 0.444,  # X scores 2/3 in two traces, and Y nothing in one.
        "macro_f1": 0.222,
        "location_accuracy": 0.5,
        "location_precision": 0.25,
        "joint_accuracy": 0.25,
        "joint_precision": 0.125,
    }


def test_labels_without_spans_get_f1_alone():
    pairs = [({(None, "X"), (None, "Y")}, {("a", "X")}), (set(), set())]
    assert values(error_scores(pairs)) == {"weighted_f1": 0.5, "macro_f1": 0.5}


def test_no_folds_graph_has_seen_its_own_labels():
    ids = [f"{number:032x}" for number in range(200)]
    link = {"Rate Limiting": 1, "Timeout Issues": 2}
    onsets = {each: link if judges.fold_of(each) == 2 else {} for each in ids}
    by_fold = judges.fold_judges(Judge("m"), onsets)
    assert [len(judge.edges) for judge in by_fold] == [1, 1, 0, 1, 1]
    control = judges.control_judges(by_fold)
    assert [[e.weight for e in j.edges] for j in control] == [
        [e.weight for e in j.edges] for j in by_fold
    ]
    assert control[0].edges != by_fold[0].edges


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(runs, labels, *options):
        write(tmp_path / "traces.jsonl", "".join(map(otlp_line, runs)))
        write(tmp_path / "labels.jsonl", "\n".join(map(json.dumps, labels)))
        arguments = ["evaluate", "traces.jsonl", "--labels", "labels.jsonl", *options]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


def test_the_signals_are_scored_on_trail_labels(evaluate):
    run = crashed_run()
    errors = [{"location": run[2].span_id, "category": "service error"}]
    result = evaluate([run], [{"trace_id": run[0].trace_id, "errors": errors}], "--json")
    assert json.loads(result.stdout)["listing"]["model"]["joint_accuracy"]["value"] == 1


def test_a_judge_is_scored_beside_the_model_and_a_random_graph(evaluate, tmp_path):
    runs = [chatter(5, 3, f"Trip {number}") for number in range(40)]
    labels = [{"trace_id": run[0].trace_id, "success": True} for run in runs[20:]]
    for top, _, cause, effect, _ in runs[:20]:
        errors = [(cause, FIRST), (effect, THEN)]
        label = {"trace_id": top.trace_id, "root_cause_span_id": cause.span_id}
        labels += [label | {"errors": [{"span_id": s.span_id, "category": c} for s, c in errors]}]

    def script(body):
        if is_second_stage(body):
            return json.dumps({"errors": [error(3, THEN)]})
        is_labelled = int(body["messages"][1]["content"].split()[2]) < 20
        return verdict_json(error(2, FIRST)) if is_labelled else verdict_json()

    options = ["--judge", "m", "--random-graph", "--write-requests", "requests.jsonl"]
    for name in ("1.jsonl", "2.jsonl"):
        waiting = evaluate(runs, labels, *options)
        answer_batch(tmp_path / "requests.jsonl", tmp_path / name, script)
        options += ["--read-replies", name]
    assert "waiting for a reply" in waiting.stderr
    result = json.loads(evaluate(runs, labels, *options, "--json").stdout)
    assert list(result["locating"])[:3] == ["model", "judge", "judge, random graph"]
    assert result["locating"]["judge"]["step_accuracy"]["value"] == 1
    assert set(result["listing"]) == {"judge", "judge, random graph"}
    assert result["listing"]["judge"]["weighted_f1"]["value"] == 1
    assert result["listing"]["judge, random graph"]["weighted_f1"]["value"] == 0.5
    assert result["judges"]["judge"] == {
        "verdicts": 40,
        "without_verdict": 0,
        "tokens_per_verdict": 165,  # 110 a call, and half of the traces take two.
        "edges_by_fold": [1] * 5,
    }
    printed = evaluate(runs, labels, *options).stdout
    assert "Which errors?" in printed
    assert "judge: 40 verdicts, 165 tokens each, guided by 1 edge" in printed


def test_a_judge_with_no_verdict_gets_no_row_and_sees_no_label(evaluate, tmp_path):
    run = chatter(5, 3)
    run[0].events = []
    label = {"trace_id": run[0].trace_id, "success": False, "answer": "Lisbon"}
    options = "--judge", "m", "--write-requests", "requests.jsonl", "--json"
    result = json.loads(evaluate([run], [label], *options).stdout)
    assert "judge" not in result["detecting"]
    assert result["judges"]["judge"]["without_verdict"] == 1
    asked = (tmp_path / "requests.jsonl").read_text()
    assert "outcome is not recorded" in asked
    assert "Lisbon" not in asked


def test_the_control_needs_a_judge(evaluate):
    result = evaluate([crashed_run()], [], "--random-graph")
    assert (result.exit_code, "add --judge MODEL" in result.stderr) == (2, True)
