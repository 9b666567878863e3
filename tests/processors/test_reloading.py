import os
import shutil
import threading
import time

import pytest

from otel_attribution import AttributionError
from otel_attribution.bundle import DEFAULT_BUNDLE, load_bundle
from otel_attribution.demo.pipeline import BUNDLE
from otel_attribution.processors.reloading import ReloadingAnalyzer
from otel_attribution.schemas.rules import NO_RULES, Mute, Rules
from otel_attribution.schemas.settings import Settings
from tests.integrations.apps import run_app
from tests.processors.harness import WAIT
from tests.support.receiver import HttpReceiver
from tests.support.spans import trace_of
from tests.support.trace_files import healthy_run

OLD, NEW = (load_bundle(folder).manifest.version for folder in (DEFAULT_BUNDLE, BUNDLE))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DEFAULT_BUNDLE, tmp_path / "model")


def version(analyzer):
    return analyzer.analyze([trace_of(healthy_run())])[0].report.model_version


def test_new_bundle_is_swapped_in_once_and_the_rules_stay(folder):
    rules, swaps = Rules((Mute(("repeat",)),)), []
    analyzer = ReloadingAnalyzer(folder, rules)
    analyzer.on_swap = swaps.append
    first = analyzer.current
    assert (analyzer.check(), analyzer.current) == (None, first)
    shutil.copytree(BUNDLE, folder, dirs_exist_ok=True)
    assert [analyzer.check(), analyzer.check()] == [None, None]
    assert (version(analyzer), swaps, analyzer.current.rules) == (NEW, [analyzer.current], rules)


def test_copy_in_progress_is_waited_for_in_silence(folder, caplog):
    analyzer = ReloadingAnalyzer(folder, NO_RULES)
    for name in ("manifest.json", "encoder.onnx", "decoder.onnx", "memory.npz"):
        assert version(analyzer) == OLD
        shutil.copy(BUNDLE / name, folder)
        assert analyzer.check() is None
    assert (version(analyzer), caplog.text) == (NEW, "")


@pytest.mark.parametrize("name", ["manifest.json", "encoder.onnx", "graph.json", "."])
def test_bad_bundle_is_reported_once_and_the_old_one_stays(folder, name, caplog):
    analyzer = ReloadingAnalyzer(folder, NO_RULES)
    shutil.rmtree(folder) if name == "." else (folder / name).write_text("{")
    assert sum(analyzer.check() is not None for _ in range(40)) == 1
    assert (version(analyzer), caplog.text.count(f"still scoring with bundle {OLD}")) == (OLD, 1)
    (folder / "graph.json").unlink(missing_ok=True)
    shutil.copytree(BUNDLE, folder, dirs_exist_ok=True)
    assert (analyzer.check(), version(analyzer)) == (None, NEW)


def test_moved_link_is_followed_from_any_directory(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (link := tmp_path / "current").symlink_to(folder)
    analyzer = ReloadingAnalyzer(link.relative_to(tmp_path), NO_RULES)
    monkeypatch.chdir(folder)
    link.unlink()
    link.symlink_to(BUNDLE)
    assert (analyzer.check(), version(analyzer)) == (None, NEW)


def test_app_may_start_before_the_first_bundle_only_if_it_asks(make_app, backend, tmp_path, caplog):
    with pytest.raises(AttributionError, match="not a model bundle"):
        make_app(model=tmp_path / "model")
    before = set(threading.enumerate())
    app = make_app(data_dir=tmp_path, reload_seconds=0.01)
    (reloader,) = [each for each in set(threading.enumerate()) - before if "reload" in each.name]

    def live_version():
        app.run()
        assert app.processor.force_flush()
        return backend.spans[-1].attributes["attribution.model.version"]

    assert live_version() == OLD
    shutil.copytree(BUNDLE, tmp_path / "draft").rename(tmp_path / "model")
    deadline = time.monotonic() + WAIT
    while live_version() != NEW:
        assert time.monotonic() < deadline
    assert (tmp_path / "runs/runs.jsonl").stat().st_size
    assert app.processor.shutdown()
    reloader.join(WAIT)
    assert (reloader.is_alive(), "still scoring" in caplog.text) == (False, False)


def test_settings_that_are_given_beat_those_of_the_data_folder(tmp_path):
    given = {"data_dir": tmp_path, "model": BUNDLE}
    settings = Settings.resolve(given, {"OTEL_ATTRIBUTION_RECORD_FILE": "own"})
    assert (settings.model, settings.model_optional) == (BUNDLE, False)
    assert settings.record_file.name == "own"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_child_and_its_parent_each_take_up_a_new_bundle(folder):
    code = f"""
        import shutil, signal
        from otel_attribution import instrument
        seen = []
        note = lambda report: seen.append(report.model_version)
        processor = instrument(model={str(folder)!r}, reload_seconds=0.01, on_anomaly=note)
        is_child = not os.fork()
        signal.alarm({WAIT})
        work()
        if is_child:
            shutil.copytree({str(BUNDLE)!r}, {str(folder)!r}, dirs_exist_ok=True)
        while {NEW!r} not in seen:
            work()
            processor.force_flush()
        if is_child:
            os._exit(0)
        print(os.wait()[1])
    """
    with HttpReceiver() as receiver:
        assert run_app(code, receiver).stdout == "0\n"
