import gc
import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.scripted_model import ScriptedModel

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Otherwise litellm fetches a price list and loads .env when it is imported.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for a timeout or a server, and one more worker uses that time."""
    return min((os.cpu_count() or 1) + 1, 8)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Otherwise each full garbage collection walks all of torch and the other imports."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_sessionfinish():
    """Nor need the several collections at the end walk what the tests imported."""
    gc.freeze()


@pytest.fixture
def brief_training(monkeypatch):
    """`train` stops after ten batches, for tests that do not depend on what it learns."""
    from otel_attribution.training.train import CONFIGURATIONS
    from otel_attribution.training.vae.train_loop import Schedule

    brief = Schedule(min_updates=10, max_updates=10)
    for name, configuration in CONFIGURATIONS.items():
        monkeypatch.setitem(CONFIGURATIONS, name, replace(configuration, schedule=brief))


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data sets and captures, which is not part of this repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the data sets in ../shared/data")
    return folder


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
