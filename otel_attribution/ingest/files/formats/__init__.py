"""The JSON formats of trace files, told apart by content. A new one is a module and a row here."""

from collections.abc import Callable, Iterable
from typing import Any

from otel_attribution._internal.errors import InputError, OnError
from otel_attribution.ingest.files.formats import (
    chat,
    jaeger,
    langfuse,
    otlp_json,
    phoenix,
    span_list,
    trail,
)
from otel_attribution.otlp.errors import MALFORMED, describe
from otel_attribution.otlp.fields import Json
from otel_attribution.otlp.from_json import check_signal
from otel_attribution.schemas.span import Span

Matches = Callable[[Json], bool]
Read = Callable[[Json, OnError], Iterable[Span]]

FORMATS: dict[str, tuple[Matches, Read]] = {
    "OTLP": (otlp_json.matches, otlp_json.read),
    "Jaeger": (jaeger.matches, jaeger.read),
    "TRAIL": (trail.matches, trail.read),
    "chat log": (chat.matches, chat.read),
    # These have no fixed envelope, and are known by a few field names, so they come last.
    "Langfuse": (langfuse.matches, langfuse.read),
    "Phoenix": (phoenix.matches, phoenix.read),
    "span list": (span_list.matches, span_list.read),
}


def spans_in(document: Any, on_error: OnError) -> list[Span]:
    """The spans of one JSON document or of an array of them."""
    if chat.is_dialogue(document):
        document = {"messages": document}
    spans: list[Span] = []
    for member in document if isinstance(document, list) else [document]:
        try:
            spans += _read(member if isinstance(member, dict) else {"messages": member}, on_error)
        except InputError as error:
            on_error(error)
    return spans


def _read(document: Json, on_error: OnError) -> list[Span]:
    for name, (matches, read) in FORMATS.items():
        try:
            if matches(document):
                return list(read(document, on_error))
        except MALFORMED as error:
            raise describe(error, f"{name} document") from None
    check_signal(document)
    if "trace_id" in document and document.keys() & {"success", "errors", "root_cause_span_id"}:
        raise InputError("this is a labels file, not traces")
    if "trace_id" in document and "steps" in document:
        raise InputError("this is a report, not traces", "--otlp-out writes traces")
    raise InputError("not a known trace format", f"give one of: {', '.join(FORMATS)}")
