import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main
from otel_attribution.training.train import CONFIGURATIONS, Configuration
from otel_attribution.training.vae.train_loop import Schedule


@pytest.fixture
def cli(monkeypatch):
    """The command line, with training cut short."""
    brief = Schedule(min_updates=10, max_updates=10)
    for name, configuration in CONFIGURATIONS.items():
        monkeypatch.setitem(CONFIGURATIONS, name, Configuration(configuration.spec, brief))
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
