"""Saving over a bundle, verifying it, and refusing to learn an outage."""

import json
import shutil
from pathlib import Path

import pytest

from otel_attribution import AttributionError, analyze
from otel_attribution import bundle as bundles
from otel_attribution.bundle import load_bundle, save_bundle
from tests.support.shop import fitted, shop_run, shop_spans
from tests.support.trace_files import otlp_line, write

FORMATS = Path(__file__).parents[1] / "formats"
FILES = ["README.md", "decoder.onnx", "encoder.onnx", "manifest.json", "memory.npz"]


@pytest.fixture(scope="module")
def versions():
    return [fitted(map(shop_run, range(count))) for count in (4, 5)]


@pytest.fixture
def folder(versions, tmp_path):
    save_bundle(versions[0], tmp_path / "model")
    return tmp_path / "model"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def before_each_rename(monkeypatch, action):
    rename = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: action() or rename(*paths))


def test_at_every_moment_of_a_save_the_folder_holds_one_whole_bundle(versions, folder, monkeypatch):
    """So a reader gets one, and so does the next process if the writer is killed."""
    seen = []
    before_each_rename(monkeypatch, lambda: seen.append(load_bundle(folder).manifest.version))
    save_bundle(versions[1], folder)
    assert [*dict.fromkeys(seen)] == [each.manifest.version for each in versions]
    assert names(folder) == FILES


@pytest.mark.parametrize("rename", range(10))
def test_an_interrupt_leaves_the_old_or_the_new_bundle(versions, folder, monkeypatch, rename):
    interrupts = iter([*[False] * rename, True])

    def interrupt():
        if next(interrupts, False):
            raise KeyboardInterrupt

    before_each_rename(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_bundle(versions[1], folder)
    assert load_bundle(folder).manifest.version in [each.manifest.version for each in versions]
    save_bundle(versions[1], folder)
    assert names(folder) == FILES


def test_a_load_that_a_save_overtakes_starts_again(versions, folder, monkeypatch):
    read, saves = bundles._read_part, [versions[1]]

    def overtaken(*arguments):
        if saves:
            save_bundle(saves.pop(), folder)
        return read(*arguments)

    monkeypatch.setattr(bundles, "_read_part", overtaken)
    assert load_bundle(folder).manifest.version == versions[1].manifest.version


def rewrite(folder, change=lambda fields: None, **options):
    fields = json.loads((folder / "manifest.json").read_text())
    change(fields)
    (folder / "manifest.json").write_text(json.dumps(fields, **options))


@pytest.mark.parametrize(
    "change",
    [
        lambda fields: fields["calibration"].update(false_alarm_rate=0.5),
        lambda fields: fields.update(format_version=1),
        lambda fields: fields.pop("token_table"),
    ],
)
def test_a_changed_manifest_is_refused(folder, change):
    rewrite(folder, change)
    with pytest.raises(AttributionError, match="changed after it was written"):
        load_bundle(folder)


def test_a_bundle_of_another_token_table_is_refused(folder, monkeypatch):
    monkeypatch.setattr(bundles, "_token_table_checksum", lambda: "another")
    with pytest.raises(AttributionError, match="another token table"):
        load_bundle(folder)


def test_reformatting_the_manifest_and_adding_a_graph_do_no_harm(versions, folder):
    rewrite(folder, indent=2, sort_keys=True)
    shutil.copy(FORMATS / "graph-1.json", folder / "graph.json")
    assert analyze(FORMATS / "runs.jsonl", folder)[0].model_version == versions[0].manifest.version


def test_a_bundle_of_format_1_gives_the_same_verdicts_when_saved_again(tmp_path):
    save_bundle(load_bundle(FORMATS / "bundle-1"), tmp_path)
    old, new = (analyze(FORMATS / "runs.jsonl", at) for at in (FORMATS / "bundle-1", tmp_path))
    assert load_bundle(tmp_path).manifest.format_version == 2
    assert [report.runs for report in new] == [report.runs for report in old]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"error": "TimeoutError: no answer"}, "50% have"),
        ({"tokens": 900}, "50% have an unusual cost or time"),
        ({"lookup": "get_order_v2", "name": "concierge"}, None),
        ({"extra": ("send_survey", {})}, None),
    ],
)
def test_a_scheduled_refit_refuses_an_outage_and_takes_a_deploy(cli, tmp_path, changes, complaint):
    def refit(*options, **changed):
        runs = [shop_spans(number, **changed if number % 2 else {}) for number in range(40)]
        traces = write(tmp_path / "runs.jsonl", "".join(map(otlp_line, runs)))
        result = cli("calibrate", traces, "--out", tmp_path / "model", *options)
        return result, load_bundle(tmp_path / "model").manifest.version

    _, old = refit("--refuse-worse")
    result, version = refit("--refuse-worse", **changes)
    assert (result.exit_code, version == old) == ((1, True) if complaint else (0, False))
    if complaint:
        assert complaint in result.stderr
        assert refit(**changes)[1] != old


def test_a_scheduled_refit_replaces_a_damaged_bundle(cli, folder, tmp_path):
    (folder / "memory.npz").write_bytes(b"")
    traces = write(tmp_path / "runs.jsonl", otlp_line(shop_spans(1)))
    result = cli("calibrate", traces, "--out", folder, "--refuse-worse")
    assert (result.exit_code, "without a comparison" in result.stderr) == (0, True)
    assert load_bundle(folder).manifest.provenance.healthy_runs == 1
