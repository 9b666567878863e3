"""Read labels from several files and folders."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution.ingest.files.labels import read_labels
from otel_attribution.schemas.labels import Label

_SUFFIXES = (".json", ".jsonl")


def label_files(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for its JSON files, as with TRAIL's annotations."""
    return [file for path in paths for file in _files(path)]


def gather_labels(paths: Iterable[Path]) -> dict[str, Label]:
    """Labels by trace id."""
    labels: dict[str, Label] = {}
    for file in label_files(paths):
        for trace_id, label in (_named_by_file(file) or read_labels(file)).items():
            if labels.setdefault(trace_id, label) != label:
                raise AttributionError(
                    f"{file}: trace {trace_id} has another label in an earlier file; keep one"
                )
    return labels


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _SUFFIXES and not file.name.startswith(".") and file.is_file()
    )
    if not files:
        raise AttributionError(f"{path} holds no .json or .jsonl file; name a labels file")
    return files


def _named_by_file(file: Path) -> dict[str, Label] | None:
    """An annotation file may leave its trace's id to its name. `read_labels` reports any fault."""
    if file.suffix.lower() == ".json" and file.is_file():
        with suppress(OSError, ValueError, RecursionError, TypeError, KeyError, AttributeError):
            entry = json.loads(file.read_bytes())
            if "trace_id" not in entry:
                errors = [{"span_id": e.get("location") or None} | e for e in entry["errors"]]
                label = Label.model_validate(entry | {"trace_id": file.stem, "errors": errors})
                return {label.trace_id: label}
    return None
