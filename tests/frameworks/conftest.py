"""Real frameworks against a scripted model. They need the `frameworks` extra, and skip without."""

import os
from contextlib import ExitStack

import pytest
from opentelemetry import context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_attribution.ingest import hints
from otel_attribution.ingest.sdk import from_sdk
from tests.support.scripted_model import ScriptedModel
from tests.support.spans import trace_of

os.environ.update(
    LANGSMITH_TRACING="false",
    TRACELOOP_TELEMETRY="false",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    PYDANTIC_AI_NO_BANNER="1",
)


class Rig:
    """A tracer provider, the models and instrumentors of one test, and the trees that result."""

    def __init__(self, stack):
        self._stack = stack
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))

    def model(self, *script):
        """The keywords that point an OpenAI client at a new scripted model."""
        return {"base_url": self._stack.enter_context(ScriptedModel(script)).url, "api_key": "x"}

    def instrument(self, instrumentor, **options):
        instrumentor.instrument(tracer_provider=self.provider, **options)
        self._stack.callback(instrumentor.uninstrument)

    def request(self):
        return self.provider.get_tracer("app").start_as_current_span("POST /ask")

    def traces(self):
        groups = {}
        for span in map(from_sdk, self.exporter.get_finished_spans()):
            groups.setdefault(span.trace_id, []).append(span)
        return [trace for trace in map(trace_of, groups.values()) if trace.runs]

    def run(self):
        """The only run, which must have raised no warning but that content is off."""
        (trace,) = self.traces()
        assert set(trace.warnings) <= {hints.no_messages((), "python")}
        (run,) = trace.runs
        return run


@pytest.fixture
def rig():
    with ExitStack() as stack:
        # OpenLLMetry can leave an ended span current.
        stack.callback(context.detach, context.attach(context.Context()))
        yield Rig(stack)
