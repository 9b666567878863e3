"""Phoenix's spans: a page of its REST API, its download, or its data frame saved as JSON."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from otel_attribution._internal.errors import OnError
from otel_attribution.ingest.dialects.genai import OPERATION
from otel_attribution.ingest.dialects.openinference import KIND
from otel_attribution.ingest.files.formats import span_list
from otel_attribution.otlp.errors import convert_each
from otel_attribution.otlp.fields import Json, plain_attributes, text
from otel_attribution.schemas.span import Span

_COLUMN = "attributes."
_KINDS = frozenset(
    "AGENT CHAIN DECISION EMBEDDING EVALUATOR GUARDRAIL LLM PROMPT RERANKER RETRIEVER TOOL "
    "UNKNOWN".split()
)
# Instrumentors write these as JSON text, which Phoenix parses.
_JSON_KEYS = ("metadata", "tool.parameters", "json_schema", "function.arguments", "put.value")


def matches(document: Json) -> bool:
    return any(
        isinstance(record, dict) and _kind(record) in _KINDS for record in _records(document)
    )


def read(document: Json, on_error: OnError) -> Iterator[Span]:
    return convert_each(_records(document), partial(_span, on_error), on_error)


def _kind(record: Json) -> str:
    return text(record.get("span_kind")).strip().upper()


def _records(document: Json) -> Iterator[Any]:
    rows = document.get("context.span_id")
    if isinstance(rows, dict):  # pandas writes one object for each column, unless told otherwise.
        return ({name: column.get(row) for name, column in document.items()} for row in rows)
    return span_list.records(document)


def _span(on_error: OnError, record: Json) -> Span:
    span = span_list.read_span(on_error, {**record, "span_kind": None})
    columns = {key.removeprefix(_COLUMN): record[key] for key in record if key.startswith(_COLUMN)}
    attributes = dict(_flatten({**span.attributes, **plain_attributes(columns)}))
    if keys := [key for key in attributes if key.startswith("metadata.")]:
        metadata = {key.removeprefix("metadata."): attributes.pop(key) for key in keys}
        attributes["metadata"] = json.dumps(metadata)
    # Phoenix keeps the kind beside the attributes, and derives one for GenAI spans too.
    is_genai = OPERATION in attributes and "input.value" not in attributes
    if _kind(record) in _KINDS - {"UNKNOWN"} and not is_genai:
        attributes.setdefault(KIND, _kind(record))
    span.attributes = attributes
    return span


def _flatten(nested: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Attributes as they were sent, from the tree that Phoenix makes of their dotted keys."""
    for name, value in nested.items():
        key = prefix + name
        if isinstance(value, dict | list) and key.endswith(_JSON_KEYS):
            yield key, json.dumps(value)
        elif isinstance(value, dict):
            yield from _flatten(value, key + ".")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield from _flatten({str(index): item for index, item in enumerate(value)}, key + ".")
        elif value is not None and value == value:  # An empty cell is null or NaN.
            yield key, value
