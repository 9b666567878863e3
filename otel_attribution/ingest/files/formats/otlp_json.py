"""OTLP/JSON, as the Collector writes it, and as Tempo and Jaeger's v3 API wrap it."""

from otel_attribution._internal.errors import OnError
from otel_attribution.otlp import spans_from_json
from otel_attribution.otlp.fields import Json
from otel_attribution.schemas.span import Span

_KEYS = {"resourceSpans", "resource_spans", "batches"}
_WRAPPERS = ("trace", "result")


def matches(document: Json) -> bool:
    return not _KEYS.isdisjoint(_unwrap(document))


def read(document: Json, on_error: OnError) -> list[Span]:
    return spans_from_json(_unwrap(document), on_error)


def _unwrap(document: Json) -> Json:
    for key in _WRAPPERS:
        if isinstance(inner := document.get(key), dict) and not _KEYS.isdisjoint(inner):
            return inner
    return document
