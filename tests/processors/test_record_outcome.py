import math

import numpy as np
import pytest
from opentelemetry.sdk.trace import TracerProvider

from otel_attribution import record_outcome


def events_of(*args, **kwargs):
    tracer = TracerProvider(shutdown_on_exit=False).get_tracer("app")
    with tracer.start_as_current_span("run") as span:
        record_outcome(*args, **kwargs)
    return [(event.name, dict(event.attributes)) for event in span.events]


def test_outcome_is_an_event_on_the_current_span():
    assert events_of(False, score=0.25, label="wrong total") == [
        ("attribution.outcome", {"success": False, "score": 0.25, "label": "wrong total"})
    ]


def test_numpy_scalars_become_plain_values():
    ((_, attributes),) = events_of(np.True_, score=np.float32(0.5))
    assert {key: type(value) for key, value in attributes.items()} == {
        "success": bool,
        "score": float,
    }


@pytest.mark.parametrize("score", [math.nan, math.inf, "high", [1], 10**400], ids=type)
def test_bad_score_does_not_cost_the_outcome(score):
    assert events_of(True, score=score) == [("attribution.outcome", {"success": True})]


@pytest.mark.parametrize("success", ["false", np.array([True, False])])
def test_unclear_success_is_logged_not_guessed(success, caplog):
    assert events_of(success) == []
    assert "record_outcome" in caplog.text


def test_outside_a_span_nothing_happens(caplog):
    record_outcome(False)
    assert "record_outcome" not in caplog.text
