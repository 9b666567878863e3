"""Read labels from files and folders, and find the taxonomy that they are written in."""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution.ingest.files.labels import read_labels
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.taxonomy import (
    BUILT_IN,
    MAX_NAME_LENGTH,
    Category,
    Taxonomy,
    spellings,
)

OWN_NAMES = "custom"
# Screening weighs every pair, and so many names are surely free text.
_MAX_OWN_NAMES = 200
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


def choose_taxonomy(names: Collection[str], wanted: str | None, warn: Warn) -> Taxonomy:
    """The taxonomy asked for, else the built-in one that knows most of `names`, else their own."""
    best = max(map(load_taxonomy, BUILT_IN), key=lambda known: _count_known(known, names))
    if wanted is None and names and not _count_known(best, names):
        first = min(names)
        warn(
            f"the labels' categories are in no built-in taxonomy ({first!r} is nearest to "
            f"{best.nearest(first)!r}), so they are taken as they are; --taxonomy FILE checks them"
        )
        return _own_taxonomy(names)
    taxonomy = best if wanted is None else load_taxonomy(wanted)
    for name in sorted(names):
        try:
            taxonomy.resolve(name)
        except AttributionError as error:
            other = best.name if best.find(name) else "FILE for your own categories"
            raise AttributionError(f"{error} Correct it, or pass --taxonomy {other}") from None
    return taxonomy


def _count_known(taxonomy: Taxonomy, names: Collection[str]) -> int:
    return sum(taxonomy.find(name) is not None for name in names)


def _own_taxonomy(names: Collection[str]) -> Taxonomy:
    """Spellings of one name become one category, under the first of them."""
    categories: dict[str, Category] = {}
    seen: set[str] = set()
    for name in map(str.strip, names):
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise AttributionError(f"the category {name[:40]!r} is empty or too long; rename it")
        if seen.isdisjoint(spellings(name)):
            categories[name] = Category()
            seen.update(spellings(name))
    if len(categories) > _MAX_OWN_NAMES:
        raise AttributionError(
            f"the labels use {len(categories):,} categories; merge them to {_MAX_OWN_NAMES}"
        )
    return Taxonomy(OWN_NAMES, categories)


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
