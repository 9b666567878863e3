import os

import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main
from otel_attribution.schemas.settings import VARIABLE_PREFIX


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith((VARIABLE_PREFIX, "OPENAI_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def analyze():
    def run(*arguments):
        return CliRunner().invoke(main, ["analyze", *map(str, arguments)], catch_exceptions=False)

    return run
