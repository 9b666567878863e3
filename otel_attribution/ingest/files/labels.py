"""Read a labels file: one JSON object a line, or an array of them."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from otel_attribution._internal.errors import InputError, first_problem
from otel_attribution.ingest.files.json_stream import read_records
from otel_attribution.ingest.files.source import display_name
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
    name = display_name(Path(path))
    labels: dict[str, Label] = {}
    for record in read_records(Path(path)):
        try:
            if record.error:
                raise record.error
            label = _label(record.value)
            if labels.setdefault(label.trace_id, label) != label:
                problem = f"trace {label.trace_id} already has another label"
                raise InputError(problem, "keep one of them")
        except InputError as error:
            error.hint = error.hint or _EXAMPLE
            raise error.at(f"{name} line {record.line}") from None
    if not labels:
        raise InputError("holds no labels", _EXAMPLE).at(name)
    return labels


def _label(entry: Any) -> Label:
    if not isinstance(entry, dict):
        raise InputError("a label is not an object")
    entry = _normalize(entry)
    if str(version := entry.pop("version", 1)) not in ("1", "1.0"):
        raise InputError(f"label version {version} is not 1", "upgrade otel-attribution")
    if isinstance(entry.get("errors"), list):
        entry["errors"] = [_normalize(e) if isinstance(e, dict) else e for e in entry["errors"]]
    try:
        return Label.model_validate(entry)
    except ValidationError as error:
        raise InputError(first_problem(error)) from None


def _normalize(entry: dict[str, Any]) -> dict[str, Any]:
    """Drop blanks, and spell ids as the trace readers do, so that the two match."""
    # TRAIL's labels call an error's span its location.
    normal = {
        "span_id" if k == "location" else k: v for k, v in entry.items() if v not in (None, "")
    }
    for key in normal.keys() & _ID_BYTES:
        if isinstance(normal[key], int):
            normal[key] = str(normal[key])
        # Labels that are used without traces may have any ids, such as "7" or "run-7".
        if isinstance(normal[key], str) and len(normal[key]) >= _ID_BYTES[key]:
            with suppress(InputError):
                normal[key] = fields.hex_id(normal[key], _ID_BYTES[key], key) or normal[key]
    return normal
