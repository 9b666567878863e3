import json
from dataclasses import astuple, replace

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import rebuild
from benchmarks.datasets import read_corpora
from benchmarks.datasets.run_lists import write_lists
from otel_attribution.bundle import load_bundle
from otel_attribution.demo import record
from otel_attribution.error_graph.inference import load_graph
from otel_attribution.training import default, token_table
from otel_attribution.training.train import CONFIGURATIONS
from otel_attribution.training.vae.train_loop import Schedule

RUNS = 40
TOKENS = ["a", "the", *(f"word{n}" for n in range(200))]


def banking_run(number):
    failed = number % 4 == 0
    call = {"function": "get_balance", "args": {"account": f"A-{number}"}}
    messages = [
        {"role": "user", "content": f"What is in account A-{number}?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "Error: no account" if failed else f"{number}5 dollars"},
        {"role": "assistant", "content": f"You have {number}5 dollars."},
    ]
    task = {"suite_name": "banking", "user_task_id": f"user_task_{number % 5}"}
    return task | {"utility": not failed, "messages": messages}


def save_runs(data, numbers):
    (data / "agentdojo").mkdir(parents=True, exist_ok=True)
    lines = (json.dumps(banking_run(number)) + "\n" for number in numbers)
    (data / "agentdojo/banking.jsonl").write_text("".join(lines))


@pytest.fixture
def paths(tmp_path, monkeypatch):
    """Tiny listed data, brief training, and random vectors in place of MiniLM's."""
    vectors = np.random.default_rng(0).normal(size=(len(TOKENS), 384)).astype(np.float32)
    brief = replace(CONFIGURATIONS["predictive"], schedule=Schedule(min_updates=2, max_updates=2))
    monkeypatch.setattr(token_table, "embed_tokens", lambda: (TOKENS, vectors))
    monkeypatch.setitem(CONFIGURATIONS, "predictive", brief)
    monkeypatch.setattr(default, "MAX_UPDATES", 2)
    monkeypatch.setattr(default, "SYNTHETIC_RUNS", 10)
    monkeypatch.setattr(record, "RECORDED_SEEDS", range(20))
    names = ("lists", "table.npz", "model", "graph.json", "demo")
    paths = rebuild.Paths(*(tmp_path / name for name in names))
    save_runs(tmp_path / "data", range(RUNS))
    write_lists(read_corpora(tmp_path / "data"), paths.run_lists)
    return paths


def test_one_command_builds_every_file_from_the_listed_runs_alone(paths, tmp_path):
    save_runs(tmp_path / "data", reversed(range(RUNS + 10)))

    result = CliRunner().invoke(rebuild.main, [str(tmp_path / "data"), "--token-table"], obj=paths)

    assert result.exit_code == 0, result.output
    with np.load(paths.table) as table:
        assert table["tokens"].tobytes().decode().split("\n") == TOKENS
        assert table["vectors"].shape == (len(TOKENS), 128)
    model, demo = load_bundle(paths.model).manifest, load_bundle(paths.demo).manifest
    assert (model.calibration, model.provenance.healthy_runs) == (None, RUNS * 3 // 4)
    assert [source.split()[0] for source in model.provenance.sources] == [
        "AgentDojo's",
        "Successful",
    ]
    assert load_graph(paths.graph).traces == RUNS
    assert demo.calibration
    assert demo.provenance.healthy_runs == 20


def test_a_missing_run_is_named_and_nothing_is_written(paths, tmp_path):
    save_runs(tmp_path / "data", range(1, RUNS))

    result = CliRunner().invoke(rebuild.main, [str(tmp_path / "data")], obj=paths)

    assert result.exit_code == 1
    assert "1 of the 40 listed runs" in result.output
    assert "agentdojo/banking/user_task_0/0" in result.output
    assert [path for path in astuple(paths) if path.exists()] == [paths.run_lists]
