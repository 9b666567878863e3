import os

import pytest

from otel_attribution import AttributionSpanProcessor
from otel_attribution.exporters.attaching import AttachingExporter
from otel_attribution.processors.hooks import Hooks
from otel_attribution.processors.observers import Delivery, Observer
from otel_attribution.processors.pipeline import Pipeline
from otel_attribution.processors.span_processor import SDK_FORMAT
from otel_attribution.schemas.settings import VARIABLE_PREFIX, Settings
from tests.processors.harness import App, Backend, Meters, blame_first_tool


@pytest.fixture(autouse=True)
def _default_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(VARIABLE_PREFIX)]:
        monkeypatch.delenv(name)


@pytest.fixture
def meters():
    return Meters()


@pytest.fixture
def backend():
    backend = Backend()
    yield backend
    backend.responding.set()


@pytest.fixture
def make_app(request, backend, meters):
    """An app on the public processor and the real model."""

    def make(exporter=backend, provider=None, **settings):
        processor = AttributionSpanProcessor(exporter, meter_provider=meters.provider, **settings)
        request.addfinalizer(lambda: processor.shutdown(100))
        return App(processor, **(provider or {}))

    return make


class HookedPipeline(Pipeline, Hooks):
    @property
    def _pipelines(self):
        return {os.getpid(): self}


@pytest.fixture
def make_pipeline_app(request, backend, meters):
    """An app on a bare pipeline, whose analysis, observers and judge the test chooses."""

    def make(analyze=blame_first_tool, settings=None, observers=(), **options):
        settings = Settings(**(settings or {}))
        pipeline = HookedPipeline(
            AttachingExporter(lambda: backend),
            SDK_FORMAT,
            analyze,
            settings,
            meter_provider=meters.provider,
            observers=[
                Observer("test", Delivery.FILE, each) if callable(each) else each
                for each in observers
            ],
            **options,
        )
        pipeline.start()
        request.addfinalizer(lambda: pipeline.shutdown(100))
        return App(pipeline)

    return make
