import os
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.files import atomic_write
from tests.support.trace_files import healthy_run, ids, otlp_line, read, write

COMMAND = [sys.executable, "-m", "otel_attribution"]


def test_version(cli):
    assert cli("--version").stdout == f"otel-attribution {version('otel-attribution')}\n"


def test_help_lists_commands_without_importing_anything_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "analyze" in done.stdout
    assert "click" in imported
    assert not imported & {"torch", "litellm", "aiohttp", "onnxruntime", "numpy", "networkx"}


def test_an_unknown_command_is_a_usage_error(cli):
    result = cli("..main")
    assert (result.exit_code, "No such command" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (AttributionError("two\nlines \x1b[2J"), 2, "error: two lines \\x1b[2J\n"),
        (OSError(28, "No space left on device", "out"), 2, "error: out: No space left on device\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_errors_become_one_line_and_an_exit_code(cli, monkeypatch, error, code, message):
    def fail(*_):
        raise error

    monkeypatch.setattr("otel_attribution.reports.from_files.read_traces", fail)
    result = cli("analyze", "traces.jsonl")
    assert (result.exit_code, result.stderr, result.stdout) == (code, message, "")


@pytest.mark.parametrize("flag", ["--json", "--all"])
def test_a_closed_pipe_is_quiet_and_the_file_is_still_written(tmp_path, flag):
    spans = [span for _ in range(30) for span in healthy_run()]
    path, out = write(tmp_path / "in", otlp_line(spans)), tmp_path / "out"
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "analyze", path, flag, "--otlp-out", out]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert ids(read(out)[0]) == ids(spans)


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = write(tmp_path / "out", "old")

    def write_half():
        with atomic_write(path) as stream:
            stream.write("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_sigterm_leaves_no_draft(tmp_path):
    script = (
        "import pathlib, signal, sys\n"
        "from otel_attribution._internal.files import atomic_write\n"
        "with atomic_write(pathlib.Path(sys.argv[1])):\n"
        "    signal.raise_signal(signal.SIGTERM)"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "out"])
    assert (done.returncode, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [])


def test_a_rewrite_keeps_the_link_and_the_mode(tmp_path):
    target, link = write(tmp_path / "private", "old"), tmp_path / "link"
    target.chmod(0o600)
    link.symlink_to(target)
    with atomic_write(link) as stream:
        stream.write("new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with atomic_write(pipe) as stream:
        stream.write("through")
    assert (os.read(reader, 100), pipe.is_fifo()) == (b"through", True)
    os.close(reader)
