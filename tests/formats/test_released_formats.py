"""The files here were written by release 0.1.0, and stand for those that users keep.

Never edit or regenerate them. No test pins a score, which may move when a signal is corrected.
"""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution import analyze
from otel_attribution.bundle import load_bundle, save_bundle
from otel_attribution.cli.main import main
from otel_attribution.demo.app import new_provider, play
from otel_attribution.error_graph.inference import load_graph
from otel_attribution.ingest.files.episodes import read_episodes
from otel_attribution.ingest.files.labels import read_labels
from otel_attribution.ingest.files.traces import load_traces

HERE = Path(__file__).parent
BUNDLE = HERE / "bundle-1"


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def assert_holds(loaded, stored, path=""):
    """Every stored value is there, under its stored key. Later releases may add keys."""
    if hasattr(loaded, "model_dump"):
        loaded = loaded.model_dump(mode="json", by_alias=True)
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in loaded, f"{path}.{key} is lost"
            assert_holds(loaded[key], value, f"{path}.{key}")
    elif isinstance(stored, list):
        for loaded_item, item in zip(loaded, stored, strict=True):
            assert_holds(loaded_item, item, f"{path}[]")
    else:
        assert loaded == stored, path


def test_a_bundle_opens_whole(tmp_path):
    bundle, (manifest,) = load_bundle(BUNDLE), lines(BUNDLE / "manifest.json")
    assert_holds(bundle.manifest, manifest)
    assert bundle.extractor.same_task == 0.9  # What it was calibrated with.
    save_bundle(bundle, tmp_path)
    for name in ("encoder.onnx", "decoder.onnx"):
        assert (tmp_path / name).read_bytes() == (BUNDLE / name).read_bytes()


def test_a_bundle_flags_its_plain_faults_and_names_their_causes():
    reports, labels = analyze(HERE / "runs.jsonl", BUNDLE), lines(HERE / "labels-1.jsonl")
    assert [report.anomalous for report in reports] == [False, True, True]
    for report, label in zip(reports, labels, strict=True):
        assert (report.calibrated, report.model_version) == (True, "ac4dd8df386d")
        assert (report.root_cause and report.root_cause.span_id) == label["root_cause_span_id"]


def test_a_bundle_stays_calibrated_on_fresh_healthy_runs():
    exporter = InMemorySpanExporter()
    tracer = new_provider(SimpleSpanProcessor(exporter), seed=0).get_tracer("formats")
    for seed in range(5000, 5100):
        play(tracer, seed=seed)
    reports = analyze(exporter.get_finished_spans(), BUNDLE)
    assert [report.calibrated for report in reports] == [True] * 100
    assert sum(report.anomalous for report in reports) <= 4  # It was calibrated to 1%.
    assert 0.25 < sum(report.score for report in reports) / 100 < 0.75


def test_a_graph_opens_whole():
    stored = json.loads((HERE / "graph-1.json").read_text())
    assert len(stored["edges"]) > 1
    assert_holds(load_graph(HERE / "graph-1.json"), stored)


def test_episodes_open_whole():
    path = HERE / "episodes-1.jsonl"
    assert_holds(list(read_episodes(path, pytest.fail)), lines(path))


def test_labels_open_whole():
    path = HERE / "labels-1.jsonl"
    assert_holds(list(read_labels(path).values()), lines(path))


def test_a_recording_opens_with_every_step_and_its_content():
    path = HERE / "recording-1.jsonl"
    stored = {
        span["spanId"]: {a["key"]: next(iter(a["value"].values())) for a in span["attributes"]}
        for line in lines(path)
        for resource in line["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    }
    runs = [run for trace in load_traces([path], pytest.fail) for run in trace.runs]
    steps = [step for run in runs for step in run.steps]
    assert [(run.service, run.outcome.success, run.outcome.score) for run in runs] == [
        ("support-desk", True, 0.9),
        ("support-desk", False, 0.2),
    ]
    assert sorted(step.span_id for step in steps) == sorted(stored)
    for step in steps:
        attributes = stored[step.span_id]
        assert step.agent == attributes["gen_ai.agent.name"]
        assert (step.output_tokens or 0) == int(attributes.get("gen_ai.usage.output_tokens", 0))
        if step.kind == "tool":
            assert step.input == attributes["input.value"]
            assert step.output == attributes.get("output.value")
        else:
            assert step.output or step.tool_calls
    assert [report.anomalous for report in analyze(path, BUNDLE)] == [False, True]


def test_saved_verdicts_survive_being_opened_and_written_again(tmp_path):
    stored = HERE / "verdicts-1.jsonl"
    copy = Path(shutil.copy(stored, tmp_path))
    judge = ["--judge", "openai/scripted", "--write-requests", tmp_path / "requests.jsonl"]
    arguments = ["analyze", HERE / "recording-1.jsonl", *judge, "--verdicts", copy]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.stderr
    assert "warning" not in result.stderr
    assert_holds(lines(copy), lines(stored))


def test_saved_verdicts_open_as_labels():
    path = HERE / "verdicts-1.jsonl"
    labels = read_labels(path)
    assert len(labels) == 2
    for verdict in lines(path):
        label = labels[verdict["trace_id"]]
        assert label.root_cause_span_id == verdict["root_cause_span_id"]
        assert [e.category for e in label.errors] == [e["category"] for e in verdict["errors"]]
