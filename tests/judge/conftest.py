import os
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main
from otel_attribution.schemas.settings import VARIABLE_PREFIX
from tests.support.scripted_model import ScriptedModel


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith((VARIABLE_PREFIX, "OPENAI_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def serve(monkeypatch):
    """Starts a scripted model, and points litellm's `openai/` models at it."""
    pytest.importorskip("openai")  # It comes with litellm, which only the product may import.
    with ExitStack() as stack:

        def start(script):
            model = stack.enter_context(ScriptedModel(script))
            monkeypatch.setenv("OPENAI_BASE_URL", model.url)
            monkeypatch.setenv("OPENAI_API_KEY", "unused")
            return model

        yield start


@pytest.fixture
def analyze():
    def run(*arguments):
        return CliRunner().invoke(main, ["analyze", *map(str, arguments)], catch_exceptions=False)

    return run
