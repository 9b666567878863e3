import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from otel_attribution import AttributionError
from otel_attribution._internal.rotating_file import LineFile
from otel_attribution.exporters.episode_file import EpisodeWriter
from otel_attribution.ingest.files.episodes import read_episodes
from tests.support.episodes import analysis_of, episode, lines
from tests.support.trace_files import crashed_run, healthy_run, otlp_line, write

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, limits or flock")
APPEND = """
import sys, pathlib
from otel_attribution._internal.rotating_file import LineFile
file = LineFile(pathlib.Path(sys.argv[1]), max_bytes=50_000, backups=200, lock_seconds=60)
print(flush=True); sys.stdin.read()
for number in range(150):
    file.append(f"{sys.argv[2]}-{number} {'x' * 5000}\\n".encode())
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "episodes.jsonl"


def read(path):
    warnings = []
    return [each.episode_id for each in read_episodes(path, warnings.append)], warnings


@posix
def test_the_file_its_folder_and_its_backups_are_private(tmp_path):
    path = tmp_path / "new" / "episodes.jsonl"
    file = LineFile(path, max_bytes=3)
    assert not path.parent.exists()
    file.append(b"a\n")
    path.chmod(0o644)
    file.append(b"\n")
    file.append(b"b\n")
    assert {each.stat().st_mode & 0o777 for each in path.parent.iterdir()} == {0o600}
    assert path.parent.stat().st_mode & 0o777 == 0o700


def test_rotation_keeps_the_newest(path):
    file = LineFile(path, max_bytes=4, backups=2)
    for number in range(7):
        file.append(b"%d\n" % number)
    assert {each.name: each.read_text() for each in path.parent.glob("episodes*")} == {
        "episodes.jsonl": "6\n",
        "episodes.jsonl.1": "4\n5\n",
        "episodes.jsonl.2": "2\n3\n",
    }


def test_processes_that_write_and_rotate_at_once_lose_nothing(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", APPEND, path, n], **pipes) for n in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        with writer:
            assert writer.wait(60) == 0
    files = list(path.parent.glob("episodes*"))
    found = [line for file in files for line in file.read_text().splitlines()]
    assert sorted(found) == sorted(f"{w}-{n} {'x' * 5000}" for w in "abc" for n in range(150))
    assert max(file.stat().st_size for file in files) <= 50_000


def test_a_line_torn_anywhere_costs_only_itself(path):
    torn = episode("torn").to_line()
    for cut in range(1, len(torn) - 1):
        path.write_text(episode("before").to_line() + torn[:cut])
        LineFile(path).append(episode("after").to_line().encode())
        ids, (warning,) = read(path)
        assert ids == ["before", "after"]
        assert "line 2" in warning


@posix
def test_a_stuck_lock_holder_stops_only_the_rotation(path):
    import fcntl

    file = LineFile(path, max_bytes=2, lock_seconds=0)
    file.append(b"a\n")
    with path.with_name(".episodes.jsonl.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        file.append(b"b\n")
    assert path.read_text() == "a\nb\n"


def test_it_outlives_its_folder_and_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = LineFile(Path("logs/episodes.jsonl"))
    file.append(b"a\n")
    shutil.rmtree("logs")
    monkeypatch.chdir(tmp_path.parent)
    file.append(b"b\n")
    assert (tmp_path / "logs/episodes.jsonl").read_text() == "b\n"


@posix
def test_a_link_that_appears_later_is_not_followed(path, tmp_path):
    file, other = LineFile(path), write(tmp_path / "other", "kept\n")
    path.symlink_to(other)
    with pytest.raises(OSError, match="symbolic links"):
        file.append(b"a\n")
    assert other.read_text() == "kept\n"


@posix
@pytest.mark.parametrize(
    ("name", "problem"),
    [(".", "is a folder"), ("file/below", "is not a folder"), ("pipe", "not a regular file")],
)
def test_a_path_that_cannot_work_is_refused_at_once(tmp_path, name, problem):
    write(tmp_path / "file", "")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(AttributionError, match=problem):
        LineFile(tmp_path / name)


@posix
def test_a_full_disk_is_logged_once_and_writing_resumes(path, caplog):
    import resource

    writer = EpisodeWriter(LineFile(path), lambda: None, include_text=False)
    lost, kept = analysis_of(crashed_run()), analysis_of(crashed_run())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        for _ in range(3):
            with pytest.raises(OSError, match="too large"):
                writer(lost)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer(kept)
    (record,) = caplog.records
    assert f"cannot write {path}" in record.message
    (episode_id,), _ = read(path)
    assert episode_id.startswith(kept.report.trace_id)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: json.dumps(list(map(json.loads, text.splitlines())), indent=2),
    ],
)
def test_the_way_of_saving_changes_nothing(path, save):
    assert read(write(path, save(lines([episode(1), episode(2)])))) == (["1", "2"], [])


def test_a_bad_episode_is_named_by_line_and_field(path):
    bad = episode(2).to_dict() | {"evaluation": {"score": "private"}}
    ids, (warning,) = read(write(path, lines([episode(1)]) + json.dumps(bad)))
    assert ids == ["1"]
    assert "line 2: evaluation.score" in warning
    assert "private" not in warning


def test_a_newer_version_is_refused(path):
    with pytest.raises(AttributionError, match="version 2 is newer than 1; upgrade"):
        read(write(path, episode(1).to_dict() | {"version": 2}))


def test_a_file_torn_in_its_first_line_is_empty(path):
    ids, (warning,) = read(write(path, episode(1).to_line()[:40]))
    assert (ids, "cut off" in warning) == ([], True)


def test_traces_are_refused_with_a_hint_but_skipped_in_a_folder(tmp_path):
    traces = write(tmp_path / "traces.jsonl", otlp_line(healthy_run()) * 20)
    file = LineFile(tmp_path / "episodes.jsonl", max_bytes=1)
    for number in (1, 2):
        file.append(episode(number).to_line().encode())
    with pytest.raises(AttributionError, match="otel-attribution episodes PATH"):
        read(traces)
    ids, (warning,) = read(tmp_path)
    assert (sorted(ids), warning.startswith(f"skipped {traces}")) == (["1", "2"], True)
