import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main


@pytest.fixture
def graph(tmp_path, monkeypatch):
    """Runs `otel-attribution graph ...` in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)
    return lambda *words: CliRunner().invoke(
        main, ["graph", *map(str, words)], catch_exceptions=False
    )
