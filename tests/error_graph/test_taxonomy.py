import pytest

from otel_attribution._internal.errors import AttributionError
from otel_attribution.error_graph.validation.rollout import recipe_for
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from tests.support.trace_files import write


@pytest.mark.parametrize(("name", "size"), [("trail", 21), ("MAST", 14), ("agentrx", 9)])
def test_built_in_categories_are_defined_and_found_by_any_spelling(name, size):
    taxonomy = load_taxonomy(name)
    assert len(taxonomy.categories) == size
    for category, definition in taxonomy.categories.items():
        assert definition.endswith(".")
        other_number = category[:-1] if category.endswith("s") else category + "s"
        for spelling in (category.upper(), category.replace(" ", "_"), f" {other_number} "):
            assert taxonomy.find(spelling) == category


@pytest.mark.parametrize(
    ("name", "spelling", "category"),
    [
        ("trail", "formatting  error", "Formatting Errors"),
        ("trail", "ContextHandlingFailure", "Context Handling Failures"),
        ("trail", "instruction noncompliance", "Instruction Non-compliance"),
        ("trail", "Language-only hallucinations", "Language-only"),
        ("trail", "Rate\u00a0Limiting", "Rate Limiting"),
        ("mast", "FM-2.6", "Action-Reasoning Mismatch"),
        ("mast", "action reasoning mismatches", "Action-Reasoning Mismatch"),
        ("mast", "Ignored other agent\u2019s input", "Ignored Other Agent's Input"),
        ("agentrx", "Instruction Adherence Failure", "Instruction/Plan Adherence Failure"),
    ],
)
def test_spellings_from_the_wild_match(name, spelling, category):
    assert load_taxonomy(name).resolve(spelling) == category


def test_an_unknown_category_is_named_with_its_nearest_match():
    with pytest.raises(AttributionError, match=r"'Formating Erors'.*mean 'Formatting Errors'"):
        load_taxonomy().resolve("Formating Erors")


def test_a_users_taxonomy_takes_definitions_aliases_and_trail_leaves(tmp_path):
    categories = {
        "Stale Cookie": "An old value was served.",
        "Délai": {"aliases": ["Slow Query"], "trail": "timeout issue"},
    }
    own = load_taxonomy(write(tmp_path / "shop.json", {"categories": categories}))
    assert (own.name, own.trail) == ("shop", {"Délai": "Timeout Issues"})
    assert own.categories["Stale Cookie"] == "An old value was served."
    assert own.find("stale cookies") == "Stale Cookie"
    assert own.find("slow queries") == own.find("de\u0301lais") == "Délai"
    assert recipe_for("Délai", own) == recipe_for("Timeout Issues", load_taxonomy())
    assert "definition" in recipe_for("Stale Cookie", own).repair


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: shop", "is not one JSON document; a taxonomy looks like"),
        ({"categories": []}, "categories: .*at least 1"),
        ({"categories": ["Stale Cache", "stale caches"]}, "read the same; rename one"),
        ({"categories": {"Slow": {"trail": "Timout"}}}, "did you mean 'Timeout Issues'"),
        ({"version": 2, "categories": ["Slow"]}, "version 2 is newer than 1; upgrade"),
    ],
)
def test_a_bad_taxonomy_file_is_explained(tmp_path, content, message):
    with pytest.raises(AttributionError, match=message):
        load_taxonomy(write(tmp_path / "own.json", content))


def test_every_trail_and_mast_category_has_a_recipe_of_its_own():
    taxonomies = load_taxonomy("trail"), load_taxonomy("mast")
    recipes = [recipe_for(name, known) for known in taxonomies for name in known.categories]
    assert len({*recipes, recipe_for("Other", taxonomies[0])}) == 21 + 14 + 1
    assert all(map(all, recipes))
    assert {recipe.side for recipe in recipes} == {"input", "output"}
