"""Named sets of error categories: TRAIL, MAST, AgentRx, or a user's own from a JSON file."""

import difflib
import os
import re
import unicodedata
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.stored_json import read_stored

BUILT_IN = ("trail", "mast", "agentrx")
TAXONOMY_VERSION = 1
MAX_NAME_LENGTH = 200

_FOLDER = Path(__file__).parent / "taxonomies"
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_PLURAL = re.compile(r"(?:(?<=ss|sh|ch)|(?<=x))e?s?$|(?<=\w\w)(?<!s)s$")
_EXAMPLE = 'a taxonomy looks like {"categories": {"Stale Cache": "An old value was served."}}'

Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH)
]


class Category(BaseModel):
    model_config = ConfigDict(extra="forbid")

    definition: str = ""
    aliases: list[Name] = []
    trail: Name | None = None  # The nearest TRAIL leaf, as the signals use those.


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


class Taxonomy:
    """`categories` maps each name to its definition, and `trail` to its nearest TRAIL leaf."""

    def __init__(self, name: str, categories: Mapping[str, Category]) -> None:
        self.name = name
        self.categories = {name: entry.definition for name, entry in categories.items()}
        self.trail = {name: entry.trail for name, entry in categories.items() if entry.trail}
        self._names: dict[str, str] = {}
        for category, entry in categories.items():
            for key in (key for alias in (category, *entry.aliases) for key in spellings(alias)):
                if (other := self._names.setdefault(key, category)) != category:
                    raise AttributionError(
                        f"taxonomy {name}: {category!r} and {other!r} read the same; rename one"
                    )

    def find(self, name: str) -> str | None:
        """The category that `name` spells, whatever its case, spacing or plural."""
        if name in self.categories:
            return name
        return next((self._names[key] for key in spellings(name) if key in self._names), None)

    def nearest(self, name: str) -> str:
        (key,) = difflib.get_close_matches(
            spellings(name[:MAX_NAME_LENGTH])[0], self._names, n=1, cutoff=0
        )
        return self._names[key]

    def resolve(self, name: str) -> str:
        if found := self.find(name):
            return found
        raise AttributionError(
            f"{name[:MAX_NAME_LENGTH]!r} is not a category of the {self.name} taxonomy; "
            f"did you mean {self.nearest(name)!r}?"
        )


def spellings(name: str) -> tuple[str, str]:
    """A name without case or spacing: as written, and with each word in the singular."""
    name = unicodedata.normalize("NFKC", name)
    words = [word.casefold() for word in _WORD_BREAK.split(name) if word] or [name]
    return "".join(words), "".join(_PLURAL.sub("", re.sub("ies?$", "y", word)) for word in words)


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
