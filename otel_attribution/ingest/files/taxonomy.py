"""Load a taxonomy: a built-in one by its name, or a user's own from a JSON file."""

import os
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from otel_attribution import schemas
from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.stored_json import read_stored
from otel_attribution.schemas.taxonomy import BUILT_IN, TAXONOMY_VERSION, Category, Name, Taxonomy

_FOLDER = Path(schemas.__file__).parent / "taxonomies"
_EXAMPLE = 'a taxonomy looks like {"categories": {"Stale Cache": "An old value was served."}}'


def _spell_out(categories: Any) -> Any:
    """Allow a list of names, and a bare definition in place of a category."""
    if isinstance(categories, list) and all(isinstance(name, str) for name in categories):
        return {name: {} for name in categories}
    if isinstance(categories, dict):
        return {n: {"definition": c} if isinstance(c, str) else c for n, c in categories.items()}
    return categories


class _TaxonomyFile(BaseModel):
    name: Name | None = None
    categories: Annotated[dict[Name, Category], BeforeValidator(_spell_out), Field(min_length=1)]


def load_taxonomy(name_or_path: str | os.PathLike[str] = "trail") -> Taxonomy:
    if isinstance(name_or_path, str) and name_or_path.lower() in BUILT_IN:
        return _built_in(name_or_path.lower())
    path = Path(name_or_path)
    if not os.path.exists(path):  # noqa: PTH110  Path.exists raises on an overlong name.
        raise AttributionError(
            f"no taxonomy is called {str(path)!r}; use {', '.join(BUILT_IN)} or a JSON file's path"
        )
    return _read(path)


@cache
def _built_in(name: str) -> Taxonomy:
    return _read(_FOLDER / f"{name}.json")


def _read(path: Path) -> Taxonomy:
    stored = read_stored(path, _TaxonomyFile, TAXONOMY_VERSION, _EXAMPLE)
    for entry in stored.categories.values():
        entry.trail = entry.trail and _built_in("trail").resolve(entry.trail)
    return Taxonomy(stored.name or path.stem, stored.categories)
