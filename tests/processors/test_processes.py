"""Forks, exits, signals and gevent."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from otel_attribution.schemas import attributes as names
from tests.support.receiver import GrpcReceiver, HttpReceiver

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals")


@pytest.fixture
def receiver():
    with HttpReceiver() as receiver:
        yield receiver


def play(*arguments, exit_code=0):
    environment = {key: text for key, text in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    result = subprocess.run(
        [sys.executable, "-m", "tests.processors.scenarios", *arguments],
        cwd=Path(__file__).parents[2],
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == exit_code, result.stderr
    assert "otel-attribution:" not in result.stderr
    return result.stdout


def scored_names(receiver):
    assert all(names.SCORE in span.attributes for span in receiver.spans)
    return sorted(span.name for span in receiver.spans)


def test_exit_without_shutdown_exports_and_touches_nothing_but_the_endpoint(receiver):
    lines = set(play("audited", receiver.endpoint).splitlines())
    assert scored_names(receiver) == ["agent", "agent.0", "agent.1"]
    expected = {"made", f"address 127.0.0.1 {receiver.port}"}
    assert lines - {"telemetry off 1", "telemetry off True"} == expected


@pytest.mark.parametrize(
    ("work", "then"), [("reload", "exit"), ("reload", "shutdown"), ("scoring", "shutdown")]
)
def test_exit_waits_for_a_thread_in_native_code_and_does_not_abort(receiver, tmp_path, work, then):
    assert "finished" in play("exit_during", receiver.endpoint, work, then, tmp_path / "model")


def test_exit_handler_that_runs_after_ours_can_still_flush(receiver):
    assert play("late_exit_handler", receiver.endpoint).split() == ["made", "True"]
    assert scored_names(receiver) == ["agent", "agent.0", "agent.1"]


FORKED = ["before", "child0", "child0.0", "child1", "child1.0", "parent", "parent.0"]


@pytest.mark.parametrize(("how", "exporters"), [("instance", 1), ("factory", 3)])
def test_forked_children_export_their_own_spans_on_their_own_socket(receiver, how, exporters):
    assert play("fork", receiver.endpoint, how).count("made") == exporters
    assert scored_names(receiver) == FORKED
    assert len(set(receiver.clients)) == 3


@pytest.mark.parametrize("how", ["instance", "factory"])
def test_forked_children_export_over_grpc(how):
    with GrpcReceiver() as receiver:
        play("fork", receiver.endpoint, how)
    assert scored_names(receiver) == FORKED


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_multiprocessing_child_exports_as_it_finishes(receiver, method):
    play("child_process", receiver.endpoint, method)
    assert scored_names(receiver) == ["agent", "agent.0", "agent.1"]


@pytest.mark.parametrize(
    ("how", "exit_code", "spans"),
    [("default", -signal.SIGTERM, ["tool"]), ("handled", 7, ["tool"]), ("not asked", -15, [])],
)
def test_sigterm_flushes_if_asked_and_then_takes_its_course(receiver, how, exit_code, spans):
    play("sigterm", receiver.endpoint, how, exit_code=exit_code)
    assert scored_names(receiver) == spans


@pytest.mark.parametrize("when", ["before import", "after construction", "after fork"])
def test_gevent(receiver, when):
    play("greenlets", receiver.endpoint, when)
    assert len(set(scored_names(receiver))) == len(receiver.spans) == 20


def test_record_outcome_imports_nothing_heavy():
    loaded = play("modules", "from otel_attribution import record_outcome").split()
    assert not {"numpy", "onnxruntime", "pydantic", "opentelemetry.sdk"} & set(loaded)


def test_assembler_does_not_import_the_sdk():
    loaded = play("modules", "import otel_attribution.processors.assembly.assembler").split()
    assert "opentelemetry.sdk" not in loaded
