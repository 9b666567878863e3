"""Read one versioned JSON document into its model."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from otel_attribution._internal.errors import AttributionError, first_problem

Model = TypeVar("Model", bound=BaseModel)


def read_stored(path: Path, model: type[Model], version: int, hint: str) -> Model:
    """`version` is the newest that `model` reads, and `hint` ends the message for a bad file."""
    try:
        # Given bytes, json detects UTF-16 and byte order marks.
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise AttributionError(f"{path}: {error.strerror}; check the path") from None
    except (ValueError, RecursionError) as error:
        line = f" line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise AttributionError(f"{path}{line}: is not one JSON document; {hint}") from None
    if not isinstance(document, dict):
        raise AttributionError(f"{path}: is not a JSON object; {hint}")
    if isinstance(found := document.get("version"), int) and found > version:
        raise AttributionError(
            f"{path}: version {found} is newer than {version}; upgrade otel-attribution"
        )
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise AttributionError(f"{path}: {first_problem(error)}; {hint}") from None
