import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main
from tests.support.scripted_model import ScriptedModel


@pytest.fixture
def graph(tmp_path, monkeypatch):
    """Runs `otel-attribution graph ...` in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)
    return lambda *words: CliRunner().invoke(
        main, ["graph", *map(str, words)], catch_exceptions=False
    )


@pytest.fixture
def serve(request, monkeypatch):
    """Points litellm's `openai/` models at a script on loopback."""

    def start(script):
        model = ScriptedModel(script).__enter__()
        request.addfinalizer(model.__exit__)
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        return model

    return start
