"""Find the taxonomy that labels are written in."""

from collections.abc import Collection

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution.ingest.files.taxonomy import load_taxonomy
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
