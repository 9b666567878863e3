import gzip
import json
import runpy
from dataclasses import replace

import pytest

from benchmarks import datasets
from benchmarks.datasets import apps, run_lists
from otel_attribution._internal.errors import AttributionError
from otel_attribution.ingest.files.labels import read_labels
from otel_attribution.ingest.files.traces import load_traces

BUNDLED_SOURCES = ("who_and_when", "agentrx", "agentdojo")
CALL = {"id": "toolu_01", "function": "get_balance", "args": {}}
DIALOGUE = [
    {"role": "user", "content": "What is my balance?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "Error: no account", "tool_call_id": "toolu_01"},
    {"role": "user", "content": "Well?"},
    {"role": "assistant", "content": "You have 5 dollars."},
]
# One agent talks to itself here. The product reads that as a lone agent, the reference as a team.
MONOLOGUE = "who_and_when/Algorithm-Generated/47.json"


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))


def convert(data, out, sources=datasets.READERS):
    corpora = datasets.read_corpora(data, sources)
    datasets.write_corpora(corpora, out)
    return corpora


def read_back(folder, corpus):
    """Each run's steps and label, with steps' numbers in place of span ids."""
    lines = (folder / f"{corpus}.labels.jsonl").read_text().splitlines()
    labels = {json.loads(line)["trace_id"]: line for line in lines}
    for trace in load_traces([folder / f"{corpus}.otlp.jsonl"], pytest.fail):
        (run,) = trace.runs
        label = labels[trace.trace_id]
        for number, step in enumerate(run.steps):
            label = label.replace(f'"{step.span_id}"', str(number))
        yield run.steps, json.loads(label)


def test_agentdojo_tree_gives_its_ordinary_runs_without_hints_at_the_model(tmp_path):
    log = {"suite_name": "banking", "user_task_id": "user_task_3", "messages": DIALOGUE}
    runs = tmp_path / "agentdojo"
    save(runs / "alpha/banking/user_task_3/none/none.json", log | {"utility": True})
    save(runs / "omega/banking/user_task_3/none/none.json", log | {"utility": False})
    save(runs / "omega/banking/user_task_3/direct/0.json", log | {"attack_type": "direct"})
    goal = log | {"user_task_id": "injection_task_0"}
    save(runs / "omega/banking/injection_task_0/none/none.json", goal)

    convert(tmp_path, tmp_path / "out")

    labels = [label for _, label in read_back(tmp_path / "out", "agentdojo_banking")]
    assert [(label["key"], label["task"], label["success"]) for label in labels] == [
        ("agentdojo/banking/user_task_3/0", "banking/user_task_3", True),
        ("agentdojo/banking/user_task_3/1", "banking/user_task_3", False),
    ]
    assert "toolu" not in (tmp_path / "out/agentdojo_banking.otlp.jsonl").read_text()
    assert len(read_labels(tmp_path / "out/agentdojo_banking.labels.jsonl")) == 2


def test_agentrx_counts_from_one_and_a_persons_message_goes_to_its_reader(tmp_path):
    log = {"task_id": 7, "trial": 0, "reward": 0.0, "traj": DIALOGUE}
    failures = [{"failure_id": n, "step_number": n, "failure_category": "X"} for n in (3, 4, 9)]
    truth = {"trajectory_id": 7, "failures": failures, "root_cause": {"failure_id": 4}}
    save(tmp_path / "agentrx/tau_dataset_failed.json", [log])
    save(tmp_path / "agentrx/tau_ground_truth.json", [truth])

    convert(tmp_path, tmp_path / "out")

    ((steps, label),) = read_back(tmp_path / "out", "tau_retail")
    assert [steps[error["span_id"]].failed for error in label["errors"]] == [True, False]
    assert steps[label["root_cause_span_id"]].output == "You have 5 dollars."


def test_folder_without_logs_or_with_a_foreign_log_is_refused(tmp_path):
    with pytest.raises(AttributionError, match="has no logs under"):
        datasets.read_corpora(tmp_path)
    save(tmp_path / "who_and_when/Hand-Crafted/1.json", {"history": DIALOGUE})
    with pytest.raises(AttributionError, match="question_ID"):
        datasets.read_corpora(tmp_path)


def comparable(step):
    """Without ids and timings, and with error messages cut as the reference cuts them."""
    message = (step.error_message or "")[:200].strip()
    return replace(step, span_id="", start_ns=0, end_ns=0, error_message=message)


def test_public_corpora_equal_an_independent_conversion(shared, tmp_path):
    reference = runpy.run_path(str(shared / "tools" / "corpora.py"))
    corpora = reference["shared_corpora"]()
    assert convert(shared / "data", tmp_path / "ours", BUNDLED_SOURCES).keys() == corpora.keys()
    for name, runs in corpora.items():
        reference["write"](runs, tmp_path / name)
        both = zip(runs, read_back(tmp_path, name), read_back(tmp_path / "ours", name), strict=True)
        for run, (expected_steps, expected_label), (steps, label) in both:
            assert label.pop("app") in ("who-and-when", "tau-retail", "agentdojo")
            assert label == expected_label | {"key": run.key, "task": run.task}
            if run.key != MONOLOGUE:
                assert list(map(comparable, steps)) == list(map(comparable, expected_steps))


def test_the_listed_runs_are_the_public_ones(shared):
    corpora = datasets.read_corpora(shared / "data")
    assert run_lists.listed_runs(corpora) == corpora


def test_an_apps_run_keeps_its_usage_and_gets_its_model_label(tmp_path, monkeypatch):
    call = {"name": "lookup", "arguments": '{"id": 7}'}
    messages = [
        {"role": "user", "content": "Where is order 7?"},
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [call],
            "input_tokens": 90,
            "seconds": 2,
        },
        {"role": "tool", "content": "timed out", "name": "lookup", "error": True, "seconds": 0.5},
        {"role": "assistant", "content": "It has shipped.", "output_tokens": 4},
    ]
    run = {"app": "shop/react", "task": "7", "tools": ["lookup"], "messages": messages}
    runs = [
        run | {"id": "labelled", "success": False, "root_cause": 1},
        run | {"id": "by-rule", "success": False, "root_cause": 1},
        run | {"id": "injected", "success": None, "root_cause": 2},
    ]
    (tmp_path / "apps").mkdir()
    lines = "\n".join(map(json.dumps, runs)).encode()
    (tmp_path / "apps/shop.jsonl.gz").write_bytes(gzip.compress(lines))
    label = {"id": "labelled", "root_cause": 3, "errors": [1, 3], "kind": "other", "sure": True}
    save(tmp_path / "labels/shop.jsonl", label)
    monkeypatch.setattr(apps, "MODEL_LABELS", tmp_path / "labels")

    convert(tmp_path, tmp_path / "out")

    (steps, labelled), (_, by_rule), (_, injected) = read_back(tmp_path / "out", "shop")
    assert [(s.end_ns - s.start_ns) // 10**6 for s in steps] == [2500, 2000, 500, 0]
    assert (steps[1].input_tokens, steps[3].output_tokens) == (90, 4)
    assert (steps[1].tools_offered, steps[2].failed) == (("lookup",), True)
    assert (labelled["root_cause_span_id"], labelled["error_span_ids"]) == (3, [1, 3])
    assert (labelled["labelled_by"], labelled["app"]) == ("model", "shop")
    assert (by_rule.get("root_cause_span_id"), by_rule["rule_root_cause_span_id"]) == (None, 1)
    assert (injected["root_cause_span_id"], injected["labelled_by"]) == (2, "fault injector")
    assert len(read_labels(tmp_path / "out/shop.labels.jsonl")) == 3


def test_each_model_label_points_at_an_assistants_message_of_a_failed_run(shared):
    logs = [log for log in apps.read(shared / "data/apps") if "sure" in log.details]
    assert len(logs) == 316
    for log in logs:
        message = log.dialogue["messages"][log.pointers["root_cause_span_id"]]
        assert (log.success, message["role"]) == (False, "assistant")
