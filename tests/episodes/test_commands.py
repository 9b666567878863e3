import json

import pytest

from otel_attribution.attribution.root_cause import issue_id
from tests.support.episodes import episode, lines, run_command
from tests.support.spans import agent, span
from tests.support.trace_files import crashed_run, healthy_run, otlp_line, write

OLD = [
    episode(n, signal, f"task {signal}", service_version="1.0") for n, signal in enumerate("aab")
]
NEW = [
    episode(n, signal, f"task {n}", service_version="1.1") for n, signal in enumerate("accc", 10)
]


@pytest.fixture
def file(tmp_path):
    return write(tmp_path / "episodes.jsonl", lines(OLD + NEW))


def objects(text):
    return list(map(json.loads, text.splitlines()))


def test_episodes_prints_only_the_failed_runs(tmp_path):
    crashed = crashed_run()
    traces = write(tmp_path / "t.jsonl", otlp_line(healthy_run()) + otlp_line(crashed) + "{")
    result = run_command("episodes", traces)
    (found,) = objects(result.stdout)
    assert (found["trace_id"], found["task"]["input"]) == (crashed[0].trace_id, "Where is order 7?")
    assert (result.exit_code, "line 3" in result.stderr) == (0, True)
    assert "order 7" not in run_command("episodes", traces, "--no-text").stdout
    assert "1 episode in 1 group" in run_command("cluster", "-", input=result.stdout).stdout


def test_episodes_says_when_there_are_none():
    result = run_command("episodes", "-", input=otlp_line(healthy_run()))
    assert (result.exit_code, result.stdout) == (0, "")
    assert "nothing failed or was flagged in 1 run" in result.stderr


def test_labels_supply_outcomes_to_the_run_at_fault(tmp_path):
    request = span("POST /chat")
    _, second = tops = [agent("desk", request) for _ in range(2)]
    errors = [{"category": "Late"}, {"category": "Wrong Date", "span_id": second.span_id}]
    label = {"trace_id": request.trace_id, "root_cause_span_id": second.span_id, "errors": errors}
    labels = write(tmp_path / "labels.jsonl", label)
    result = run_command("episodes", "-", "--labels", labels, input=otlp_line([request, *tops]))
    (found,) = objects(result.stdout)
    assert found["episode_id"].endswith(second.span_id)
    assert found["evaluation"]["success"] is False
    assert found["evaluation"]["failure_mode_label"] == "Wrong Date"
    assert found["failure_annotation"]["primary_failure_mode"] != "Wrong Date"
    unmatched = run_command("episodes", "-", "--labels", labels, input=otlp_line(healthy_run()))
    assert "no label names a trace" in unmatched.stderr


def test_cluster_describes_each_group(file):
    text = run_command("cluster", file).stdout
    assert text.startswith("7 episodes in 3 groups\n")
    assert (
        "2. saw c\n"
        "   Size     █████████ 3 episodes, 43%\n"
        "   Cause    tool\n"
        "   Kind     c\n"
        "   Where    tool lookup in desk\n"
        "   Shared   service_version=1.1 (100%; 25% in other groups)\n"
        f"   Issues   {issue_id('c', 'desk', 'lookup')}\n"
        "   Examples 11  task 11\n"
    ) in text


def test_cluster_takes_an_empty_file():
    assert run_command("cluster", "-", input="").stdout == "No episodes, so nothing to group.\n"
    assert json.loads(run_command("cluster", "-", "--json", input="").stdout)["groups"] == []


def test_many_groups_are_cut_short():
    text = run_command("cluster", "-", input=lines(episode(n, f"s{n}") for n in range(35))).stdout
    assert (text.count("Examples"), "Not listed: 5 smaller groups" in text) == (10, True)


def test_user_text_stays_text():
    hostile = "[red]a[/]\x1b[2J\n\u202e\ud800"
    given = episode(hostile, hostile, hostile, hostile, model=hostile).model_dump()
    text = run_command(
        "cluster", "-", "--compare", hostile, hostile, input=json.dumps(given)
    ).stdout
    assert text.count(r"[red]a[/]\x1b[2J \u202e\ud800") >= 5
    assert not {"\x1b", "\u202e"} & set(text)


@pytest.mark.parametrize("by_file", [False, True])
def test_two_versions_are_compared(tmp_path, by_file):
    files = [write(tmp_path / name, lines(part)) for name, part in (("old", OLD), ("new", NEW))]
    arguments = ("cluster", *files, "--compare", *(files if by_file else ("1.0", "1.1")))
    groups = json.loads(run_command(*arguments, "--json").stdout)["groups"]
    assert {group["failure_mode"]: group["comparison"] for group in groups} == {
        "a": {"old": 2, "new": 1, "change": "persists"},
        "b": {"old": 1, "new": 0, "change": "gone"},
        "c": {"old": 0, "new": 3, "change": "new"},
    }
    assert "0 3 new 2. saw c" in " ".join(run_command(*arguments).stdout.split())


def test_a_group_is_exported_as_its_distinct_tasks(file, tmp_path):
    result = run_command("cluster", file, "--group", 1, "--export", tmp_path / "set.jsonl")
    tasks = objects((tmp_path / "set.jsonl").read_text())
    assert [(t["input"], t["episode_ids"]) for t in tasks] == [
        ("task a", ["0", "1"]),
        ("task 10", ["10"]),
    ]
    assert "wrote: 2 tasks" in result.stderr
    assert len(objects(run_command("cluster", file, "--export", "-").stdout)) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("episodes.jsonl --compare 1.0 2", "(service_version 1.0, 1.1)"),
        ("episodes.jsonl --group 4 --export out", "no group 4 among 3 groups"),
        ("episodes.jsonl --group 1", "add --export"),
        ("episodes.jsonl --export episodes.jsonl", "also an input"),
        (". --export episodes.jsonl", "also an input"),
        ("textless.jsonl --export out", "episode_text=True"),
        ("missing.jsonl", "missing.jsonl: No such file"),
    ],
)
def test_a_mistake_gives_a_hint_and_writes_nothing(file, monkeypatch, arguments, message):
    monkeypatch.chdir(file.parent)
    write(file.with_name("textless.jsonl"), lines([episode(99)]))
    result = run_command("cluster", *arguments.split())
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert (file.read_text(), file.with_name("out").exists()) == (lines(OLD + NEW), False)
