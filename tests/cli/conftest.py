import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main


@pytest.fixture
def cli():
    def run(*arguments, **options):
        return CliRunner().invoke(
            main, list(map(str, arguments)), catch_exceptions=False, **options
        )

    return run
