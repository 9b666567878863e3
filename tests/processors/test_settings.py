import inspect
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from otel_attribution import AttributionError, AttributionSpanProcessor
from otel_attribution.llm import client
from otel_attribution.schemas.settings import Settings
from tests.processors.harness import Backend


def test_argument_beats_variable_beats_default():
    environment = {
        "OTEL_ATTRIBUTION_MAX_HOLD_SECONDS": "not even read",
        "OTEL_ATTRIBUTION_FLUSH_ON_SIGTERM": "TRUE",
        "OTEL_ATTRIBUTION_MODEL": " ",
    }
    settings = Settings.resolve({"max_hold_seconds": 0, "flush_on_sigterm": None}, environment)
    assert settings == Settings(max_hold_seconds=0, flush_on_sigterm=True)


def test_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTION_MAX_MEMORY_BYTES", "lots")
    with pytest.raises(AttributionError, match="OTEL_ATTRIBUTION_MAX_MEMORY_BYTES"):
        AttributionSpanProcessor(Backend())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_hold_seconds", -1),
        ("max_hold_seconds", float("nan")),
        ("max_hold_seconds", "soon"),
        ("max_memory_bytes", 256),
        ("flush_on_sigterm", "maybe"),
        ("model", 3),
        ("judge", ""),
        ("judge", True),
        ("judge_traces_per_minute", 0),
        ("judge_timeout_seconds", 0),
        ("judge_dollars_per_day", -1),
        ("record_file", True),
        ("episode_text", "redacted"),
    ],
)
def test_bad_argument_raises_one_line_and_starts_no_thread(name, value):
    threads = set(threading.enumerate())
    with pytest.raises(AttributionError, match=name) as raised:
        AttributionSpanProcessor(Backend(), **{name: value})
    assert "\n" not in str(raised.value)
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("exporter", [None, "http://127.0.0.1:4318", lambda: None])
def test_what_is_not_an_exporter_is_refused(exporter):
    with pytest.raises(AttributionError, match="pass a SpanExporter"):
        AttributionSpanProcessor(exporter)


def test_exporter_may_be_a_function_or_a_class(make_app, backend):
    app = make_app(lambda: backend)
    app.tool()
    assert app.processor.force_flush()
    assert len(backend.spans) == 1
    assert make_app(Backend).processor.force_flush()


def test_sigterm_flush_off_the_main_thread_is_refused():
    with ThreadPoolExecutor(1) as pool, pytest.raises(AttributionError, match="main thread"):
        pool.submit(AttributionSpanProcessor, Backend(), flush_on_sigterm=True).result()


def test_every_setting_is_a_keyword():
    keywords = set(inspect.signature(AttributionSpanProcessor).parameters)
    assert keywords == {*Settings.model_fields, "exporter", "on_anomaly", "meter_provider"}


def test_judge_without_its_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "litellm", None)
    client._import_litellm.cache_clear()  # Another test may have imported it.
    with pytest.raises(AttributionError, match=r"pip install 'otel-attribution\[judge\]'"):
        AttributionSpanProcessor(Backend(), judge="openai/gpt-4o-mini")
