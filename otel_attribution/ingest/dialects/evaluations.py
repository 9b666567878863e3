"""Evaluations that are recorded as attributes, as the events that the GenAI conventions use."""

from typing import Any

from otel_attribution.ingest.dialects.genai import numbered
from otel_attribution.schemas.attributes import EVALUATION_EVENT
from otel_attribution.schemas.span import Event, Span

_NAME = "gen_ai.evaluation.name"
_KEYS = {
    "name": _NAME,
    "score": "gen_ai.evaluation.score.value",
    "label": "gen_ai.evaluation.score.label",
}
# OpenInference's. One without `trace.` is about its own span.
_SPAN_LISTS = ("evaluations.{}.evaluation.", "annotations.{}.annotation.")
_TRACE_LISTS = tuple("trace." + each for each in _SPAN_LISTS)
_FIRST_KEYS = frozenset({_NAME, *(each.format(0) + "name" for each in _SPAN_LISTS + _TRACE_LISTS)})


def evaluation_event(time_ns: int, **values: Any) -> Event:
    """From a `name`, and a `score` or a `label`."""
    known = {_KEYS[key]: value for key, value in values.items() if value is not None}
    return Event(EVALUATION_EVENT, time_ns, known)


def read_evaluations(span: Span, is_agent: bool) -> list[Event]:
    attributes = span.attributes
    # A span that was written afterwards links to the one that it evaluates, in another trace.
    if attributes.keys().isdisjoint(_FIRST_KEYS) or any(
        link.trace_id != span.trace_id for link in span.links if not is_agent
    ):
        return []
    found = [{part: attributes.get(key) for part, key in _KEYS.items()}] * (_NAME in attributes)
    for prefix in _TRACE_LISTS + (_SPAN_LISTS if is_agent or span.parent_id is None else ()):
        for index in range(len(numbered(attributes, prefix + "name"))):
            found.append({part: attributes.get(prefix.format(index) + part) for part in _KEYS})
    return [evaluation_event(span.end_ns or span.start_ns, **values) for values in found]
