"""Read a labels file: one JSON object a line, or an array of them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from otel_attribution._internal.errors import AttributionError, first_problem
from otel_attribution.ingest.files import json_stream
from otel_attribution.otlp import fields
from otel_attribution.schemas.labels import Label

_ID_BYTES = {
    "trace_id": fields.TRACE_ID_BYTES,
    "span_id": fields.SPAN_ID_BYTES,
    "root_cause_span_id": fields.SPAN_ID_BYTES,
}
_EXAMPLE = 'each line should look like {"trace_id": "...", "success": false}'


def read_labels(path: str | os.PathLike[str]) -> dict[str, Label]:
    """Labels by trace id. A bad line is an error: a lost label would skew what is fitted."""
    name = json_stream.display_name(Path(path))
    labels: dict[str, Label] = {}
    for item in _documents(Path(path), name):
        try:
            if isinstance(item, json_stream.Damage):
                raise AttributionError(f"{item.problem}; {_EXAMPLE}")
            for label in map(_label, item.value if isinstance(item.value, list) else [item.value]):
                if labels.setdefault(label.trace_id, label) != label:
                    raise AttributionError(
                        f"trace {label.trace_id} already has another label; keep one of them"
                    )
        except AttributionError as error:
            raise AttributionError(f"{name} line {item.line}: {error}") from None
    if not labels:
        raise AttributionError(f"{name}: holds no labels; {_EXAMPLE}")
    return labels


def _documents(path: Path, name: str) -> Iterator[json_stream.Document | json_stream.Damage]:
    try:
        source = json_stream.open_source(path, fields.refuse)
        if source.encoding is None:
            raise AttributionError(f"is not JSON; {_EXAMPLE}")
        yield from json_stream.json_documents(source, fields.refuse)
    except AttributionError as error:
        raise AttributionError(f"{name}: {error}") from None


def _label(entry: Any) -> Label:
    if not isinstance(entry, dict):
        raise AttributionError(f"a label is not an object; {_EXAMPLE}")
    entry = _tidy(entry)
    if str(version := entry.pop("version", 1)) != "1":
        raise AttributionError(f"label version {version} is not 1; upgrade otel-attribution")
    if isinstance(entry.get("errors"), list):
        entry["errors"] = [_tidy(e) if isinstance(e, dict) else e for e in entry["errors"]]
    try:
        return Label.model_validate(entry)
    except ValidationError as error:
        raise AttributionError(f"{first_problem(error)}; {_EXAMPLE}") from None


def _tidy(entry: dict[str, Any]) -> dict[str, Any]:
    """Drop blanks, and spell ids as the trace readers do, so that the two match."""
    # TRAIL's labels call an error's span its location.
    tidy = {"span_id" if k == "location" else k: v for k, v in entry.items() if v not in (None, "")}
    for key in tidy.keys() & _ID_BYTES:
        if isinstance(tidy[key], int):
            tidy[key] = str(tidy[key])
        # Labels that are used without traces may have any ids, such as "7" or "run-7".
        if isinstance(tidy[key], str) and len(tidy[key]) >= _ID_BYTES[key]:
            with suppress(AttributionError):
                tidy[key] = fields.hex_id(tidy[key], _ID_BYTES[key], key) or tidy[key]
    return tidy
