"""Finds and starts the programs that `.ci/install-backends` installs."""

import os
import platform
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import requests

ROOT = Path(__file__).resolve().parents[2]
INTEGRATIONS = ROOT / "integrations"
TOOLS = ROOT / ".tools"
X86_ONLY = {"jaeger-all-in-one", "otel-tui", "docker-compose"}
DEADLINE_SECONDS = 60


def find(name):
    path = shutil.which(name, path=os.pathsep.join([str(TOOLS / "bin"), *os.get_exec_path()]))
    if not path and name in X86_ONLY and platform.machine() != "x86_64":
        pytest.skip(f"{name} is installed on x86_64 only")
    return path or pytest.fail(f"{name} is missing; run .ci/install-backends", pytrace=False)


def run(name, *arguments, **options):
    """The standard output of a program, which must succeed."""
    done = subprocess.run(
        [find(name), *arguments], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def free_addresses(count, kind=socket.SOCK_STREAM):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket(type=kind)) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


def wait_for(look, what, seconds=DEADLINE_SECONDS):
    """The first true value that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def request(method, url, **options):
    with requests.Session() as session:
        session.trust_env = False  # A proxy must not be asked for loopback.
        return session.request(method, url, timeout=DEADLINE_SECONDS, **options)


def get_data(url, **parameters):
    """Jaeger and Prometheus both wrap an answer in `data`."""
    reply = request("GET", url, params=parameters)
    assert reply.ok, reply.text
    return reply.json()["data"]


@contextmanager
def serving(command, ready_url, start_seconds=DEADLINE_SECONDS, **options):
    """Runs a server, from when it answers at `ready_url` with anything but a 5xx."""
    with tempfile.TemporaryFile() as log:
        options = {"stdout": log, "stderr": log} | options
        # No environment, as these programs take settings such as AUTH_TOKEN from it.
        process = subprocess.Popen(command, **{"env": {}} | options)

        def is_ready():
            if process.poll() is not None:
                log.seek(0)
                pytest.fail(f"{command[0]} exited:\n{log.read().decode(errors='replace')}")
            try:
                return request("GET", ready_url).status_code < 500
            except requests.ConnectionError:
                return False

        try:
            wait_for(is_ready, f"{command[0]} to start", start_seconds)
            yield process
        finally:
            process.kill()
            process.wait()
