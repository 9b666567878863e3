import json
import runpy
from dataclasses import replace

import pytest

from benchmarks import datasets
from otel_attribution._internal.errors import AttributionError
from otel_attribution.ingest.files.labels import read_labels
from otel_attribution.ingest.files.traces import load_traces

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

    datasets.convert(tmp_path, tmp_path / "out")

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

    datasets.convert(tmp_path, tmp_path / "out")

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
    assert datasets.convert(shared / "data", tmp_path / "ours").keys() == corpora.keys()
    for name, runs in corpora.items():
        reference["write"](runs, tmp_path / name)
        both = zip(runs, read_back(tmp_path, name), read_back(tmp_path / "ours", name), strict=True)
        for run, (expected_steps, expected_label), (steps, label) in both:
            assert label == expected_label | {"key": run.key, "task": run.task}
            if run.key != MONOLOGUE:
                assert list(map(comparable, steps)) == list(map(comparable, expected_steps))
