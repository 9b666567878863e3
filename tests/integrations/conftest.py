import pytest

from tests.processors.conftest import _default_settings, backend, make_app, meters  # noqa: F401
from tests.support.receiver import HttpReceiver


@pytest.fixture
def receiver():
    with HttpReceiver() as receiver:
        yield receiver
