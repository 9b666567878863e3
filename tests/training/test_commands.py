import json
import shutil
import subprocess
import sys
import zipfile
from random import Random

import pytest

from otel_attribution import analyze
from otel_attribution.bundle import DEFAULT_BUNDLE, load_bundle
from tests.support.spans import agent, llm, tool
from tests.support.trace_files import crashed_run, otlp_line, write

CANARY = "zebracanary7731"


def desk_run(number):
    rng, task = Random(number), f"Where is order {number + 1000}? My password is {CANARY}."
    top = agent("support", task=task)
    return [
        top,
        llm(top, task, calls={"lookup": {"id": number + 1000}}, tokens=(rng.randint(90, 110), 12)),
        tool(top, "lookup", {"id": number + 1000}, f"shipped {CANARY}"),
        llm(top, reply=f"It has shipped, {CANARY}.", tokens=(150, rng.randint(5, 9))),
    ]


def runs_file(path, runs):
    return write(path, "".join(map(otlp_line, runs)))


@pytest.fixture
def traces(tmp_path):
    return runs_file(tmp_path / "runs.jsonl", map(desk_run, range(30)))


@pytest.mark.parametrize("command", ["train", "calibrate"])
def test_a_bundle_is_written_with_a_card_and_without_prompt_text(cli, traces, tmp_path, command):
    out = tmp_path / "models" / "desk"
    result = cli(command, traces, "--out", out, "--false-alarm-rate", "5%")
    assert result.exit_code == 0
    assert all(report.calibrated for report in analyze(traces, out))
    assert "about 5.00% of healthy runs" in (out / "README.md").read_text()
    with zipfile.ZipFile(out / "memory.npz") as arrays:
        contents = [*map(arrays.read, arrays.namelist())]
    contents += [path.read_bytes() for path in out.iterdir()]
    assert not any(b"canary" in content for content in contents)


def test_the_same_seed_gives_the_same_bundle(cli, traces, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli("train", traces, "--out", tmp_path / name, "--seed", seed)
    first, again, other = (load_bundle(tmp_path / name).manifest.version for name in "abc")
    assert first == again != other


def test_the_bundled_ranker_is_the_prior_unless_from_scratch(cli, traces, tmp_path):
    cli("train", traces, "--out", tmp_path / "warm")
    cli("train", traces, "--out", tmp_path / "cold", "--from-scratch")
    warm, cold = (load_bundle(tmp_path / name).manifest for name in ("warm", "cold"))
    assert warm.ranker == load_bundle().manifest.ranker != cold.ranker
    assert cold.provenance.prior is None


def test_labelled_causes_teach_the_ranker(cli, tmp_path):
    runs = [desk_run(number) for number in range(60)]
    labels = [{"trace_id": run[0].trace_id, "root_cause_span_id": run[2].span_id} for run in runs]
    traces = runs_file(tmp_path / "runs.jsonl", runs)
    cli("calibrate", traces, "--out", tmp_path / "before")
    cli(
        "calibrate",
        traces,
        "--labels",
        write(tmp_path / "labels.json", labels[:40]),
        "--out",
        tmp_path / "after",
    )
    fresh = runs_file(tmp_path / "fresh.jsonl", [desk_run(99)])
    before, after = (analyze(fresh, tmp_path / name)[0].steps[2] for name in ("before", "after"))
    assert before.rank > after.rank == 1


def test_failed_runs_alone_train_an_uncalibrated_bundle(cli, tmp_path):
    traces = runs_file(tmp_path / "runs.jsonl", [crashed_run() for _ in range(3)])
    result = cli("train", traces, "--out", tmp_path / "model")
    assert "no real run is healthy" in result.stderr
    assert load_bundle(tmp_path / "model").manifest.calibration is None
    assert cli("calibrate", traces, "--out", tmp_path / "other").exit_code == 2


def test_the_papers_configuration_trains_with_full_minilm(cli, traces, tmp_path):
    assert cli("train", traces, "--out", tmp_path / "paper", "--config", "paper").exit_code == 0
    bundle = load_bundle(tmp_path / "paper")
    assert bundle.extractor.vae.embed_name("lookup").shape == (384,)
    assert not bundle.manifest.vae.predictive
    assert sorted(step.rank for step in analyze(traces, tmp_path / "paper")[0].steps) == [
        1,
        2,
        3,
        4,
    ]


def test_a_listed_error_does_not_make_a_crashed_run_healthy(cli, tmp_path):
    crashed = crashed_run()
    error = {"span_id": crashed[-1].span_id, "category": "Service Errors"}
    labels = write(tmp_path / "labels.json", {"trace_id": crashed[0].trace_id, "errors": [error]})
    traces = runs_file(tmp_path / "runs.jsonl", [crashed, desk_run(1), desk_run(2)])
    result = cli("calibrate", traces, "--labels", labels, "--out", tmp_path / "model")
    assert "2 healthy runs and 1 failed" in result.stdout


def test_calibrating_again_keeps_the_bundles_graph(cli, traces, tmp_path):
    first = shutil.copytree(DEFAULT_BUNDLE, tmp_path / "first")
    write(first / "graph.json", "my graph")
    cli("calibrate", traces, "--model", first, "--out", tmp_path / "second")
    assert (tmp_path / "second" / "graph.json").read_text() == "my graph"


def test_a_folder_of_other_files_is_not_overwritten(cli, traces, tmp_path):
    result = cli("train", traces, "--out", tmp_path)
    assert (result.exit_code, "name a new folder" in result.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == [traces]


def test_labels_of_other_traces_are_refused(cli, traces, tmp_path):
    labels = write(tmp_path / "labels.json", {"trace_id": "f" * 32, "success": False})
    result = cli("train", traces, "--labels", labels, "--out", tmp_path / "model")
    assert (result.exit_code, "no label names a trace" in result.stderr) == (2, True)
    assert not (tmp_path / "model").exists()


def without_torch(*words):
    program = (
        "import sys; sys.modules['torch'] = None; "
        "from otel_attribution.cli.main import main; main()"
    )
    command = [sys.executable, "-c", program, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_calibrate_needs_no_torch_and_train_names_its_extra(traces, tmp_path):
    assert without_torch("calibrate", traces, "--out", tmp_path / "model").returncode == 0
    refused = without_torch("train", traces, "--out", tmp_path / "other")
    (line,) = refused.stderr.splitlines()
    assert (refused.returncode, "[train]" in line) == (2, True)


def edit_manifest(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


DAMAGE = {
    "no such folder": shutil.rmtree,
    "has no manifest.json": lambda folder: (folder / "manifest.json").unlink(),
    "not valid JSON": lambda folder: (folder / "manifest.json").write_text("{"),
    "upgrade otel-attribution": lambda folder: edit_manifest(folder, format_version=3),
    "is damaged (baselines": lambda folder: edit_manifest(folder, baselines={}),
    "copy the whole bundle": lambda folder: (folder / "decoder.onnx").write_bytes(b"\x08"),
    "cannot read": lambda folder: (folder / "memory.npz").unlink(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_bundle_gets_one_line_and_no_output(cli, traces, tmp_path, message):
    DAMAGE[message](folder := shutil.copytree(DEFAULT_BUNDLE, tmp_path / "model"))
    result = cli("analyze", traces, "--model", folder, "--otlp-out", tmp_path / "out.jsonl")
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, message in line) == (2, True)
    assert not (tmp_path / "out.jsonl").exists()
