import shutil
import subprocess
from contextlib import ExitStack

import pytest

pytest.importorskip("aiohttp")

from tests.gateway.harness import Backend, Gateway

MAX_REQUEST_BYTES = 2**20


@pytest.fixture(scope="package")
def _shared():
    options = "--grpc", "0", "--max-hold-seconds", 0.5, "--max-request-bytes", MAX_REQUEST_BYTES
    with Backend().start() as backend, Gateway(backend.url, *options) as gateway:
        yield gateway, backend


@pytest.fixture
def gateway(_shared):
    """One process for many tests, with a short hold."""
    return _shared[0]


@pytest.fixture
def backend(_shared):
    """Behind `gateway`."""
    backend = _shared[1]
    backend.posts.clear()
    yield backend
    backend.script = lambda post: None


@pytest.fixture
def own():
    """Closes a test's own gateways and backends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(scope="package")
def certificate(tmp_path_factory):
    """A self-signed certificate for loopback, and its key."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost "
        "-addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"
