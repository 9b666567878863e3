"""The JSON formats of trace files, told apart by content. A new one is a module and a row here."""

from collections.abc import Callable, Iterable
from typing import Any

from otel_attribution._internal.errors import AttributionError
from otel_attribution.ingest.files.formats import chat, console, jaeger, otlp_json, trail
from otel_attribution.otlp import fields
from otel_attribution.otlp.fields import Json, Warn
from otel_attribution.otlp.from_json import other_signal
from otel_attribution.schemas.span import Span

Matches = Callable[[Json], bool]
Read = Callable[[Json, Warn], Iterable[Span]]

FORMATS: dict[str, tuple[Matches, Read]] = {
    "OTLP": (otlp_json.matches, otlp_json.read),
    "Jaeger": (jaeger.matches, jaeger.read),
    "console exporter": (console.matches, console.read),
    "TRAIL": (trail.matches, trail.read),
    "chat log": (chat.matches, chat.read),
}


def spans_in(document: Any, reject: Warn) -> list[Span]:
    """The spans of one JSON document or of an array of them; `reject` hears what was left out."""
    if chat.is_dialogue(document):
        document = {"messages": document}
    members = document if isinstance(document, list) else [document]
    return [span for member in members for span in _read(member, reject)]


def _read(document: Any, reject: Warn) -> list[Span]:
    if not isinstance(document, dict):
        document = {"messages": document}
    for name, (matches, read) in FORMATS.items():
        if matches(document):
            try:
                return list(read(document, reject))
            except (AttributionError, *fields.MALFORMED) as error:
                reject(fields.describe(error, f"{name} document"))
                return []
    reject(other_signal(document) or _unknown(document))
    return []


def _unknown(document: Json) -> str:
    if "trace_id" in document and document.keys() & {"success", "errors", "root_cause_span_id"}:
        return "this is a labels file, not traces"
    if "trace_id" in document and "steps" in document:
        return "this is a report, not traces; --otlp-out writes traces"
    return f"not a known trace format; give one of: {', '.join(FORMATS)}"
