import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main


@pytest.fixture
def cli(brief_training):
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
