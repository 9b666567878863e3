"""Named sets of error categories: TRAIL, MAST, AgentRx, or a user's own."""

import difflib
import re
import unicodedata
from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

from otel_attribution._internal.errors import AttributionError

BUILT_IN = ("trail", "mast", "agentrx")
TAXONOMY_VERSION = 1
MAX_NAME_LENGTH = 200

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_PLURAL = re.compile(r"(?:(?<=ss|sh|ch)|(?<=x))e?s?$|(?<=\w\w)(?<!s)s$")

Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH)
]


class Category(BaseModel):
    model_config = ConfigDict(extra="forbid")

    definition: str = ""
    aliases: list[Name] = []
    trail: Name | None = None  # The nearest TRAIL leaf, as the signals use those.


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
