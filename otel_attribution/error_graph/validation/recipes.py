"""How to patch each category of error out of a step."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from otel_attribution.schemas.taxonomy import Taxonomy

Side = Literal["input", "output"]


class PatchRecipe(NamedTuple):
    side: Side  # Which text of the step is rewritten.
    repair: str
    forbidden: str
    postcheck: str


_GENERAL = PatchRecipe(
    "output",
    repair="Rewrite the text so that it no longer fits the error's definition.",
    forbidden="New facts, the task's answer, or a change to anything else.",
    postcheck="The text does not fit the definition, and still serves the same purpose.",
)


def recipe_for(category: str, taxonomy: Taxonomy) -> PatchRecipe:
    """Its own, else that of its nearest TRAIL category, else one that goes by its definition."""
    recipes = _recipes()
    return recipes.get(category) or recipes.get(taxonomy.trail.get(category, "")) or _GENERAL


@cache
def _recipes() -> dict[str, PatchRecipe]:
    text = (Path(__file__).parent / "recipes.toml").read_text(encoding="utf-8")
    return {category: PatchRecipe(**fields) for category, fields in tomllib.loads(text).items()}
